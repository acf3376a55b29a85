/* Describes a copy in the units that the kernels move, for the files that plan their launches. */
#ifndef WEIR_KERNELS_COPY_CUDA_PLANNING_H
#define WEIR_KERNELS_COPY_CUDA_PLANNING_H

#include "arguments.h"

enum {
  WEIR_CUDA_SECTOR = 32,         /* The GPU fetches at least this many bytes. */
  WEIR_CUDA_FEW_ELEMENTS = 2048, /* Up to this many, latency is all that counts. */
};

typedef struct weir_cuda_layout {
  weir_element element;
  char *data[2];
  int rank;
  weir_axis axis[WEIR_CUDA_RANK]; /* They keep the loop's order. */
  int remote;
} weir_cuda_layout;

void weir_cuda_describe(const weir_loop *loop, int remote, weir_cuda_layout *layout);

/* Counts the elements in a vector of the wider dtype, or gives 0 if the rows don't suit vectors. */
int weir_cuda_packing(const weir_cuda_layout *layout);

/* Tells whether the source's innermost axis is another than the destination's. */
bool weir_cuda_permutes(const weir_cuda_layout *layout);

/* Plans the walk over fewer than 2^31 elements, and returns the number of its steps. */
uint32_t weir_cuda_walk(const weir_cuda_layout *layout, weir_walk *walk);

static inline size_t weir_walk_bytes(int rank) {
  return offsetof(weir_walk, axis) + (size_t)rank * sizeof((weir_walk *)0)->axis[0];
}

static inline int64_t weir_walk_blocks(uint32_t steps) {
  return weir_ceil_div(steps, (int64_t)WEIR_CUDA_THREADS * WEIR_DIRECT_BATCH);
}

weir_status weir_cuda_launch(const weir_launch_target *target, int kernel, int64_t blocks,
                             size_t shared_bytes, const void *args);

/* Queues one indexed copy, as a list. */
weir_status weir_cuda_copy_indexed(const weir_launch_target *target, const weir_loop *loop);

/* Plans the tiled kernel for fewer than 2^31 elements. Returns its bytes of shared memory. */
size_t weir_cuda_tile(const weir_cuda_layout *layout, int multiprocessors, weir_tiled_args *args);

static inline int64_t weir_cuda_count(const weir_cuda_layout *layout) {
  int64_t count = 1;
  for (int i = 0; i < layout->rank; i++) count *= layout->axis[i].size;
  return count;
}

/* Returns the largest power of two that divides `bits`, up to the power of two `limit`. */
static inline int weir_alignment(uint64_t bits, int limit) {
  return 1 << __builtin_ctzll(bits | (uint64_t)limit);
}

/* Returns the exponent of the first power of two that is `value` or more. */
static inline int weir_ceil_log2(int64_t value) {
  return value > 1 ? 64 - __builtin_clzll((uint64_t)value - 1) : 0;
}

static inline weir_divisor weir_divisor_of(int64_t value) {
  int shift = weir_ceil_log2(value);
  uint64_t excess = ((uint64_t)1 << shift) - (uint64_t)value;
  uint32_t multiplier = excess ? (uint32_t)((excess << 32) / (uint64_t)value) + 1 : 0;
  return (weir_divisor){(uint32_t)value, multiplier, (uint32_t)shift};
}

#endif
