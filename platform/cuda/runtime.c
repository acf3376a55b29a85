/* The driver table over the CUDA runtime. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <string.h>

#include "base/base.h"
#include "driver.h"

/* Driver calls that the runtime lacks. Linking libcuda would stop programs without a driver. */
static struct {
  CUresult (*device_get)(CUdevice *, int);
  CUresult (*retain_primary)(CUcontext *, CUdevice);
  CUresult (*get_current)(CUcontext *);
  CUresult (*set_current)(CUcontext);
  CUresult (*record_all)(CUcontext, CUevent);
  CUresult (*wait_all)(CUcontext, CUevent);
  CUresult (*set_16)(CUdeviceptr, unsigned short, size_t, CUstream);
  CUresult (*set_32)(CUdeviceptr, unsigned, size_t, CUstream);
  CUresult (*stream_context)(CUstream, CUcontext *);
} cu;

static CUcontext contexts[WEIR_MAX_DEVICES];
static cudaMemPool_t pools[WEIR_MAX_DEVICES];

static bool is_sticky(cudaError_t error) {
  return error == cudaErrorIllegalAddress || error == cudaErrorLaunchTimeout ||
         error == cudaErrorContextIsDestroyed || error == cudaErrorAssert ||
         (error >= cudaErrorHardwareStackError && error <= cudaErrorLaunchFailure) ||
         error == cudaErrorECCUncorrectable || error == cudaErrorNvlinkUncorrectable ||
         error == cudaErrorCudartUnloading;
}

/* Driver and runtime errors share their numbers. */
static weir_status translate(int result, int device, const char *call) {
  cudaError_t error = (cudaError_t)result;
  if (error == cudaSuccess) return WEIR_OK;
  (void)cudaGetLastError(); /* An application that shares this runtime must not find it. */
  weir_status status = is_sticky(error)                     ? WEIR_ERROR_DEVICE_LOST
                       : error == cudaErrorMemoryAllocation ? WEIR_ERROR_NO_MEMORY
                                                            : WEIR_ERROR_CUDA;
  return WEIR_FAIL(status, "%.*s failed on cuda:%d: %s (error %d)", (int)strcspn(call, "("), call,
                   device, cudaGetErrorString(error), result);
}

/* cudaSetDevice is avoided because it would make a context on the device that it returns to. */
static weir_status switch_to(int device, CUcontext *previous) {
  CUresult result = cu.get_current(previous);
  if (result == CUDA_SUCCESS && *previous != contexts[device])
    result = cu.set_current(contexts[device]);
  return translate((int)result, device, "cuCtxSetCurrent");
}

static void switch_back(int device, CUcontext previous) {
  if (previous != contexts[device]) cu.set_current(previous);
}

/* Also relaxes the capture mode: otherwise allocations and queries would invalidate other threads'
 * captures. The old mode travels in the low bits of the old context's address. */
static weir_status enter(int device, void **previous) {
  CUcontext context = NULL;
  WEIR_TRY(switch_to(device, &context));
  enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  (void)cudaThreadExchangeStreamCaptureMode(&mode);
  *previous = (void *)((uintptr_t)context | mode);
  return WEIR_OK;
}

static void leave(int device, void *previous) {
  enum cudaStreamCaptureMode mode = (uintptr_t)previous & 3;
  CUcontext context = (CUcontext)((uintptr_t)previous - mode);
  (void)cudaThreadExchangeStreamCaptureMode(&mode);
  switch_back(device, context);
}

/* Returns the status of `call`, made with `device` current. */
#define RETURN_ON_DEVICE(call)                                                                     \
  CUcontext previous = NULL;                                                                       \
  WEIR_TRY(switch_to(device, &previous));                                                          \
  weir_status status = translate((int)(call), device, #call);                                      \
  switch_back(device, previous);                                                                   \
  return status

/* Does the same for a call that would otherwise invalidate another thread's capture. */
#define RETURN_RELAXED(call)                                                                       \
  void *previous;                                                                                  \
  WEIR_TRY(enter(device, &previous));                                                              \
  weir_status status = translate((int)(call), device, #call);                                      \
  leave(device, previous);                                                                         \
  return status

static weir_status count(int *found) {
  cudaError_t error = cudaGetDeviceCount(found);
  if (error == cudaSuccess && *found > 0) return WEIR_OK;
  (void)cudaGetLastError();
  if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary)
    return WEIR_FAIL(WEIR_ERROR_NO_DEVICE,
                     "no NVIDIA driver for CUDA %d or later is installed (CUDA error %d)",
                     CUDA_VERSION / 1000, (int)error);
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "no usable GPU: %s (CUDA error %d)",
                   cudaGetErrorString(error ? error : cudaErrorNoDevice), (int)error);
}

