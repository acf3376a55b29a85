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
 * for that memory's work if it must, and then fails. The defaults are the RAM of the machine or its
 * container for the CPU place, half of that for pinned memory, and all of a GPU's memory. */
WEIR_API WEIR_MUST_CHECK weir_status weir_memory_set_limit(weir_place place, size_t bytes);

/* Sets the most memory of a GPU that unfinished copies may use as scratch, on their way between the
 * link and a tensor. The default is 256 MiB. With less, or 0, copies give the same results, but are
 * slower beside other work on the GPU, and slow that work down. */
WEIR_API WEIR_MUST_CHECK weir_status weir_memory_set_scratch_limit(weir_place place, size_t bytes);

/* Gives cached memory back to the system, after waiting for the work still pending on it, and
 * starts the peak anew. Trimming pinned memory (idle staging slots too) or a GPU (idle cuBLAS
 * workspaces too) may wait for everything on the device. */
WEIR_API WEIR_MUST_CHECK weir_status weir_memory_trim(weir_place place);

/* How weir keeps order with outside code that can touch a tensor's memory. Unless the sharing is
 * exclusive, each call has finished with host memory, pinned or not, when it returns. */
typedef enum weir_sharing {
  /* weir's work on device or pinned memory waits for all that is queued on the GPU, and all later
   * work waits for weir's. This invalidates any capture that is open on the GPU. */
  WEIR_SHARE_FENCED,
  /* Outside GPU work on this device or pinned memory uses one stream: weir orders with that one. */
  WEIR_SHARE_STREAM,
  /* Only this tensor and its views touch the memory, so it is as asynchronous as weir's own. */
  WEIR_SHARE_EXCLUSIVE,
  /* Each call acts as one more op on the stream that `current_stream` names at that call. It also
   * waits for the stream of the call before. If the stream is capturing, a copy or op on nothing
   * but that library's wrapped device memory is captured, and other calls on the memory are
   * refused. */
  WEIR_SHARE_CURRENT_STREAM,
} weir_sharing;

/* Zero is the default for every field but `size`. A NULL pointer to options means all defaults. */
typedef struct weir_share_options {
  size_t size; /* sizeof(weir_share_options) */
  weir_sharing sharing;
  bool read_only;
  /* WEIR_SHARE_STREAM: the home stream, whose cudaStream_t must outlive the tensor, its views,
   * exports and graphs.
   * WEIR_SHARE_EXCLUSIVE: optionally, the stream whose queued work still produces the data. */
  weir_stream *stream;
  /* Wrapping only. Called with `owner` exactly once, after the last work on the memory, on a thread
   * of yours: at the last release if the memory is idle, else in a later weir call. */
  void (*deleter)(void *owner);
  void *owner;
  /* WEIR_SHARE_CURRENT_STREAM: gives the cudaStream_t that a library has current on a GPU for this
   * thread. It is called with `library` in every call on the memory, and must not call weir. A
   * stream that it names must stay valid until the next such call has returned. */
  weir_status (*current_stream)(void *library, int device, void **cuda_stream);
  void *library;
  /* Wrapping device memory, fenced or on the current stream: the owner reuses freed memory only in
   * later GPU work, which waits for weir's. The deleter then runs at the last release, busy or not.
   */
  bool owner_waits;
} weir_share_options;

#endif
