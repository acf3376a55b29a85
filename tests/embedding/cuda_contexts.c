/* Streams and memory of CUDA contexts other than the primary one, on a real GPU. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <string.h>

#include "check.h"
#include "gpu.h"

TestSuite(cuda_contexts, .timeout = TIMEOUT);

typedef void (*any_function)(void);

/* Linking the driver would stop the tests on a machine without one. */
static any_function find(const char *name) {
  void *address = NULL;
  any_function function;
  CHECK(!cudaGetDriverEntryPointByVersion(name, &address, 12050, cudaEnableDefault, NULL));
  memcpy((void *)&function, (const void *)&address, sizeof address);
  return function;
}

#define DRIVER(name, ...) CHECK(((__typeof__(&(name)))find(#name))(__VA_ARGS__) == CUDA_SUCCESS)

static CUgreenCtx new_green_context(void) {
  CUdevResource whole, part;
  CUdevResourceDesc description;
  CUgreenCtx green;
  DRIVER(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
  DRIVER(cuDevSmResourceSplitByCount, &part, &(unsigned){1}, &whole, NULL, 0, 8);
  DRIVER(cuDevResourceGenerateDesc, &description, &part, 1);
  DRIVER(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  return green;
}

static weir_status wrap(void *data, weir_place place, weir_tensor **out) {
  return weir_tensor_wrap(data, WEIR_UINT8, SHAPE(4 * MIB), NULL, place, NULL, out);
}

TestOnGpu(cuda_contexts, a_green_stream_runs_copies_in_order) {
  weir_tensor *src = new_pattern(weir_cuda(0), 4 * MIB, 1), *dst = new_unallocated(WEIR_FLOAT32);
  weir_tensor *back = new_pattern(weir_cpu(), 4 * MIB, 2);
  CUstream handle;
  DRIVER(cuGreenCtxStreamCreate, &handle, new_green_context(), CU_STREAM_NON_BLOCKING, 0);
  weir_stream *stream = NULL;
  weir_context *ctx = NULL;
  OK(weir_stream_borrow(weir_cuda(0), handle, &stream));
  OK(weir_context_create_on(stream, &ctx));
  gpu_delay(0, handle, 20000);
  OK(weir_tensor_copy_from(dst, src, weir_cuda(0), ctx));
  OK(copy_in_place(back, dst, NULL));
  CHECK_PATTERN(back, 1, NULL);
  write_pattern(src, 3, ctx);
  CHECK_PATTERN(src, 3, ctx);
  RELEASE(src, dst, back);
  weir_context_release(ctx);
  weir_stream_release(stream);
}

TestOnGpu(cuda_contexts, the_fence_covers_a_green_context) {
  weir_tensor *pattern = new_pattern(weir_cuda(0), 4 * MIB, 1), *source = NULL, *target = NULL;
  void *from = gpu_malloc(0, 4 * MIB), *to = NULL;
  OK(wrap(from, weir_cuda(0), &source));
  OK(copy_in_place(source, pattern, NULL));
  CUgreenCtx green = new_green_context();
  CUcontext context, primary;
  CUstream handle;
  DRIVER(cuGreenCtxStreamCreate, &handle, green, CU_STREAM_NON_BLOCKING, 0);
  DRIVER(cuCtxFromGreenCtx, &context, green);
  DRIVER(cuCtxGetCurrent, &primary);
  DRIVER(cuCtxSetCurrent, context);
  CHECK(cudaMalloc(&to, 4 * MIB) == cudaSuccess);
  OK(wrap(to, weir_cuda(0), &target));
  DRIVER(cuCtxSetCurrent, primary);
  gpu_delay(0, handle, 20000);
  gpu_copy(0, handle, to, from, 4 * MIB);
  CHECK_PATTERN(target, 1, NULL);
  RELEASE(pattern, source, target);
}

TestOnGpu(cuda_contexts, what_another_context_owns_is_refused) {
  weir_tensor *own = new_pattern(weir_cuda(0), KIB, 1), *tensor = NULL;
  CUcontext other;
  CUresult (*create)(CUcontext *, CUctxCreateParams *, unsigned, CUdevice) =
      (__typeof__(create))find("cuCtxCreate");
  CHECK(create(&other, &(CUctxCreateParams){0}, 0, 0) == CUDA_SUCCESS);
  void *device = NULL, *pinned = NULL;
  cudaStream_t handle = NULL;
  CHECK(!cudaMalloc(&device, 4 * MIB) && !cudaHostAlloc(&pinned, 4 * MIB, cudaHostAllocPortable) &&
        !cudaStreamCreate(&handle));
  weir_stream *stream = NULL;
  FAILS(wrap(device, weir_cuda(0), &tensor), WEIR_ERROR_UNSUPPORTED, "not the primary");
  FAILS(wrap(pinned, weir_pinned(), &tensor), WEIR_ERROR_UNSUPPORTED, "not the primary");
  FAILS(weir_stream_borrow(weir_cuda(0), handle, &stream), WEIR_ERROR_INVALID, "primary");
  FAILS(weir_stream_borrow(weir_cuda(0), NULL, &stream), WEIR_ERROR_UNSUPPORTED, "default stream");
  CHECK_PATTERN(own, 1, NULL);
  CUcontext current;
  DRIVER(cuCtxGetCurrent, &current);
  CHECK(current == other);
  RELEASE(own);
}
