/* A kernel that does nothing, to time a launch. */
#include <cuda_runtime_api.h>

static __global__ void empty() {}

extern "C" cudaError_t launch_empty(cudaStream_t stream) {
  return cudaLaunchKernel(reinterpret_cast<const void *>(empty), 1, 1, nullptr, 0, stream);
}
