/* A custom op with a CPU and a CUDA kernel: y += a * x. Usage: custom_op [cpu | cuda:N]
 * It compiles as C, without the CUDA kernel, and with `nvcc -x cu`. docs/ops.md explains it. */
#include "example.h"

static weir_status axpy_cpu(const weir_op_call *call) {
  const float a = *(const float *)call->args, *x = (const float *)call->inputs[0].data;
  float *y = (float *)call->outputs[0].data;
  for (int64_t i = 0, n = weir_view_numel(&call->outputs[0]); i < n; i++) y[i] += a * x[i];
  return WEIR_OK;
}

#ifdef __CUDACC__
static __global__ void axpy_kernel(float *y, float a, const float *x, int64_t n) {
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    y[i] += a * x[i];
}

static weir_status axpy_cuda(const weir_op_call *call) {
  const weir_view *x = &call->inputs[0], *y = &call->outputs[0];
  cudaStream_t stream = (cudaStream_t)weir_stream_handle(weir_tensor_stream(y));
  axpy_kernel<<<1024, 256, 0, stream>>>((float *)y->data, *(const float *)call->args,
                                        (const float *)x->data, weir_view_numel(y));
  cudaError_t error = cudaGetLastError();
  return error ? weir_fail(WEIR_ERROR_KERNEL, "%s", cudaGetErrorString(error)) : WEIR_OK;
}
#else
#define axpy_cuda NULL
#endif

static const weir_op axpy_op = {
    .size = sizeof axpy_op,
    .name = "axpy",
    .cpu = axpy_cpu,
    .cuda = axpy_cuda,
    .input_count = 2,
    .output_count = 1,
    .args_size = sizeof(float),
    .contiguous = true,
    .dtypes = {WEIR_DTYPE_BIT(WEIR_FLOAT32)},
};

static weir_status axpy(weir_tensor *y, float a, const weir_tensor *x, weir_context *ctx) {
  if (weir_tensor_numel(x) != weir_tensor_numel(y))
    return weir_fail(WEIR_ERROR_INVALID, "axpy takes tensors of one size");
  const weir_tensor *inputs[] = {x, y}; /* y is updated in place, so it is an input too */
  return weir_op_run(ctx, &axpy_op, inputs, &y, &a);
}

int main(int argc, char **argv) {
  weir_place place = need_place(argc > 1 ? argv[1] : "cpu");
  enum { COUNT = 1000000 };
  static float values[COUNT];
  for (int i = 0; i < COUNT; i++) values[i] = (float)i;
  const int64_t shape[] = {COUNT};

  weir_context *copies, *compute;
  weir_tensor *x, *y;
  check(weir_context_create(place, &copies));
  check(weir_context_create(place, &compute));
  check(weir_tensor_create(WEIR_FLOAT32, &x));
  check(weir_tensor_create(WEIR_FLOAT32, &y));

  /* Two streams, and no wait between them. */
  check(weir_tensor_from_array(x, values, WEIR_FLOAT32, 1, shape, place, copies));
  check(weir_tensor_copy_from(y, x, place, copies));
  check(axpy(y, 2, x, compute));
  check(weir_tensor_to_array(y, values, WEIR_FLOAT32, COUNT, copies));

  int wrong = 0;
  for (int i = 0; i < COUNT; i++) wrong += values[i] != (float)(3 * i);
  printf("axpy on %s: %d of %d values wrong\n", weir_place_name(place).text, wrong, COUNT);
  weir_tensor_release(x);
  weir_tensor_release(y);
  weir_context_release(copies);
  weir_context_release(compute);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
