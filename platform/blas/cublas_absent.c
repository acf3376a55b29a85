/* cuBLAS, in a build without CUDA. */
#include "base/base.h"
#include "blas.h"

weir_status weir_cublas_load(void) {
  return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED, "cuBLAS is unavailable: weir was built without CUDA");
}

weir_status weir_cublas_create(int device, void **handle) {
  (void)device, (void)handle;
  return weir_cublas_load();
}

weir_status weir_cublas_bind(void *handle, void *stream, void *workspace, size_t bytes) {
  (void)handle, (void)stream, (void)workspace, (void)bytes;
  return weir_cublas_load();
}

weir_status weir_cublas_gemm(void *handle, const weir_gemm *gemm) {
  (void)handle, (void)gemm;
  return weir_cublas_load();
}
