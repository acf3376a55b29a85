/* The copy kernels of a build without CUDA. */
#include "base/base.h"
#include "copy/copy_kernels.h"

static weir_status absent(void) {
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "this build of weir has no CUDA support");
}

weir_status weir_cuda_copy(const weir_launch_target *queue, const weir_loop *loop, int remote) {
  (void)queue, (void)loop, (void)remote;
  return absent();
}

weir_status weir_cuda_copy_segments(const weir_launch_target *queue, const weir_segment *segments,
                                    int count) {
  (void)queue, (void)segments, (void)count;
  return absent();
}