static int current(void) {
  int device = 0;
  (void)cudaGetDevice(&device);
  return device;
}

static weir_status find(const char *name, unsigned version, void *function) {
  void *address = NULL;
  if (cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableDefault, NULL) !=
          cudaSuccess ||
      !address)
    return WEIR_FAIL(WEIR_ERROR_NO_DEVICE,
                     "the NVIDIA driver lacks %s: weir needs one for CUDA "
                     "12.5 or later",
                     name);
  memcpy(function, (const void *)&address, sizeof address);
  return WEIR_OK;
}

static weir_status find_driver_calls(void) {
  if (cu.stream_context) return WEIR_OK;
  WEIR_TRY(find("cuDeviceGet", 12000, (void *)&cu.device_get));
  WEIR_TRY(find("cuDevicePrimaryCtxRetain", 12000, (void *)&cu.retain_primary));
  WEIR_TRY(find("cuCtxGetCurrent", 12000, (void *)&cu.get_current));
  WEIR_TRY(find("cuCtxSetCurrent", 12000, (void *)&cu.set_current));
  WEIR_TRY(find("cuCtxRecordEvent", 12050, (void *)&cu.record_all));
  WEIR_TRY(find("cuCtxWaitEvent", 12050, (void *)&cu.wait_all));
  WEIR_TRY(find("cuMemsetD16Async", 12000, (void *)&cu.set_16));
  WEIR_TRY(find("cuMemsetD32Async", 12000, (void *)&cu.set_32));
  return find("cuStreamGetCtx", 12000, (void *)&cu.stream_context);
}

static cudaError_t create_pool(int device, weir_device_info *info) {
  struct cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned,
                                        .location = {cudaMemLocationTypeDevice, device}};
  uint64_t keep = UINT64_MAX; /* the default gives memory back at every synchronize */
  size_t available, total = 0;
  int multiprocessors = 0;
  cudaError_t error = pools[device] ? cudaSuccess : cudaMemPoolCreate(&pools[device], &properties);
  if (!error)
    error = cudaMemPoolSetAttribute(pools[device], cudaMemPoolAttrReleaseThreshold, &keep);
  if (!error) error = cudaMemGetInfo(&available, &total);
  if (!error)
    error = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  if (!error) *info = (weir_device_info){total, multiprocessors};
  return error;
}

static weir_status start(int device, weir_device_info *info) {
  WEIR_TRY(find_driver_calls());
  if (!contexts[device]) {
    CUdevice handle;
    WEIR_TRY(translate((int)cu.device_get(&handle, device), device, "cuDeviceGet"));
    WEIR_TRY(translate((int)cu.retain_primary(&contexts[device], handle), device,
                       "cuDevicePrimaryCtxRetain"));
  }
  RETURN_RELAXED(create_pool(device, info));
}

static weir_status synchronize(int device) { RETURN_ON_DEVICE(cudaDeviceSynchronize()); }

static weir_status can_reach(int device, int peer, bool *reachable) {
  int possible = 0;
  cudaError_t error = cudaDeviceCanAccessPeer(&possible, device, peer);
  *reachable = possible;
  return translate(error, device, "cudaDeviceCanAccessPeer");
}

static weir_status connect(int device, int peer) {
  struct cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, device},
                                     cudaMemAccessFlagsProtReadWrite};
  RETURN_RELAXED(cudaMemPoolSetAccess(pools[peer], &access, 1));
}

static cudaError_t locate_pointer(const void *address, weir_place *place) {
  struct cudaPointerAttributes found;
  cudaError_t error = cudaPointerGetAttributes(&found, address);
  if (error) return error;
  if (found.type == cudaMemoryTypeDevice)
    *place = weir_cuda(found.device);
  else if (found.type == cudaMemoryTypeHost && found.devicePointer == address)
    *place = weir_pinned();
  else
    *place = weir_cpu();
  return cudaSuccess;
}

