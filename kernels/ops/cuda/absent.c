/* The ops' CUDA kernels, in a build without CUDA. */
#include "base/base.h"
#include "ops/op_kernels.h"

static weir_status absent(void) {
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "this build of weir has no CUDA support");
}

weir_status weir_cuda_map(const weir_launch_target *queue, const weir_loop *loop, weir_map map) {
  (void)queue, (void)loop, (void)map;
  return absent();
}

size_t weir_cuda_sum_scratch(const weir_loop *loop) {
  (void)loop;
  return 0;
}

weir_status weir_cuda_sum(const weir_launch_target *queue, const weir_loop *loop, void *scratch) {
  (void)queue, (void)loop, (void)scratch;
  return absent();
}
