extern "C" {
#include "base.h"
#include "copy_kernels.h"
}

struct strided_args {
  weir_loop loop;
  int64_t count, size;
};

struct segment_args {
  weir_segment segment[WEIR_MAX_SEGMENTS];
};

static __global__ void strided(const __grid_constant__ strided_args args) {
  int64_t step = (int64_t)gridDim.x * blockDim.x;
  for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < args.count; i += step) {
    char *dst = args.loop.data[WEIR_DST];
    const char *src = args.loop.data[WEIR_SRC];
    int64_t rest = i;
    for (int k = 0; k < args.loop.rank; k++) {
      const weir_axis &axis = args.loop.axis[k];
      dst += rest % axis.size * axis.stride[WEIR_DST];
      src += rest % axis.size * axis.stride[WEIR_SRC];
      rest /= axis.size;
    }
    for (int k = 0; k < args.size; k++) dst[k] = src[k];
  }
}

static __global__ void segments(const __grid_constant__ segment_args args) {
  const weir_segment &run = args.segment[blockIdx.x];
  for (size_t i = threadIdx.x; i < run.bytes; i += blockDim.x)
    ((char *)run.dst)[i] = ((const char *)run.src)[i];
}

weir_status weir_cuda_copy(const weir_gpu_queue *queue, const weir_loop *loop, int) {
  if (loop->dtype[WEIR_DST] != loop->dtype[WEIR_SRC])
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED, "conversions on the GPU are not supported");
  strided_args args = {*loop, weir_loop_numel(loop), (int64_t)weir_dtype_size(loop->dtype[0])};
  unsigned blocks = weir_min(weir_ceil_div(args.count, 256), 8192);
  weir_launch launch = {(const void *)strided, blocks, 256, 0, &args};
  return weir_driver.launch(queue->device, queue->stream, &launch);
}

weir_status weir_cuda_copy_segments(const weir_gpu_queue *queue, const weir_segment *runs,
                                    int count) {
  segment_args args;
  for (int i = 0; i < count; i++) args.segment[i] = runs[i];
  weir_launch launch = {(const void *)segments, (unsigned)count, 256, 0, &args};
  return weir_driver.launch(queue->device, queue->stream, &launch);
}

__attribute__((constructor)) static void preload() {
  static const void *const kernels[] = {(const void *)strided, (const void *)segments};
  static weir_kernel_list list = {kernels, 2, nullptr};
  weir_device_preload(&list);
}
