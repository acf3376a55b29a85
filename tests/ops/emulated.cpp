/* The ops' CUDA kernels and launchers, compiled for the CPU, for the simulated GPU to run. This
 * checks their planning and indexing, and under UndefinedBehaviorSanitizer their alignment. It says
 * nothing of their barriers, their speed or the hardware's conversions. */
#include <cstdlib>

/* The launchers get other names, and a driver of their own, beside the simulator's. */
#define weir_driver emulated_driver
#define weir_cuda_elementwise emulated_elementwise
#define weir_cuda_sum emulated_sum
#define weir_cuda_sum_scratch emulated_sum_scratch

extern "C" {
#include "sim_kernels.h"
#include <weir/convert.h>
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): CUDA's own names */
#define __device__
#define __forceinline__ inline
#define __global__
#define __host__
#define __launch_bounds__(threads)
#define __shared__ static thread_local
#define __syncthreads()

template <weir_dtype DTYPE> struct narrow_float {
  uint16_t bits;

  narrow_float() = default;
  narrow_float(float value)
      : bits((uint16_t)weir_convert(__builtin_bit_cast(uint32_t, value), WEIR_FLOAT32, DTYPE)) {}
  narrow_float(double value)
      : bits((uint16_t)weir_convert(__builtin_bit_cast(uint64_t, value), WEIR_FLOAT64, DTYPE)) {}
  operator float() const {
    return __builtin_bit_cast(float, (uint32_t)weir_convert(bits, DTYPE, WEIR_FLOAT32));
  }
};
using __half = narrow_float<WEIR_FLOAT16>;
using __nv_bfloat16 = narrow_float<WEIR_BFLOAT16>;

static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned)((uint64_t)a * b >> 32); }
static uint64_t __umul64hi(uint64_t a, uint64_t b) { return (uint64_t)((__uint128_t)a * b >> 64); }
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static thread_local struct { unsigned x; } blockIdx, threadIdx;

#include "ops/cuda/walk.cuh"

namespace functions {
#include "ops/cuda/elementwise.cu" /* NOLINT(bugprone-suspicious-include) */
}
namespace sums {
#include "ops/cuda/sum.cu" /* NOLINT(bugprone-suspicious-include) */
}

static thread_local void (*run_thread)(const weir_launch *launch);

template <typename Args> static void run_thread_with(const weir_launch *launch) {
  ((void (*)(Args))launch->kernel)(*(const Args *)launch->argument);
}

/* A thread reads only what later threads of its block have finished writing. So running each to its
 * end, last first, does the work of the barriers. */
static weir_status run_launch(int, void *, const weir_launch *launch) {
  if (launch->blocks == 0 || launch->threads != THREADS) abort();
  for (blockIdx.x = 0; blockIdx.x < launch->blocks; blockIdx.x++)
    for (threadIdx.x = THREADS; threadIdx.x-- > 0;) run_thread(launch);
  return WEIR_OK;
}

static constexpr weir_driver_table launching_driver() noexcept {
  weir_driver_table table = {};
  table.launch = run_launch;
  return table;
}

const weir_driver_table emulated_driver = launching_driver();
static const weir_launch_target target = {};

static void elementwise(const weir_loop *loop, weir_elementwise function) {
  run_thread = run_thread_with<functions::elementwise_args>;
  if (functions::emulated_elementwise(&target, loop, function) != WEIR_OK) abort();
}

static void sum(const weir_loop *loop, void *scratch) {
  run_thread = run_thread_with<sums::sum_args>;
  if (sums::emulated_sum(&target, loop, scratch) != WEIR_OK) abort();
}

__attribute__((constructor)) static void install() {
  sim_ops = {elementwise, sums::emulated_sum_scratch, sum};
}
