/* The calls into cuBLAS. */
#include "base/base.h"
#include "blas.h"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#define QUOTE(text) #text
#define FILE_NAME(major) "libcublas.so." QUOTE(major)

static struct {
  __typeof__(cublasCreate_v2) *create;
  __typeof__(cublasSetStream_v2) *set_stream;
  __typeof__(cublasSetWorkspace_v2) *set_workspace;
  __typeof__(cublasSetPointerMode_v2) *set_pointer_mode;
  __typeof__(cublasSetMathMode) *set_math_mode;
  __typeof__(cublasGemmEx) *gemm;
  __typeof__(cublasGemmStridedBatchedEx) *gemm_batch;
  __typeof__(cublasGetStatusString) *describe;
} cublas;

static weir_failure load_failure;

/* A toolkit's folder is often missing from the loader's path. */
static const char *choose_file(void) {
  const char *chosen = secure_getenv("WEIR_CUBLAS");
  if (chosen && *chosen) return chosen;
  if (dlopen(FILE_NAME(CUBLAS_VER_MAJOR), RTLD_NOW | RTLD_LOCAL))
    return FILE_NAME(CUBLAS_VER_MAJOR);
  return WEIR_TOOLKIT_LIBRARIES "/" FILE_NAME(CUBLAS_VER_MAJOR);
}

static void load(void) {
  const weir_symbol symbols[] = {
      {"cublasCreate_v2", &cublas.create},
      {"cublasSetStream_v2", &cublas.set_stream},
      {"cublasSetWorkspace_v2", &cublas.set_workspace},
      {"cublasSetPointerMode_v2", &cublas.set_pointer_mode},
      {"cublasSetMathMode", &cublas.set_math_mode},
      {"cublasGemmEx", &cublas.gemm},
      {"cublasGemmStridedBatchedEx", &cublas.gemm_batch},
      {"cublasGetStatusString", &cublas.describe},
      {NULL, NULL},
  };
  weir_status status = weir_blas_open("cuBLAS", "WEIR_CUBLAS", choose_file(), symbols);
  if (status != WEIR_OK) weir_failure_keep(&load_failure, status);
}

weir_status weir_cublas_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  return load_failure.status == WEIR_OK ? WEIR_OK : weir_failure_raise(&load_failure);
}

static weir_status check(const char *action, cublasStatus_t result) {
  if (result == CUBLAS_STATUS_SUCCESS) return WEIR_OK;
  weir_status status = result == CUBLAS_STATUS_ALLOC_FAILED    ? WEIR_ERROR_NO_MEMORY
                       : result == CUBLAS_STATUS_NOT_SUPPORTED ? WEIR_ERROR_UNSUPPORTED
                                                               : WEIR_ERROR_CUDA;
  return WEIR_FAIL(status, "cuBLAS failed to %s: %s", action, cublas.describe(result));
}

weir_status weir_cublas_create(int device, void **handle) {
  (void)device;
  cublasHandle_t created;
  WEIR_TRY(check("make a handle", cublas.create(&created)));
  *handle = created;
  return WEIR_OK;
}

weir_status weir_cublas_bind(void *handle, void *stream, void *workspace, size_t bytes) {
  /* Setting the stream resets the workspace, so it comes first. */
  WEIR_TRY(check("set its stream", cublas.set_stream(handle, stream)));
  WEIR_TRY(check("set its workspace", cublas.set_workspace(handle, workspace, bytes)));
  WEIR_TRY(
      check("set its pointer mode", cublas.set_pointer_mode(handle, CUBLAS_POINTER_MODE_HOST)));
  return check("set its math mode",
               cublas.set_math_mode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
}

static cublasOperation_t operation(const weir_matrices *matrices) {
  return matrices->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* cuBLAS stores by columns, so it sees each matrix transposed, and is asked for c' = b' a'. */
weir_status weir_cublas_gemm(void *handle, const weir_gemm *gemm) {
  static const struct {
    cudaDataType data;
    cublasComputeType_t compute;
  } types[] = {
      [WEIR_GEMM_FLOAT16] = {CUDA_R_16F, CUBLAS_COMPUTE_32F},
      [WEIR_GEMM_BFLOAT16] = {CUDA_R_16BF, CUBLAS_COMPUTE_32F},
      [WEIR_GEMM_FLOAT32] = {CUDA_R_32F, CUBLAS_COMPUTE_32F},
      [WEIR_GEMM_TF32] = {CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32},
      [WEIR_GEMM_FLOAT64] = {CUDA_R_64F, CUBLAS_COMPUTE_64F},
  };
  static const float narrow[] = {0, 1};
  static const double wide[] = {0, 1};
  cudaDataType type = types[gemm->type].data;
  cublasComputeType_t compute = types[gemm->type].compute;
  const void *zero = type == CUDA_R_64F ? (const void *)&wide[0] : &narrow[0];
  const void *one = type == CUDA_R_64F ? (const void *)&wide[1] : &narrow[1];
  const weir_matrices *a = &gemm->a, *b = &gemm->b, *c = &gemm->c;
  if (gemm->batch == 1)
    return check("multiply",
                 cublas.gemm(handle, operation(b), operation(a), gemm->n, gemm->m, gemm->k, one,
                             b->data, type, b->pitch, a->data, type, a->pitch, zero, c->data, type,
                             c->pitch, compute, CUBLAS_GEMM_DEFAULT));
  return check("multiply a batch",
               cublas.gemm_batch(handle, operation(b), operation(a), gemm->n, gemm->m, gemm->k, one,
                                 b->data, type, b->pitch, b->step, a->data, type, a->pitch, a->step,
                                 zero, c->data, type, c->pitch, c->step, gemm->batch, compute,
                                 CUBLAS_GEMM_DEFAULT));
}
