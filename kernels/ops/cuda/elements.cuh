/* Holds what the ops' CUDA kernels share: element types, packs of elements, and addressing. */
#ifndef WEIR_KERNELS_OPS_CUDA_ELEMENTS_CUH
#define WEIR_KERNELS_OPS_CUDA_ELEMENTS_CUH

#ifdef __CUDACC__ /* The tests also compile these kernels for the CPU. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif
#include <string.h>
#include <type_traits>

#include "copy/cuda/grid_constant.cuh"

extern "C" {
#include "ops/op_kernels.h"
}

constexpr int THREADS = 256;
constexpr int PACK_BYTES = 16;

/* A pack is the WIDTH elements that one thread moves with one instruction. */
template <typename T, int WIDTH> struct alignas(sizeof(T) * WIDTH) pack { T element[WIDTH]; };

/* A pack is moved as plain words, since the compiler would otherwise take apart each pack of a half
 * type as soon as it is loaded, and so wait for every load in turn. */
template <typename T, int WIDTH>
using words = std::conditional_t<sizeof(T) * WIDTH == 2, pack<uint16_t, 1>,
                                 pack<uint32_t, (sizeof(T) * WIDTH + 3) / 4>>;

template <typename To, typename From> static __device__ __forceinline__ To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "the sizes differ");
  To to;
  memcpy((void *)&to, &from, sizeof to);
  return to;
}

template <typename T, int WIDTH>
static __device__ __forceinline__ pack<T, WIDTH> load(const char *address) {
  return bit_cast<pack<T, WIDTH>>(*(const words<T, WIDTH> *)address);
}

template <typename T, int WIDTH>
static __device__ __forceinline__ void store(char *address, pack<T, WIDTH> value) {
  *(words<T, WIDTH> *)address = bit_cast<words<T, WIDTH>>(value);
}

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

/* Finds the byte offsets of some of the loop's elements. The outermost axis needs no division. */
template <int COUNT>
static __device__ __forceinline__ void
locate(const weir_loop &loop, const int64_t (&indices)[COUNT], offsets (&at)[COUNT]) {
  uint64_t rest[COUNT];
  for (int d = 0; d < COUNT; d++) rest[d] = indices[d], at[d] = {};
  int i = 0;
#ifdef __CUDACC__
#pragma unroll 1
#endif
  for (; i < loop.rank - 1; i++) {
    for (int d = 0; d < COUNT; d++) {
      uint64_t outer = rest[d] / loop.axis[i].size, position = rest[d] - outer * loop.axis[i].size;
      for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
        at[d].of[k] += (int64_t)position * loop.axis[i].stride[k];
      rest[d] = outer;
    }
  }
  for (int d = 0; d < COUNT; d++)
    for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
      at[d].of[k] += (int64_t)rest[d] * loop.axis[i].stride[k];
}

/* Tells whether an operand's address, and its strides from axis `first` on, suit whole packs. */
static inline bool pack_aligned(const weir_loop &loop, int operand, int first) {
  uintptr_t bits = (uintptr_t)loop.data[operand];
  for (int i = first; i < loop.rank; i++)
    if (loop.axis[i].size > 1) bits |= (uintptr_t)loop.axis[i].stride[operand];
  return bits % PACK_BYTES == 0;
}

/* Makes the axis count packs instead of elements, leaving out a last partial one. */
static inline void count_packs(weir_axis &axis, int64_t width) {
  axis.size /= width;
  for (int64_t &stride : axis.stride) stride *= width;
}

#endif
