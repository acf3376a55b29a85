/* Stands in for the CUDA kernels in a build without CUDA. */
#include "copy/copy_kernels.h"
#include "ops/op_kernels.h"

static weir_status absent(void) {
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "this build of weir has no CUDA support");
}

weir_status weir_cuda_copy(const weir_launch_target *target, const weir_loop *loop, int remote) {
  (void)target, (void)loop, (void)remote;
  return absent();
}

weir_status weir_cuda_copy_many(const weir_launch_target *target, weir_next_loop next, void *state,
                                int pinned, bool spares_link) {
  (void)target, (void)next, (void)state, (void)pinned, (void)spares_link;
  return absent();
}

weir_status weir_cuda_elementwise(const weir_launch_target *target, const weir_loop *loop,
                                  weir_elementwise function) {
  (void)target, (void)loop, (void)function;
  return absent();
}

size_t weir_cuda_sum_scratch(const weir_loop *loop) {
  (void)loop;
  return 0;
}

weir_status weir_cuda_sum(const weir_launch_target *target, const weir_loop *loop, void *scratch) {
  (void)target, (void)loop, (void)scratch;
  return absent();
}