static weir_status locate(int device, const void *address, weir_place *place) {
  RETURN_ON_DEVICE(locate_pointer(address, place));
}

static weir_status stream_create(int device, weir_priority priority, void **stream) {
  int level = priority == WEIR_PRIORITY_HIGH ? -1000 : 0; /* CUDA clamps it to the highest */
  RETURN_RELAXED(
      cudaStreamCreateWithPriority((cudaStream_t *)stream, cudaStreamNonBlocking, level));
}

/* Release has no way to fail, so these drop their errors, and keep the thread's message. */
#define DESTROY(call)                                                                              \
  void *previous;                                                                                  \
  if (enter(device, &previous) != WEIR_OK) return;                                                 \
  if ((call) != cudaSuccess) (void)cudaGetLastError();                                             \
  leave(device, previous)

static void stream_destroy(int device, void *stream) { DESTROY(cudaStreamDestroy(stream)); }
static void event_destroy(int device, void *event) { DESTROY(cudaEventDestroy(event)); }
static void graph_destroy(int device, void *graph) { DESTROY(cudaGraphExecDestroy(graph)); }

static weir_status stream_context(int device, void *stream, CUcontext *context) {
  RETURN_ON_DEVICE(cu.stream_context(stream, context));
}

static weir_status stream_check(int device, void *stream) {
  CUcontext context;
  WEIR_TRY(stream_context(device, stream, &context));
  WEIR_REQUIRE(context == contexts[device], "stream %p doesn't belong to cuda:%d", stream, device);
  return WEIR_OK;
}

static cudaError_t query_capture(void *stream, bool *capturing) {
  enum cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
  cudaError_t error = cudaStreamIsCapturing(stream, &state);
  *capturing = state != cudaStreamCaptureStatusNone;
  return error;
}

static weir_status stream_capturing(int device, void *stream, bool *capturing) {
  RETURN_ON_DEVICE(query_capture(stream, capturing));
}

static cudaError_t query(cudaError_t answer, bool *done) {
  if (answer != cudaSuccess && answer != cudaErrorNotReady) return answer;
  *done = answer == cudaSuccess;
  return cudaSuccess;
}

static weir_status stream_query(int device, void *stream, bool *done) {
  RETURN_RELAXED(query(cudaStreamQuery(stream), done));
}

static weir_status stream_synchronize(int device, void *stream) {
  RETURN_RELAXED(cudaStreamSynchronize(stream));
}

static weir_status stream_wait(int device, void *stream, void *event) {
  if (stream == WEIR_WHOLE_DEVICE) {
    RETURN_ON_DEVICE(cu.wait_all(contexts[device], event));
  }
  RETURN_ON_DEVICE(cudaStreamWaitEvent(stream, event, 0));
}

static weir_status event_create(int device, unsigned flags, void **event) {
  unsigned cuda_flags = (flags & WEIR_EVENT_TIMING ? 0 : cudaEventDisableTiming) |
                        (flags & WEIR_EVENT_BLOCKING ? cudaEventBlockingSync : 0) |
                        (flags & WEIR_EVENT_INTERPROCESS ? cudaEventInterprocess : 0);
  RETURN_RELAXED(cudaEventCreateWithFlags((cudaEvent_t *)event, cuda_flags));
}

static weir_status event_record(int device, void *event, void *stream) {
  if (stream == WEIR_WHOLE_DEVICE) {
    RETURN_ON_DEVICE(cu.record_all(contexts[device], event));
  }
  RETURN_ON_DEVICE(cudaEventRecord(event, stream));
}

static weir_status event_query(int device, void *event, bool *done) {
  RETURN_RELAXED(query(cudaEventQuery(event), done));
}

static weir_status event_synchronize(int device, void *event) {
  RETURN_RELAXED(cudaEventSynchronize(event));
}

static cudaError_t measure_elapsed(void *from, void *to, double *milliseconds) {
  float elapsed;
  cudaError_t error = cudaEventElapsedTime(&elapsed, from, to);
  if (!error) *milliseconds = elapsed;
  return error;
}

static weir_status event_elapsed(int device, void *from, void *to, double *milliseconds) {
  RETURN_RELAXED(measure_elapsed(from, to, milliseconds));
}

_Static_assert(sizeof(weir_event_handle) == sizeof(cudaIpcEventHandle_t), "the handle's size");

