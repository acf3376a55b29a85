/* Copies through registers, in the destination's order: aligned rows by the vector, and any strides
 * at all by the element. */
#pragma once

#include "movers.cuh"

struct addresses {
  char *dst;
  const char *src;
};

DEVICE addresses locate(const weir_direct_args &args, uint32_t index) {
  addresses at = {args.data[WEIR_DST], args.data[WEIR_SRC]};
  auto advance = [&](int axis, int64_t steps) {
    at.dst += steps * args.axis[axis].stride[WEIR_DST];
    at.src += steps * args.axis[axis].stride[WEIR_SRC];
  };
#pragma unroll 1
  for (int i = 0; i < args.rank - 1; i++) advance(i, take_digit(index, args.axis[i].size));
  advance(args.rank - 1, index);
  return at;
}

template <class Mover> DEVICE void move_batch(const weir_direct_args &args, uint32_t first) {
  typename Mover::value values[Mover::batch] = {};
  char *dst[Mover::batch] = {};
#pragma unroll
  for (int i = 0; i < Mover::batch; i++) {
    uint32_t index = first + i * WEIR_CUDA_THREADS;
    if (index >= args.count) continue;
    addresses at = locate(args, index);
    values[i] = Mover::read(args.element, at.src);
    dst[i] = at.dst;
  }
#pragma unroll
  for (int i = 0; i < Mover::batch; i++)
    if (first + i * WEIR_CUDA_THREADS < args.count) Mover::write(args.element, dst[i], values[i]);
}

KERNEL(weir_copy_direct, weir_direct_args) {
  each_thread([&](int thread) {
    uint32_t first = block_index() * WEIR_DIRECT_BATCH * WEIR_CUDA_THREADS + thread;
    with_mover(args.element, [&](auto mover) {
      using Mover = decltype(mover);
      if constexpr (!std::is_same_v<Mover, typename Mover::packed>)
        if (args.packed) return move_batch<typename Mover::packed>(args, first);
#pragma unroll 1
      for (int i = 0; i < WEIR_DIRECT_BATCH; i += Mover::batch)
        move_batch<Mover>(args, first + i * WEIR_CUDA_THREADS);
    });
  });
}
