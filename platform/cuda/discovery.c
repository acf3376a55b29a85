/* Finds the driver's calls, and the GPUs that can run this build's kernels. It starts no GPU. */
#include <pthread.h>
#include <string.h>

#include "code.h"
#include "runtime.h"

struct weir_cu weir_cu;
static weir_failure lookup_failure;

static void find(const char *name, unsigned version, void *function) {
  void *address = NULL;
  if (cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableDefault, NULL) ||
      !address) {
    (void)cudaGetLastError();
    weir_failure_keep(&lookup_failure,
                      WEIR_FAIL(WEIR_ERROR_NO_DEVICE,
                                "the NVIDIA driver lacks %s: weir needs one for CUDA 12.5 or later",
                                name));
  }
  memcpy(function, (const void *)&address, sizeof address);
}

static void find_driver_calls(void) {
  find("cuDeviceGet", 12000, (void *)&weir_cu.device_get);
  find("cuDevicePrimaryCtxRetain", 12000, (void *)&weir_cu.retain_primary);
  find("cuDevicePrimaryCtxGetState", 12000, (void *)&weir_cu.primary_state);
  find("cuPointerGetAttributes", 12000, (void *)&weir_cu.pointer_attributes);
  find("cuCtxGetCurrent", 12000, (void *)&weir_cu.get_current);
  find("cuCtxSetCurrent", 12000, (void *)&weir_cu.set_current);
  find("cuCtxRecordEvent", 12050, (void *)&weir_cu.record_all);
  find("cuCtxWaitEvent", 12050, (void *)&weir_cu.wait_all);
  find("cuMemsetD16Async", 12000, (void *)&weir_cu.set_16);
  find("cuMemsetD32Async", 12000, (void *)&weir_cu.set_32);
  find("cuStreamGetCtx", 12050, (void *)&weir_cu.stream_contexts);
}

weir_status weir_cuda_count(int *found) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  cudaError_t error = cudaGetDeviceCount(found);
  if (error == cudaSuccess && *found > 0) {
    pthread_once(&once, find_driver_calls);
    return lookup_failure.status == WEIR_OK ? WEIR_OK : weir_failure_raise(&lookup_failure);
  }
  (void)cudaGetLastError();
  if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary)
    return WEIR_FAIL(WEIR_ERROR_NO_DEVICE,
                     "no NVIDIA driver for CUDA %d or later is installed (CUDA error %d)",
                     CUDA_VERSION / 1000, (int)error);
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "no usable GPU: %s (CUDA error %d)",
                   cudaGetErrorString(error ? error : cudaErrorNoDevice), (int)error);
}

int weir_cuda_attribute(enum cudaDeviceAttr which, int device) {
  int value = 0;
  if (cudaDeviceGetAttribute(&value, which, device) != cudaSuccess) (void)cudaGetLastError();
  return value;
}

weir_status weir_cuda_check(int device) {
  static const int built[] = {WEIR_ARCHITECTURES, 0};
  if (weir_cuda_attribute(cudaDevAttrComputeMode, device) == cudaComputeModeProhibited)
    return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "the compute mode of GPU %d prohibits its use", device);
  int major = weir_cuda_attribute(cudaDevAttrComputeCapabilityMajor, device);
  int minor = weir_cuda_attribute(cudaDevAttrComputeCapabilityMinor, device), driver = 0;
  (void)cudaDriverGetVersion(&driver);
  weir_code_fit fit = weir_code_fit_of(built, 100 * major + 10 * minor, CUDA_VERSION, driver);
  if (fit == WEIR_CODE_RUNS) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE,
                   "this build has no kernels for GPU %d, of compute capability %d.%d: build weir "
                   "with -Darchitectures=%d%d%s",
                   device, major, minor, major, minor,
                   fit == WEIR_CODE_NEEDS_NEWER_DRIVER
                       ? ", or install a driver that is as new as the CUDA Toolkit"
                       : "");
}
