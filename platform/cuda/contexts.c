/* Starts each GPU's primary context, makes it current around a call, and keeps the streams and
 * memory of other contexts out, since the fence doesn't reach those. */
#include <stdatomic.h>

#include "runtime.h"

static _Atomic(CUcontext) primaries[WEIR_MAX_DEVICES];

CUcontext weir_cuda_primary(int device) { return primaries[device]; }

static weir_status retain_primary(int device) {
  if (primaries[device]) return WEIR_OK;
  CUdevice handle;
  CUcontext context;
  WEIR_TRY(weir_cuda_translate((int)weir_cu.device_get(&handle, device), device, "cuDeviceGet"));
  WEIR_TRY(weir_cuda_translate((int)weir_cu.retain_primary(&context, handle), device,
                               "cuDevicePrimaryCtxRetain"));
  primaries[device] = context;
  return WEIR_OK;
}

weir_status weir_cuda_start(int device, weir_device_info *info) {
  WEIR_TRY(retain_primary(device));
  return weir_cuda_start_memory(device, info);
}

bool weir_cuda_is_active(int device) {
  CUdevice handle;
  unsigned flags;
  int active = 0;
  return !weir_cu.device_get(&handle, device) && !weir_cu.primary_state(handle, &flags, &active) &&
         active;
}

/* cudaSetDevice is avoided because it would make a context on the device that it returns to. */
weir_status weir_cuda_switch_to(int device, CUcontext *previous) {
  CUresult result = weir_cu.get_current(previous);
  if (result == CUDA_SUCCESS && *previous != primaries[device])
    result = weir_cu.set_current(primaries[device]);
  return weir_cuda_translate((int)result, device, "cuCtxSetCurrent");
}

void weir_cuda_switch_back(int device, CUcontext previous) {
  if (previous != primaries[device]) weir_cu.set_current(previous);
}

/* This also relaxes the capture mode, since allocations and queries would otherwise invalidate
 * other threads' captures. The old mode travels in the low bits of the old context's address. */
weir_status weir_cuda_enter(int device, void **previous) {
  CUcontext context = NULL;
  WEIR_TRY(weir_cuda_switch_to(device, &context));
  enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  (void)cudaThreadExchangeStreamCaptureMode(&mode);
  *previous = (void *)((uintptr_t)context | mode);
  return WEIR_OK;
}

void weir_cuda_leave(int device, void *previous) {
  enum cudaStreamCaptureMode mode = (uintptr_t)previous & 3;
  CUcontext context = (CUcontext)((uintptr_t)previous - mode);
  (void)cudaThreadExchangeStreamCaptureMode(&mode);
  weir_cuda_switch_back(device, context);
}

/* CUDA tells what a green context is part of only through a stream, such as its default one. */
bool weir_cuda_is_fenced(int device, CUcontext context) {
  if (!context || context == primaries[device]) return true;
  if (!weir_cuda_is_active(device) || retain_primary(device) != WEIR_OK) return false;
  CUcontext previous, whole = NULL;
  CUgreenCtx green;
  if (weir_cu.get_current(&previous) || weir_cu.set_current(context)) return false;
  weir_cu.stream_contexts(NULL, &whole, &green);
  weir_cu.set_current(previous);
  return whole == primaries[device];
}

/* Each context has a default stream of its own, and the caller means that of its current one. */
static weir_status check_default_stream(int device) {
  CUcontext current = NULL;
  int current_device = -1;
  if (!weir_cu.get_current(&current) && current && current != primaries[device])
    (void)cudaGetDevice(&current_device);
  if (current_device != device) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                   "this thread's CUDA context is not the primary one of cuda:%d, so weir can't "
                   "use its default stream: use the primary context, or a stream of a green one",
                   device);
}

weir_status weir_cuda_stream_check(int device, void *stream) {
  if ((uintptr_t)stream <= (uintptr_t)cudaStreamLegacy) return check_default_stream(device);
  CUcontext whole = NULL;
  CUgreenCtx green;
  WEIR_TRY(weir_cuda_translate((int)weir_cu.stream_contexts(stream, &whole, &green), device,
                               "cuStreamGetCtx"));
  WEIR_REQUIRE(whole == primaries[device],
               "stream %p doesn't belong to the primary context of cuda:%d, or to a green one",
               stream, device);
  return WEIR_OK;
}
