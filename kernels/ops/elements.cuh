/* What the ops' CUDA kernels share: element types, packs of elements, and addressing. */
#ifndef WEIR_ELEMENTS_CUH
#define WEIR_ELEMENTS_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" {
#include "base.h"
#include "op_kernels.h"
}

constexpr int THREADS = 256;
constexpr int PACK_BYTES = 16;

/* What one thread moves with one instruction. */
template <typename T, int LANES> struct alignas(sizeof(T) * LANES) pack { T lane[LANES]; };

/* `compute` is for one operation, and `total` for a sum. Integers are unsigned there, to wrap. */
template <typename T> struct types {
  using compute = float;
  using total = double;
};
template <> struct types<double> {
  using compute = double;
  using total = double;
};
template <> struct types<int32_t> {
  using compute = uint32_t;
  using total = uint64_t;
};
template <> struct types<int64_t> {
  using compute = uint64_t;
  using total = uint64_t;
};

/* Calls `choose` with a value of the dtype's C++ type. */
template <typename F> static const void *kernel_for(weir_dtype dtype, F choose) {
  switch (dtype) {
  case WEIR_FLOAT16: return choose(__half());
  case WEIR_BFLOAT16: return choose(__nv_bfloat16());
  case WEIR_FLOAT32: return choose(float());
  case WEIR_FLOAT64: return choose(double());
  case WEIR_INT32: return choose(int32_t());
  default: return choose(int64_t());
  }
}

struct offsets {
  int64_t of[WEIR_LOOP_OPERANDS];
};

/* The byte offsets of the loop's element `index`. The outermost axis needs no division. */
static __device__ __forceinline__ offsets locate(const weir_loop &loop, uint64_t index) {
  offsets at = {};
  int i = 0;
#pragma unroll 1
  for (; i < loop.rank - 1; i++) {
    uint64_t size = loop.axis[i].size, outer = index / size;
    for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
      at.of[k] += (int64_t)(index - outer * size) * loop.axis[i].stride[k];
    index = outer;
  }
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) at.of[k] += (int64_t)index * loop.axis[i].stride[k];
  return at;
}

/* Tells whether an operand's address, and its strides from axis `first` on, suit whole packs. */
static inline bool pack_aligned(const weir_loop &loop, int operand, int first) {
  uintptr_t bits = (uintptr_t)loop.data[operand];
  for (int i = first; i < loop.rank; i++)
    if (loop.axis[i].size > 1) bits |= (uintptr_t)loop.axis[i].stride[operand];
  return bits % PACK_BYTES == 0;
}

/* Makes the axis count packs instead of elements, leaving out a last partial one. */
static inline void count_packs(weir_axis &axis, int64_t lanes) {
  axis.size /= lanes;
  for (int64_t &stride : axis.stride) stride *= lanes;
}

#endif
