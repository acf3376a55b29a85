/* Copies through registers, in the order of the walk's axes: aligned rows by the vector, and any
 * strides at all by the element. */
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

/* A walk's sides are either `plain`, or have an array of two lookups. */
struct plain {};

DEVICE int64_t shift_of(plain, int, uint32_t) { return 0; }

DEVICE int64_t shift_of(const weir_lookup *lookups, int side, uint32_t index) {
  if (!lookups || !lookups[side].entry_step) return 0;
  const weir_lookup &lookup = lookups[side];
  take_digit(index, lookup.inner);
  const int64_t *table =
      lookup.table ? lookup.table : (const int64_t *)(lookups + 2) + lookup.carried;
  return table[(int)take_digit(index, lookup.size) * lookup.entry_step];
}

DEVICE int64_t unit_of(plain, int) { return 0; }
DEVICE int64_t unit_of(const weir_lookup *lookups, int side) {
  return lookups ? lookups[side].unit : 0;
}

template <class Mover, class Lookups>
DEVICE void move_batch(const weir_walk &walk, Lookups lookups, addresses start, uint32_t count,
                       uint32_t first) {
  /* All the shifts are asked for before any is used, so that their latencies overlap. */
  int64_t shifts[Mover::batch][2] = {};
#pragma unroll
  for (int i = 0; i < Mover::batch; i++)
#pragma unroll
    for (int k = 0; k < 2; k++) shifts[i][k] = shift_of(lookups, k, first + i * WEIR_CUDA_THREADS);
  typename Mover::value values[Mover::batch] = {};
  char *dst[Mover::batch] = {};
#pragma unroll
  for (int i = 0; i < Mover::batch; i++) {
    uint32_t index = first + i * WEIR_CUDA_THREADS;
    if (index >= count) continue;
    addresses at = locate(walk, start, index);
    values[i] =
        Mover::read(walk.element, at.src + shifts[i][WEIR_SRC] * unit_of(lookups, WEIR_SRC));
    dst[i] = at.dst + shifts[i][WEIR_DST] * unit_of(lookups, WEIR_DST);
  }
#pragma unroll
  for (int i = 0; i < Mover::batch; i++)
    if (first + i * WEIR_CUDA_THREADS < count) Mover::write(walk.element, dst[i], values[i]);
}

/* Takes one block's share of a walk's `count` steps. */
template <class Lookups>
DEVICE void walk_block(const weir_walk &walk, Lookups lookups, addresses start, uint32_t count,
                       uint32_t block) {
  each_thread([&](int thread) {
    uint32_t first = block * WEIR_DIRECT_BATCH * WEIR_CUDA_THREADS + thread;
    with_mover(walk.element, [&](auto mover) {
      using Mover = decltype(mover);
      if constexpr (!std::is_same_v<Mover, typename Mover::packed>)
        if (walk.packed)
          return move_batch<typename Mover::packed>(walk, lookups, start, count, first);
#pragma unroll 1
      for (int i = 0; i < WEIR_DIRECT_BATCH; i += Mover::batch)
        move_batch<Mover>(walk, lookups, start, count, first + i * WEIR_CUDA_THREADS);
    });
  });
}

KERNEL(weir_copy_direct, weir_direct_args) {
  walk_block(args.walk, plain(), {args.data[WEIR_DST], args.data[WEIR_SRC]}, args.count,
             block_index());
}
