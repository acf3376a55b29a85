/* Fills the driver table with the CUDA runtime's streams, events and graphs. */
#include "runtime.h"

#include <string.h>

/* After one of these, CUDA's documentation says, the process must be restarted. Older toolkits lack
 * some of the names. */
static bool is_sticky(cudaError_t error) {
  enum {
    CONTAINED = 226,
    TENSOR_MEMORY_LEAK = 721,
    MPS_CLIENT_TERMINATED = 810,
    EXTERNAL_DEVICE = 911
  };
  int code = (int)error;
  return error == cudaErrorIllegalAddress || error == cudaErrorLaunchTimeout ||
         error == cudaErrorContextIsDestroyed || error == cudaErrorAssert ||
         (error >= cudaErrorHardwareStackError && error <= cudaErrorLaunchFailure) ||
         error == cudaErrorECCUncorrectable || error == cudaErrorNvlinkUncorrectable ||
         error == cudaErrorCudartUnloading || code == CONTAINED || code == TENSOR_MEMORY_LEAK ||
         code == MPS_CLIENT_TERMINATED || code == EXTERNAL_DEVICE;
}

/* Driver and runtime errors share their numbers. */
weir_status weir_cuda_translate(int result, int device, const char *call) {
  cudaError_t error = (cudaError_t)result;
  if (error == cudaSuccess) return WEIR_OK;
  (void)cudaGetLastError(); /* An application that shares this runtime must not find it. */
  weir_status status = is_sticky(error)                     ? WEIR_ERROR_DEVICE_LOST
                       : error == cudaErrorMemoryAllocation ? WEIR_ERROR_NO_MEMORY
                                                            : WEIR_ERROR_CUDA;
  return WEIR_FAIL(status, "%.*s failed on cuda:%d: %s (error %d)", (int)strcspn(call, "("), call,
                   device, cudaGetErrorString(error), result);
}

static int current(void) {
  int device = 0;
  (void)cudaGetDevice(&device);
  return device;
}

static weir_status synchronize(int device) { RETURN_ON_DEVICE(cudaDeviceSynchronize()); }

static weir_status stream_create(int device, weir_priority priority, void **stream) {
  int level = priority == WEIR_PRIORITY_HIGH ? -1000 : 0; /* CUDA clamps it to the highest */
  RETURN_RELAXED(
      cudaStreamCreateWithPriority((cudaStream_t *)stream, cudaStreamNonBlocking, level));
}

/* Release has no way to fail, so these drop their errors, and keep the thread's message. */
#define DESTROY(call)                                                                              \
  void *previous;                                                                                  \
  if (weir_cuda_enter(device, &previous) != WEIR_OK) return;                                       \
  if ((call) != cudaSuccess) (void)cudaGetLastError();                                             \
  weir_cuda_leave(device, previous)

static void stream_destroy(int device, void *stream) { DESTROY(cudaStreamDestroy(stream)); }
static void event_destroy(int device, void *event) { DESTROY(cudaEventDestroy(event)); }
static void graph_destroy(int device, void *graph) { DESTROY(cudaGraphExecDestroy(graph)); }

static cudaError_t query_capture(void *stream, bool *capturing) {
  enum cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
  cudaError_t error = cudaStreamIsCapturing(stream, &state);
  *capturing = state != cudaStreamCaptureStatusNone;
  return error;
}

static weir_status stream_capturing(int device, void *stream, bool *capturing) {
  RETURN_ON_DEVICE(query_capture(stream, capturing));
}

static weir_status stream_identify(int device, void *stream, uint64_t *id) {
  RETURN_ON_DEVICE(cudaStreamGetId(stream, (unsigned long long *)id));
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
    RETURN_ON_DEVICE(weir_cu.wait_all(weir_cuda_primary(device), event));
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
    RETURN_ON_DEVICE(weir_cu.record_all(weir_cuda_primary(device), event));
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

static int memset_word(void *stream, void *dst, uint32_t value, size_t bytes) {
  if (bytes == 4) return (int)weir_cu.set_32((CUdeviceptr)dst, value, 1, stream);
  if (bytes == 2) return (int)weir_cu.set_16((CUdeviceptr)dst, (unsigned short)value, 1, stream);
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

static cudaError_t attach_to_graph(void *stream, void (*release)(void *), void *argument) {
  enum cudaStreamCaptureStatus state;
  cudaGraph_t graph = NULL;
  cudaUserObject_t object;
#if CUDA_VERSION >= 13000
  cudaError_t error = cudaStreamGetCaptureInfo(stream, &state, NULL, &graph, NULL, NULL, NULL);
#else
  cudaError_t error = cudaStreamGetCaptureInfo(stream, &state, NULL, &graph, NULL, NULL);
#endif
  if (!error)
    error = cudaUserObjectCreate(&object, argument, release, 1, cudaUserObjectNoDestructorSync);
  return error ? error : cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
}

static weir_status capture_attach(int device, void *stream, void (*release)(void *),
                                  void *argument) {
  RETURN_RELAXED(attach_to_graph(stream, release, argument));
}

static weir_status graph_launch(int device, void *stream, void *graph) {
  RETURN_RELAXED(cudaGraphLaunch(graph, stream));
}

const weir_driver_table weir_driver = {
    .count = weir_cuda_count,
    .check = weir_cuda_check,
    .current = current,
    .start = weir_cuda_start,
    .enter = weir_cuda_enter,
    .leave = weir_cuda_leave,
    .synchronize = synchronize,
    .can_reach = weir_cuda_can_reach,
    .connect = weir_cuda_connect,
    .is_active = weir_cuda_is_active,
    .drain = weir_cuda_drain,
    .locate = weir_cuda_locate,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_check = weir_cuda_stream_check,
    .stream_capturing = stream_capturing,
    .stream_identify = stream_identify,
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
    .start_pinned = weir_cuda_start_pinned,
    .allocate = weir_cuda_allocate,
    .free = weir_cuda_free,
    .pooled = weir_cuda_pooled,
    .trim = weir_cuda_trim,
    .pin = weir_cuda_pin,
    .unpin = weir_cuda_unpin,
    .copy = weir_cuda_transfer,
    .put = put,
    .load = load,
    .launch = launch,
    .capture_begin = capture_begin,
    .capture_end = capture_end,
    .capture_attach = capture_attach,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
};
