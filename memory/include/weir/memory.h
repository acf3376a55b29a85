/* Each place's statistics, limit and cache, and the terms on which memory is shared with outside
 * code. All calls are thread-safe. */
#ifndef WEIR_MEMORY_H
#define WEIR_MEMORY_H

#include <weir/stream.h>

/* Bytes of memory that weir allocated, after rounding. Wrapped memory isn't counted. */
typedef struct weir_memory_stats {
  size_t size;    /* set this to sizeof(weir_memory_stats) before the call */
  size_t in_use;  /* behind live tensors */
  size_t cached;  /* released and kept for reuse, perhaps with work still pending */
  size_t peak;    /* the highest in_use + cached since the last trim */
  size_t limit;   /* the most that in_use + cached may reach */
  size_t staging; /* pinned only: slots for pageable copies, at most 128 MiB, outside the limit */
} weir_memory_stats;

WEIR_API WEIR_MUST_CHECK weir_status weir_memory_get_stats(weir_place place,
                                                           weir_memory_stats *stats);

/* Sets the limit for later allocations. One that would pass it first frees cached memory, waiting
 * for that memory's work if it must, and then fails. The defaults are the machine's RAM for the
 * CPU place, half of it for pinned memory, and all of a GPU's memory. */
WEIR_API WEIR_MUST_CHECK weir_status weir_memory_set_limit(weir_place place, size_t bytes);

/* Sets the most memory of a GPU that unfinished copies may use as scratch, on their way between the
 * link and a tensor. The default is 256 MiB. With less, or 0, copies give the same results, but are
 * slower beside other work on the GPU, and slow that work down. */
WEIR_API WEIR_MUST_CHECK weir_status weir_memory_set_scratch_limit(weir_place place, size_t bytes);

/* Gives cached memory back to the system, after waiting for the work still pending on it. Trimming
 * pinned memory (idle staging slots too) or a GPU (cached cuBLAS handles too) may wait for
 * everything on the device. */
WEIR_API WEIR_MUST_CHECK weir_status weir_memory_trim(weir_place place);

/* How weir keeps order with outside code that can touch a tensor's memory. */
typedef enum weir_sharing {
  /* Host memory: each call has finished with it when it returns. Device memory: weir's work waits
   * for all that is queued on the device, and all later work waits for weir's. */
  WEIR_SHARE_FENCED,
  /* Device memory that outside code touches on one stream only: weir orders with that stream. */
  WEIR_SHARE_STREAM,
  /* Only this tensor and its views touch the memory, so it is as asynchronous as weir's own. */
  WEIR_SHARE_EXCLUSIVE,
} weir_sharing;

/* Zero is the default for every field but `size`. A NULL pointer to options means all defaults. */
typedef struct weir_share_options {
  size_t size; /* sizeof(weir_share_options) */
  weir_sharing sharing;
  bool read_only;
  /* WEIR_SHARE_STREAM: the home stream, whose cudaStream_t must outlive the tensor, its
   * views and graphs, and any capture that is open when an export ends.
   * WEIR_SHARE_EXCLUSIVE: optionally, the stream whose queued work still produces the data. */
  weir_stream *stream;
  /* Wrapping only. Called with `owner` exactly once, after the last work on the memory, on a thread
   * of yours: at the last release if the memory is idle, else in a later weir call. */
  void (*deleter)(void *owner);
  void *owner;
} weir_share_options;

#endif
