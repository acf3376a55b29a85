/* Copies through registers, in the destination's order: aligned rows by the vector, and any strides
 * at all by the element. */
#pragma once

#include "movers.cuh"

struct addresses {
  char *dst;
  const char *src;
};

DEVICE addresses locate(const weir_walk &walk, addresses at, uint32_t index) {
  auto advance = [&](int axis, int64_t steps) {
    at.dst += steps * walk.axis[axis].stride[WEIR_DST];
    at.src += steps * walk.axis[axis].stride[WEIR_SRC];
  };
#pragma unroll 1
  for (int i = 0; i < walk.rank - 1; i++) advance(i, take_digit(index, walk.axis[i].size));
  advance(walk.rank - 1, index);
  return at;
}

template <class Mover>
DEVICE void move_batch(const weir_walk &walk, addresses start, uint32_t count, uint32_t first) {
  typename Mover::value values[Mover::batch] = {};
  char *dst[Mover::batch] = {};
#pragma unroll
  for (int i = 0; i < Mover::batch; i++) {
    uint32_t index = first + i * WEIR_CUDA_THREADS;
    if (index >= count) continue;
    addresses at = locate(walk, start, index);
    values[i] = Mover::read(walk.element, at.src);
    dst[i] = at.dst;
  }
#pragma unroll
  for (int i = 0; i < Mover::batch; i++)
    if (first + i * WEIR_CUDA_THREADS < count) Mover::write(walk.element, dst[i], values[i]);
}

/* Takes one block's share of a walk's `count` steps. */
DEVICE void walk_block(const weir_walk &walk, addresses start, uint32_t count, uint32_t block) {
  each_thread([&](int thread) {
    uint32_t first = block * WEIR_DIRECT_BATCH * WEIR_CUDA_THREADS + thread;
    with_mover(walk.element, [&](auto mover) {
      using Mover = decltype(mover);
      if constexpr (!std::is_same_v<Mover, typename Mover::packed>)
        if (walk.packed) return move_batch<typename Mover::packed>(walk, start, count, first);
#pragma unroll 1
      for (int i = 0; i < WEIR_DIRECT_BATCH; i += Mover::batch)
        move_batch<Mover>(walk, start, count, first + i * WEIR_CUDA_THREADS);
    });
  });
}

KERNEL(weir_copy_direct, weir_direct_args) {
  walk_block(args.walk, {args.data[WEIR_DST], args.data[WEIR_SRC]}, args.count, block_index());
}
