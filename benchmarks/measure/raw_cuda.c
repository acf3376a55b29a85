/* Calls the CUDA runtime and cuBLAS directly, and turns their errors into statuses. */
#include "raw.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <library_types.h>
#include <stdio.h>

#define CUDA(call) checked(call, #call)

cudaError_t launch_empty(cudaStream_t stream); /* empty.cu */

static weir_status checked(cudaError_t error, const char *call) {
  if (error == cudaSuccess) return WEIR_OK;
  (void)cudaGetLastError();
  return weir_fail(error == cudaErrorMemoryAllocation ? WEIR_ERROR_NO_MEMORY : WEIR_ERROR_CUDA,
                   "%s: %s", call, cudaGetErrorString(error));
}

weir_status raw_describe(int device, raw_gpu *out) {
  struct cudaDeviceProp properties;
  TRY(CUDA(cudaGetDeviceProperties(&properties, device)));
  TRY(CUDA(cudaDriverGetVersion(&out->cuda_version)));
  snprintf(out->name, sizeof out->name, "%s", properties.name);
  snprintf(out->bus, sizeof out->bus, "%04x:%02x:%02x.0", (unsigned)properties.pciDomainID,
           (unsigned)properties.pciBusID, (unsigned)properties.pciDeviceID);
  out->memory_bytes = (int64_t)properties.totalGlobalMem;
  out->cache_bytes = properties.l2CacheSize;
  return WEIR_OK;
}

weir_status raw_allocate(weir_place place, int64_t bytes, void **out) {
  if (!is_gpu(place)) return CUDA(cudaHostAlloc(out, (size_t)bytes, cudaHostAllocPortable));
  TRY(CUDA(cudaSetDevice(place.device)));
  return CUDA(cudaMalloc(out, (size_t)bytes));
}

weir_status raw_free(weir_place place, void *data) {
  return is_gpu(place) ? CUDA(cudaFree(data)) : CUDA(cudaFreeHost(data));
}

weir_status raw_stream_create(int device, void **out) {
  cudaStream_t stream;
  TRY(CUDA(cudaSetDevice(device)));
  TRY(CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)));
  *out = stream;
  return WEIR_OK;
}

weir_status raw_stream_destroy(void *stream) { return CUDA(cudaStreamDestroy(stream)); }

weir_status raw_synchronize(void *stream) { return CUDA(cudaStreamSynchronize(stream)); }

weir_status raw_event_create(void **out) {
  cudaEvent_t event;
  TRY(CUDA(cudaEventCreateWithFlags(&event, cudaEventBlockingSync)));
  *out = event;
  return WEIR_OK;
}

weir_status raw_event_record(void *event, void *stream) {
  return CUDA(cudaEventRecord(event, stream));
}

weir_status raw_event_await(void *earlier, void *event, double *ms) {
  float elapsed;
  TRY(CUDA(cudaEventSynchronize(event)));
  TRY(CUDA(cudaEventElapsedTime(&elapsed, earlier, event)));
  *ms = (double)elapsed;
  return WEIR_OK;
}

weir_status raw_graph_capture(weir_status (*queue_work)(void), void *stream, void **out) {
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  TRY(CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed)));
  weir_status status = queue_work();
  cudaError_t ended = cudaStreamEndCapture(stream, &graph);
  TRY(status);
  TRY(checked(ended, "cudaStreamEndCapture"));
  TRY(CUDA(cudaGraphInstantiateWithFlags(&runnable, graph, 0)));
  *out = runnable;
  return CUDA(cudaGraphDestroy(graph));
}

weir_status raw_graph_launch(void *graph, void *stream) {
  return CUDA(cudaGraphLaunch(graph, stream));
}

static weir_status reach(int from, int to) {
  int possible;
  TRY(CUDA(cudaDeviceCanAccessPeer(&possible, from, to)));
  if (!possible) return WEIR_OK;
  TRY(CUDA(cudaSetDevice(from)));
  cudaError_t error = cudaDeviceEnablePeerAccess(to, 0);
  if (error != cudaErrorPeerAccessAlreadyEnabled)
    return checked(error, "cudaDeviceEnablePeerAccess");
  (void)cudaGetLastError();
  return WEIR_OK;
}

