/* Wraps all that the kernels ask of the GPU. The tests replace this file to run on the CPU. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>

#include "grid_constant.cuh"

#define DEVICE static __device__ __forceinline__

/* A kernel gets few enough registers that six blocks fit on a multiprocessor. */
#define KERNEL(name, type)                                                                         \
  static __global__ __maxnreg__(40) void name(const GRID_CONSTANT type args)

/* This one has more, with which four blocks fit. */
#define WIDE_KERNEL(name, type)                                                                    \
  static __global__ __maxnreg__(64) void name(const GRID_CONSTANT type args)

DEVICE unsigned block_index() { return blockIdx.x; }

DEVICE char *shared_memory() {
  extern __shared__ uint4 vectors[];
  return (char *)vectors;
}

/* Runs `step(thread)` on every thread of the block. */
template <class Step> DEVICE void each_thread(Step step) { step((int)threadIdx.x); }

/* Waits for the block's threads and their fetches. */
DEVICE void barrier() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

/* Starts to copy an aligned vector, which holds no register while it is in flight. The rest of its
 * cache line comes into L2, where a neighbouring tile will look for it. */
DEVICE void fetch(char *shared, const char *global) {
#if __CUDA_ARCH__ >= 800
  unsigned address = (unsigned)__cvta_generic_to_shared(shared);
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(address), "l"(global)
               : "memory");
#else
  *(uint4 *)shared = *(const uint4 *)global;
#endif
}

DEVICE uint32_t multiply_high(uint32_t a, uint32_t b) { return __umulhi(a, b); }

DEVICE uint32_t funnel_right(uint32_t low, uint32_t high, int bits) {
  return __funnelshift_r(low, high, bits);
}

DEVICE float from_float16(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
DEVICE uint16_t to_float16(float value) { return __half_as_ushort(__float2half_rn(value)); }
DEVICE uint16_t to_bfloat16(float value) {
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
}
