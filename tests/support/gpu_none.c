/* For a build without CUDA, where every test that would get here has skipped. */
#include <stdlib.h>

#include "gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
bool gpu_is_simulated(void) { return false; }
bool gpu_can_hold(void) { return false; }
gpu_hold *gpu_hold_stream(int device, void *stream, int milliseconds) { abort(); }
bool gpu_is_held(const gpu_hold *hold) { abort(); }
void gpu_release(gpu_hold *hold) { abort(); }
void gpu_delay(int device, void *stream, int microseconds) { abort(); }
void *gpu_stream_create(int device) { abort(); }
void gpu_stream_destroy(int device, void *stream) { abort(); }
void gpu_stream_synchronize(int device, void *stream) { abort(); }
void *gpu_malloc(int device, size_t bytes) { abort(); }
void gpu_free(int device, void *data) { abort(); }
void *gpu_malloc_pinned(size_t bytes) { abort(); }
void gpu_register(void *data, size_t bytes) { abort(); }
void gpu_free_pinned(void *data) { abort(); }
size_t gpu_free_bytes(int device) { abort(); }
void gpu_copy(int device, void *stream, void *dst, const void *src, size_t bytes) { abort(); }
void gpu_capture_begin(int device, void *stream) { abort(); }
bool gpu_capture_end(int device, void *stream) { abort(); }
int gpu_current_device(void) { abort(); }
void gpu_set_current_device(int device) { abort(); }