weir_status raw_connect(int device, int peer) {
  TRY(reach(device, peer));
  return reach(peer, device);
}

weir_status raw_copy(void *dst, weir_place to, const void *src, weir_place from, int64_t bytes,
                     void *stream) {
  enum cudaMemcpyKind kind = !is_gpu(from) ? cudaMemcpyHostToDevice
                             : !is_gpu(to) ? cudaMemcpyDeviceToHost
                                           : cudaMemcpyDeviceToDevice;
  return CUDA(cudaMemcpyAsync(dst, src, (size_t)bytes, kind, stream));
}

weir_status raw_launch_empty(void *stream) { return CUDA(launch_empty(stream)); }

/* Loaded on first use, so that weir-bench starts where cuBLAS is absent. */
static struct {
  void *handle;
  void *workspace; /* without one of its own, cuBLAS would allocate inside a graph */
  int (*set_workspace)(void *handle, void *workspace, size_t bytes);
  int (*set_stream)(void *handle, cudaStream_t stream);
  int (*gemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
              const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b,
              cudaDataType b_type, int ldb, const void *beta, void *c, cudaDataType c_type, int ldc,
              int compute_type, int algorithm);
} cublas;

enum { CUBLAS_COMPUTE_32F = 68, CUBLAS_GEMM_DEFAULT = -1, WORKSPACE_BYTES = 32 << 20 };

static weir_status blas_checked(int status, const char *call) {
  return status ? weir_fail(WEIR_ERROR_CUDA, "%s failed with status %d", call, status) : WEIR_OK;
}

static weir_status load_cublas(void) {
  char path[sizeof WEIR_TOOLKIT_LIBRARIES + 32];
  snprintf(path, sizeof path, "%s/libcublas.so.%d", WEIR_TOOLKIT_LIBRARIES, CUDART_VERSION / 1000);
  void *library = dlopen(path + sizeof WEIR_TOOLKIT_LIBRARIES, RTLD_NOW);
  if (!library) library = dlopen(path, RTLD_NOW);
  if (!library) return weir_fail(WEIR_ERROR_UNSUPPORTED, "can't load cuBLAS: %s", dlerror());
  int (*create)(void **handle) = dlsym(library, "cublasCreate_v2");
  cublas.set_stream = dlsym(library, "cublasSetStream_v2");
  cublas.set_workspace = dlsym(library, "cublasSetWorkspace_v2");
  cublas.gemm = dlsym(library, "cublasGemmEx");
  if (!create || !cublas.set_stream || !cublas.set_workspace || !cublas.gemm)
    return weir_fail(WEIR_ERROR_UNSUPPORTED, "cuBLAS lacks a function: %s", dlerror());
  TRY(CUDA(cudaMalloc(&cublas.workspace, WORKSPACE_BYTES)));
  return blas_checked(create(&cublas.handle), "cublasCreate");
}

weir_status raw_matmul(void *out, const void *a, const void *b, weir_dtype dtype, int rows,
                       int side, void *stream) {
  const cudaDataType type = dtype == WEIR_BFLOAT16 ? CUDA_R_16BF : CUDA_R_32F;
  const float one = 1, zero = 0;
  if (!cublas.handle) TRY(load_cublas());
  TRY(blas_checked(cublas.set_stream(cublas.handle, stream), "cublasSetStream"));
  TRY(blas_checked(cublas.set_workspace(cublas.handle, cublas.workspace, WORKSPACE_BYTES),
                   "cublasSetWorkspace"));
  /* Row-major a * b is column-major b * a. */
  return blas_checked(cublas.gemm(cublas.handle, 0, 0, side, rows, side, &one, b, type, side, a,
                                  type, side, &zero, out, type, side, CUBLAS_COMPUTE_32F,
                                  CUBLAS_GEMM_DEFAULT),
                      "cublasGemmEx");
}