static weir_status event_export(int device, void *event, weir_event_handle *handle) {
  RETURN_RELAXED(cudaIpcGetEventHandle((cudaIpcEventHandle_t *)handle, event));
}

static weir_status event_import(int device, const weir_event_handle *handle, void **event) {
  cudaIpcEventHandle_t theirs;
  memcpy(&theirs, handle, sizeof theirs);
  RETURN_RELAXED(cudaIpcOpenEventHandle((cudaEvent_t *)event, theirs));
}

static weir_status allocate(int device, void *stream, size_t bytes, void **data) {
  RETURN_RELAXED(cudaMallocFromPoolAsync(data, bytes, pools[device], stream));
}

static weir_status deallocate(int device, void *stream, void *data) {
  RETURN_RELAXED(cudaFreeAsync(data, stream));
}

static weir_status trim(int device) { RETURN_RELAXED(cudaMemPoolTrimTo(pools[device], 0)); }

static weir_status pin(int device, void *data, size_t bytes) {
  RETURN_RELAXED(cudaHostRegister(data, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped));
}

static weir_status unpin(int device, void *data) { RETURN_RELAXED(cudaHostUnregister(data)); }

static weir_status copy(int device, void *stream, const weir_dma *dma) {
  if (dma->rows == 1) {
    RETURN_ON_DEVICE(cudaMemcpyAsync(dma->dst, dma->src, dma->width, cudaMemcpyDefault, stream));
  }
  RETURN_ON_DEVICE(cudaMemcpy2DAsync(dma->dst, dma->dst_pitch, dma->src, dma->src_pitch, dma->width,
                                     dma->rows, cudaMemcpyDefault, stream));
}

static int memset_word(void *stream, void *dst, uint32_t value, size_t bytes) {
  if (bytes == 4) return (int)cu.set_32((CUdeviceptr)dst, value, 1, stream);
  if (bytes == 2) return (int)cu.set_16((CUdeviceptr)dst, (unsigned short)value, 1, stream);
  return (int)cudaMemsetAsync(dst, (unsigned char)value, 1, stream);
}

static weir_status put(int device, void *stream, void *dst, uint32_t value, size_t bytes) {
  RETURN_ON_DEVICE(memset_word(stream, dst, value, bytes));
}

static weir_status load(int device, const void *kernel) {
  struct cudaFuncAttributes attributes;
  RETURN_RELAXED(cudaFuncGetAttributes(&attributes, kernel));
}

static weir_status launch(int device, void *stream, const weir_launch *what) {
  void *arguments[] = {(void *)what->argument};
  dim3 grid = {what->blocks, 1, 1}, block = {what->threads, 1, 1};
  RETURN_ON_DEVICE(
      cudaLaunchKernel(what->kernel, grid, block, arguments, what->shared_bytes, stream));
}

static weir_status capture_begin(int device, void *stream) {
  RETURN_ON_DEVICE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
}

static cudaError_t instantiate_capture(void *stream, void **executable) {
  cudaGraph_t graph = NULL;
  cudaError_t error = cudaStreamEndCapture(stream, &graph);
  if (!error) error = cudaGraphInstantiate((cudaGraphExec_t *)executable, graph, 0);
  if (graph) (void)cudaGraphDestroy(graph);
  return error;
}

static weir_status capture_end(int device, void *stream, void **graph) {
  RETURN_RELAXED(instantiate_capture(stream, graph));
}

static weir_status graph_launch(int device, void *stream, void *graph) {
  RETURN_RELAXED(cudaGraphLaunch(graph, stream));
}

const weir_driver_table weir_driver = {
    .count = count,
    .current = current,
    .start = start,
    .enter = enter,
    .leave = leave,
    .synchronize = synchronize,
    .can_reach = can_reach,
    .connect = connect,
    .locate = locate,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_check = stream_check,
    .stream_capturing = stream_capturing,
    .stream_query = stream_query,
    .stream_synchronize = stream_synchronize,
    .stream_wait = stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .event_synchronize = event_synchronize,
    .event_elapsed = event_elapsed,
    .event_export = event_export,
    .event_import = event_import,
    .allocate = allocate,
    .free = deallocate,
    .trim = trim,
    .pin = pin,
    .unpin = unpin,
    .copy = copy,
    .put = put,
    .load = load,
    .launch = launch,
    .capture_begin = capture_begin,
    .capture_end = capture_end,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
};
