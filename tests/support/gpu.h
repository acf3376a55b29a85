/* The GPU as code outside weir sees it, for tests. gpu_sim.c and gpu_real.c implement it.
 * Streams are raw cudaStream_t handles. A call that fails
 * prints why and aborts. All calls are thread-safe, and leave the current device as it was. */
#ifndef SUPPORT_GPU_H
#define SUPPORT_GPU_H

#include <stdbool.h>
#include <stddef.h>

/* A hold ends by itself after this long, so that a call that wrongly blocks fails its test. */
#define HOLD_LONG_MS 8000
/* For calls that must block. The simulator ends such a hold as soon as the host waits for it. */
#define HOLD_BRIEF_MS 30

typedef struct gpu_hold gpu_hold;

bool gpu_is_simulated(void);

/* False where a tool such as compute-sanitizer runs kernels one at a time. Holds then end at once.
 */
bool gpu_can_hold(void);

/* Queues a kernel that runs until it is released or its time is up. */
gpu_hold *gpu_hold_stream(int device, void *stream, int milliseconds);
bool gpu_is_held(const gpu_hold *hold);
/* Ends the hold without waiting, and frees it. */
void gpu_release(gpu_hold *hold);

/* Queues a kernel that only takes time. */
void gpu_delay(int device, void *stream, int microseconds);

/* Non-blocking streams. */
void *gpu_stream_create(int device);
void gpu_stream_destroy(int device, void *stream);
void gpu_stream_synchronize(int device, void *stream);

/* Freeing waits for the device. */
void *gpu_malloc(int device, size_t bytes);
void gpu_free(int device, void *data);
void *gpu_malloc_pinned(size_t bytes);
void gpu_free_pinned(void *data);
/* Pins whole pages for good. */
void gpu_register(void *data, size_t bytes);
/* The memory that is free on the device, as the driver counts it. */
size_t gpu_free_bytes(int device);

/* Queues a copy between device memory and device or pinned memory. */
void gpu_copy(int device, void *stream, void *dst, const void *src, size_t bytes);

/* An application's own capture. Its end discards the graph, and tells whether it was valid. */
void gpu_capture_begin(int device, void *stream);
bool gpu_capture_end(int device, void *stream);

int gpu_current_device(void);
void gpu_set_current_device(int device);

#endif
