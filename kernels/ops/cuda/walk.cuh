/* Lets a thread find the elements of a loop by their numbers. */
#ifndef WEIR_KERNELS_OPS_CUDA_WALK_CUH
#define WEIR_KERNELS_OPS_CUDA_WALK_CUH

#include "elements.cuh"

extern "C" {
#include "copy/cuda/planning.h"
}

/* A walk is a loop's axes, for the operands from FIRST to LAST, prepared for quick division. */
template <int FIRST, int LAST> struct walk {
  int64_t count;
  int rank;
  struct {
    /* This is the stride, less what the axis before spans. A thread multiplies it by a quotient of
     * its number, and so needs no remainders. */
    int64_t step[LAST - FIRST + 1];
    /* These divide by the size, as a weir_divisor does, but with 64 bits if `count` needs them. */
    uint64_t multiplier;
    uint32_t shift;
  } axis[WEIR_MAX_RANK];
};

template <int FIRST, int LAST> static walk<FIRST, LAST> walk_of(const weir_loop &loop) {
  walk<FIRST, LAST> path = {weir_loop_numel(&loop), loop.rank, {}};
  for (int i = 0; i < loop.rank; i++) {
    for (int k = FIRST; k <= LAST; k++) {
      int64_t spanned = i > 0 ? loop.axis[i - 1].size * loop.axis[i - 1].stride[k] : 0;
      path.axis[i].step[k - FIRST] = loop.axis[i].stride[k] - spanned;
    }
    if (i == loop.rank - 1) break;
    uint64_t size = (uint64_t)loop.axis[i].size;
    path.axis[i].shift = (uint32_t)weir_ceil_log2(loop.axis[i].size);
    __uint128_t excess = ((uint64_t)1 << path.axis[i].shift) - size;
    path.axis[i].multiplier = (uint64_t)((excess << (path.count > INT32_MAX ? 64 : 32)) / size) + 1;
  }
  return path;
}

struct offsets {
  int64_t of[WEIR_LOOP_OPERANDS];
};

static __device__ __forceinline__ uint32_t multiply_high(uint32_t a, uint32_t b) {
  return __umulhi(a, b);
}

static __device__ __forceinline__ uint64_t multiply_high(uint64_t a, uint64_t b) {
  return __umul64hi(a, b);
}

/* The sums are unsigned, since they may wrap on the way. */
template <typename Index, int FIRST, int LAST, int COUNT>
static __device__ __forceinline__ void
locate_as(const walk<FIRST, LAST> &path, const int64_t (&indices)[COUNT], offsets (&at)[COUNT]) {
  Index rest[COUNT];
  for (int d = 0; d < COUNT; d++) {
    rest[d] = (Index)indices[d];
    for (int k = FIRST; k <= LAST; k++)
      at[d].of[k] = (int64_t)(rest[d] * (uint64_t)path.axis[0].step[k - FIRST]);
  }
  ROLLED
  for (int i = 1; i < path.rank; i++) {
    const auto &inner = path.axis[i - 1];
    for (int d = 0; d < COUNT; d++) {
      rest[d] = (multiply_high(rest[d], (Index)inner.multiplier) + rest[d]) >> inner.shift;
      for (int k = FIRST; k <= LAST; k++)
        at[d].of[k] = (int64_t)(at[d].of[k] + rest[d] * (uint64_t)path.axis[i].step[k - FIRST]);
    }
  }
}

/* Finds the byte offsets of some of a walk's elements. A number past the end gives any offset. */
template <int FIRST, int LAST, int COUNT>
static __device__ __forceinline__ void
locate(const walk<FIRST, LAST> &path, const int64_t (&indices)[COUNT], offsets (&at)[COUNT]) {
  if (path.count <= INT32_MAX)
    locate_as<uint32_t>(path, indices, at);
  else
    locate_as<uint64_t>(path, indices, at);
}

#endif
