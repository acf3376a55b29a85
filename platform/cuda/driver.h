/* The one table through which the library reaches CUDA. The link picks what fills it: the CUDA
 * runtime, a build without CUDA (`count` alone, which fails), or the tests' simulated GPU.
 *
 * Every entry is thread-safe, leaves the caller's current device as it was, and leaves other
 * threads' captures valid, except for work on WEIR_WHOLE_DEVICE and `synchronize`. Failures set the
 * thread's message: WEIR_ERROR_DEVICE_LOST if sticky, WEIR_ERROR_NO_MEMORY, or WEIR_ERROR_CUDA.
 * No entry is called before `count` succeeds, and `device` is in range and, except for `check`,
 * `start`, `is_active` and `can_reach`, started. */
#ifndef WEIR_DRIVER_H
#define WEIR_DRIVER_H

#include <weir/event.h>

/* An event that is recorded on this stream comes after all that is queued on the device, and when
 * this stream waits, so does all later work. Either use invalidates any capture on the device. */
#define WEIR_WHOLE_DEVICE ((void *)-1)

typedef struct weir_device_info {
  size_t memory;
  int multiprocessors;
  int host_node;             /* The NUMA node that is nearest to the GPU, or -1. */
  bool has_pool;             /* Its memory comes from a pool. */
  bool reaches_pinned_pages; /* Its kernels can use pages that `pin` locked, at their host address.
                              */
} weir_device_info;

typedef struct weir_launch {
  const void *kernel; /* a __global__ function that takes one struct by value */
  unsigned blocks, threads;
  size_t shared_bytes; /* dynamic shared memory, at most 48 KiB */
  const void *argument;
} weir_launch;

/* `rows` runs of `width` bytes, each side in device memory or in pinned memory, which may have been
 * registered in several pieces. With several rows, both
 * pitches are at least `width` and below 2^31. */
typedef struct weir_dma {
  void *dst;
  const void *src;
  size_t width, rows, dst_pitch, src_pitch;
} weir_dma;

typedef struct weir_driver_table {
  /* Fails with WEIR_ERROR_NO_DEVICE and the reason if there is no GPU or no fit driver. */
  weir_status (*count)(int *count);
  /* Fails in the same way if this build can't use a GPU. Starts nothing. */
  weir_status (*check)(int device);
  /* The device that the caller's own CUDA calls would use. Starts nothing. */
  int (*current)(void);
  /* Readies a device and weir's memory pool on it. Called until it succeeds once. */
  weir_status (*start)(int device, weir_device_info *info);
  /* Makes the device current for a user's launcher, and undoes that. */
  weir_status (*enter)(int device, void **previous);
  void (*leave)(int device, void *previous);
  weir_status (*synchronize)(int device);
  /* `connect` lets work on `device` reach the pool of `peer`, if `can_reach` said that it can. */
  weir_status (*can_reach)(int device, int peer, bool *reachable);
  weir_status (*connect)(int device, int peer);
  /* Tells whether any code in the process uses the device, which need not be started. */
  bool (*is_active)(int device);
  /* Waits for all that is queued on the device. Unlike `synchronize`, this leaves captures valid,
   * but it holds up every thread's launches meanwhile. */
  weir_status (*drain)(int device);
  /* Gives the place of a range: the CPU, unless all of it is pinned or all of it is on one GPU.
   * Fails for the memory of a CUDA context that the fence doesn't reach. */
  weir_status (*locate)(int device, const void *data, size_t bytes, weir_place *place);

  weir_status (*stream_create)(int device, weir_priority priority, void **stream);
  void (*stream_destroy)(int device, void *stream);
  /* Fails unless an outside stream belongs to the primary context of `device`, or to a green one.
   * For the default stream, that depends on the calling thread. */
  weir_status (*stream_check)(int device, void *stream);
  weir_status (*stream_capturing)(int device, void *stream, bool *capturing);
  /* Gives a number that no other stream has had. It invalidates a capture on the stream. */
  weir_status (*stream_identify)(int device, void *stream, uint64_t *id);
  weir_status (*stream_query)(int device, void *stream, bool *done);
  weir_status (*stream_synchronize)(int device, void *stream);
  weir_status (*stream_wait)(int device, void *stream, void *event); /* of any device */

  weir_status (*event_create)(int device, unsigned flags, void **event);
  void (*event_destroy)(int device, void *event);
  weir_status (*event_record)(int device, void *event, void *stream);
  weir_status (*event_query)(int device, void *event, bool *done);
  weir_status (*event_synchronize)(int device, void *event);
  weir_status (*event_elapsed)(int device, void *start, void *end, double *milliseconds);
  weir_status (*event_export)(int device, void *event, weir_event_handle *handle);
  weir_status (*event_import)(int device, const weir_event_handle *handle, void **event);

  /* Readies pinned memory on the device's NUMA node, and tells whether it comes from a pool. It is
   * called for one device, which then serves all calls about pinned memory. */
  weir_status (*start_pinned)(int device, bool *has_pool);
  /* These serve device or pinned memory, aligned to 256. New memory is usable at once, and only
   * idle memory is freed. A pool keeps what is freed for `allocate`, and a device's pool gives it
   * up when anyone else runs short. That doesn't happen to what is freed behind an unfinished
   * fence. Without a pool, `free` waits as `drain` does. Pinned memory stays readable in a forked
   * child. */
  weir_status (*allocate)(int device, weir_place_kind kind, size_t bytes, void **data);
  weir_status (*free)(int device, weir_place_kind kind, void *data);
  /* The first tells how many unused bytes a pool holds. The second frees all but `keep` of them. */
  size_t (*pooled)(int device, weir_place_kind kind);
  weir_status (*trim)(int device, weir_place_kind kind, size_t keep);
  /* Page-locks host memory for every device, at the same address. `unpin` waits for the device. */
  weir_status (*pin)(int device, void *data, size_t bytes);
  weir_status (*unpin)(int device, void *data);

  weir_status (*copy)(int device, void *stream, const weir_dma *dma);
  /* Writes the low 1, 2 or 4 bytes of `value` to device memory that is aligned for them. */
  weir_status (*put)(int device, void *stream, void *dst, uint32_t value, size_t bytes);
  /* Loads a kernel now, since its first launch would wait for a busy device. */
  weir_status (*load)(int device, const void *kernel);
  weir_status (*launch)(int device, void *stream, const weir_launch *launch);

  /* Captures in relaxed mode. `capture_end` always ends the capture, and instantiates the graph. */
  weir_status (*capture_begin)(int device, void *stream);
  weir_status (*capture_end)(int device, void *stream, void **graph);
  /* Calls `release`, which must not use CUDA, once the graph that `stream` is capturing is gone. */
  weir_status (*capture_attach)(int device, void *stream, void (*release)(void *), void *argument);
  weir_status (*graph_launch)(int device, void *stream, void *graph);
  void (*graph_destroy)(int device, void *graph); /* queued launches still run */
} weir_driver_table;

extern const weir_driver_table weir_driver;

/* Where a kernel is launched. */
typedef struct weir_launch_target {
  int device;
  void *stream;
  int multiprocessors;
} weir_launch_target;

/* Kernels to load when a device starts. Register a static list from a constructor. */
typedef struct weir_kernel_list {
  const void *const *kernels;
  size_t count;
  struct weir_kernel_list *next;
} weir_kernel_list;

void weir_device_preload(weir_kernel_list *list);

#endif
