#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu.h"
#include "spin.h"

struct gpu_hold {
  volatile spin_flags flags;
};

/* A ring, since a released kernel may not have read its flag yet. */
enum { HOLDS = 4096, PROBE_MS = 1000 };
static gpu_hold *holds;
static atomic_uint next_hold;
static bool concurrent;

static void require(cudaError_t error, const char *what) {
  if (error == cudaSuccess) return;
  (void)fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorString(error));
  abort();
}

#define RAW(call) require(call, #call)

#define RAW_ON(device, call)                                                                       \
  do {                                                                                             \
    int previous = gpu_current_device();                                                           \
    gpu_set_current_device(device);                                                                \
    RAW(call);                                                                                     \
    gpu_set_current_device(previous);                                                              \
  } while (0)

static gpu_hold *start_hold(int device, void *stream, int milliseconds) {
  gpu_hold *hold = &holds[atomic_fetch_add(&next_hold, 1) % HOLDS];
  hold->flags.released = hold->flags.ended = 0;
  RAW_ON(device, spin_launch(stream, &hold->flags, milliseconds * 1000000ULL));
  return hold;
}

/* Loads the kernel, and sees whether one stream can pass another that is held. */
static void probe(void) {
  holds = gpu_malloc_pinned(HOLDS * sizeof *holds);
  void *held = gpu_stream_create(0), *passing = gpu_stream_create(0);
  gpu_hold *hold = start_hold(0, held, PROBE_MS);
  gpu_delay(0, passing, 0);
  gpu_stream_synchronize(0, passing);
  concurrent = gpu_is_held(hold);
  gpu_release(hold);
  gpu_stream_synchronize(0, held);
  gpu_stream_destroy(0, held);
  gpu_stream_destroy(0, passing);
  if (!concurrent) (void)fputs("kernels run one at a time here: overlap isn't checked\n", stderr);
}

bool gpu_is_simulated(void) { return false; }

bool gpu_can_hold(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, probe);
  return concurrent;
}

gpu_hold *gpu_hold_stream(int device, void *stream, int milliseconds) {
  return start_hold(device, stream, gpu_can_hold() ? milliseconds : 0);
}

bool gpu_is_held(const gpu_hold *hold) { return !hold->flags.ended; }
void gpu_release(gpu_hold *hold) { hold->flags.released = 1; }

void gpu_delay(int device, void *stream, int microseconds) {
  RAW_ON(device, spin_launch(stream, NULL, microseconds * 1000ULL));
}

void *gpu_stream_create(int device) {
  cudaStream_t stream = NULL;
  RAW_ON(device, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void gpu_stream_destroy(int device, void *stream) { RAW_ON(device, cudaStreamDestroy(stream)); }

void gpu_stream_synchronize(int device, void *stream) {
  RAW_ON(device, cudaStreamSynchronize(stream));
}

void *gpu_malloc(int device, size_t bytes) {
  void *data = NULL;
  RAW_ON(device, cudaMalloc(&data, bytes));
  return data;
}

void gpu_free(int device, void *data) { RAW_ON(device, cudaFree(data)); }

void *gpu_malloc_pinned(size_t bytes) {
  void *data = NULL;
  RAW(cudaHostAlloc(&data, bytes, cudaHostAllocPortable));
  return data;
}

void gpu_register(void *data, size_t bytes) {
  RAW(cudaHostRegister(data, bytes, cudaHostRegisterPortable));
}

void gpu_free_pinned(void *data) { RAW(cudaFreeHost(data)); }

size_t gpu_free_bytes(int device) {
  size_t available = 0, total = 0;
  RAW_ON(device, cudaMemGetInfo(&available, &total));
  return available;
}

void gpu_copy(int device, void *stream, void *dst, const void *src, size_t bytes) {
  RAW_ON(device, cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, stream));
}

void gpu_capture_begin(int device, void *stream) {
  RAW_ON(device, cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

bool gpu_capture_end(int device, void *stream) {
  (void)device;
  cudaGraph_t graph = NULL;
  bool valid = cudaStreamEndCapture(stream, &graph) == cudaSuccess;
  if (valid) RAW(cudaGraphDestroy(graph));
  (void)cudaGetLastError();
  return valid;
}

int gpu_current_device(void) {
  int device = 0;
  RAW(cudaGetDevice(&device));
  return device;
}

void gpu_set_current_device(int device) { RAW(cudaSetDevice(device)); }
