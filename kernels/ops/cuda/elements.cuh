/* Holds what the ops' CUDA kernels share: element types, and packs of elements. */
#ifndef WEIR_KERNELS_OPS_CUDA_ELEMENTS_CUH
#define WEIR_KERNELS_OPS_CUDA_ELEMENTS_CUH

#ifdef __CUDACC__ /* The tests also compile these kernels for the CPU. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define ROLLED _Pragma("unroll 1") /* This keeps the next loop's code small. */
#else
#define ROLLED
#endif
#include <string.h>
#include <type_traits>

#include "copy/cuda/grid_constant.cuh"

extern "C" {
#include "ops/op_kernels.h"
}

constexpr int THREAD_BITS = 8, THREADS = 1 << THREAD_BITS;
constexpr int PACK_BYTES = 16;

/* A pack is the WIDTH elements that one thread moves with one instruction. */
template <typename T, int WIDTH> struct alignas(sizeof(T) * WIDTH) pack { T element[WIDTH]; };

/* A pack is moved as plain words, since the compiler would otherwise take apart each pack of a half
 * type as soon as it is loaded, and so wait for every load in turn. */
template <typename T> using short_word = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
template <typename T, int WIDTH>
using words = std::conditional_t<sizeof(T) * WIDTH <= 2, pack<short_word<T>, 1>,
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
