/* The CUDA copy kernels, compiled for the CPU. This checks their
 * logic, not their speed or the hardware's conversions. */
#include <cstdlib>
#include <cstring>

extern "C" {
#include "gpu.h"
}
#include <weir/convert.h>

#define DEVICE static inline
#define KERNEL(name, type) static void name(const type &args)
#define WIDE_KERNEL KERNEL

namespace {

struct pending_fetch {
  char *shared;
  const char *global;
};

constexpr size_t most_shared_bytes = size_t{48} * 1024;
constexpr int poison = 0xcd;

struct {
  unsigned index;
  char *shared;
  pending_fetch fetches[most_shared_bytes / WEIR_CUDA_VECTOR];
  int fetch_count;
} block;

} // namespace

DEVICE unsigned block_index() { return block.index; }
DEVICE char *shared_memory() { return block.shared; }

/* The order changes from step to step, so that threads can't rely on it. */
template <class Step> DEVICE void each_thread(Step step) {
  static unsigned shuffle;
  shuffle = shuffle * 5 + 77;
  for (unsigned i = 0; i < WEIR_CUDA_THREADS; i++) step((int)((i ^ shuffle) % WEIR_CUDA_THREADS));
}

/* A fetch destroys its target at once, and arrives as late as it may. */
DEVICE void fetch(char *shared, const char *global) {
  if (((uintptr_t)shared | (uintptr_t)global) % WEIR_CUDA_VECTOR != 0) abort();
  memset(shared, poison, WEIR_CUDA_VECTOR);
  block.fetches[block.fetch_count++] = {shared, global};
}

DEVICE void barrier() {
  for (int i = 0; i < block.fetch_count; i++)
    memcpy(block.fetches[i].shared, block.fetches[i].global, WEIR_CUDA_VECTOR);
  block.fetch_count = 0;
}

DEVICE uint32_t multiply_high(uint32_t a, uint32_t b) { return (uint32_t)((uint64_t)a * b >> 32); }

DEVICE uint32_t funnel_right(uint32_t low, uint32_t high, int bits) {
  return (uint32_t)(((uint64_t)high << 32 | low) >> bits);
}

DEVICE float from_float16(uint16_t bits) {
  return __builtin_bit_cast(float, (uint32_t)weir_convert(bits, WEIR_FLOAT16, WEIR_FLOAT32));
}

/* The hardware's NaN is not weir's. */
DEVICE uint16_t narrow(float value, weir_dtype dtype) {
  if (__builtin_isnan(value)) return 0x7fff;
  return (uint16_t)weir_convert(__builtin_bit_cast(uint32_t, value), WEIR_FLOAT32, dtype);
}

DEVICE uint16_t to_float16(float value) { return narrow(value, WEIR_FLOAT16); }
DEVICE uint16_t to_bfloat16(float value) { return narrow(value, WEIR_BFLOAT16); }

#include "copy/cuda/direct.cuh"
#include "copy/cuda/list.cuh"
#include "copy/cuda/tiled.cuh"

const void *const weir_cuda_kernels[WEIR_KERNEL_COUNT] = {
    (const void *)weir_copy_direct,       (const void *)weir_copy_tiled,
    (const void *)weir_copy_short_list,   (const void *)weir_copy_long_list,
    (const void *)weir_copy_indexed_list,
};
const int weir_cuda_longest_list = longest_list;

static void run_block(const weir_launch *launch) {
  if (launch->kernel == weir_cuda_kernels[WEIR_KERNEL_DIRECT])
    weir_copy_direct(*(const weir_direct_args *)launch->argument);
  else if (launch->kernel == weir_cuda_kernels[WEIR_KERNEL_TILED])
    weir_copy_tiled(*(const weir_tiled_args *)launch->argument);
  else if (launch->kernel == weir_cuda_kernels[WEIR_KERNEL_SHORT_LIST])
    weir_copy_short_list(*(const short_list *)launch->argument);
  else if (launch->kernel == weir_cuda_kernels[WEIR_KERNEL_INDEXED_LIST])
    weir_copy_indexed_list(*(const short_list *)launch->argument);
  else
    weir_copy_long_list(*(const long_list *)launch->argument);
}

weir_status emulated_launch(const weir_launch *launch) {
  if (launch->blocks == 0 || launch->threads != WEIR_CUDA_THREADS ||
      launch->shared_bytes > most_shared_bytes)
    return WEIR_ERROR_CUDA;
  block.shared = (char *)malloc(launch->shared_bytes);
  for (block.index = 0; block.index < launch->blocks; block.index++) {
    memset(block.shared, poison, launch->shared_bytes);
    run_block(launch);
  }
  free(block.shared);
  return WEIR_OK;
}
