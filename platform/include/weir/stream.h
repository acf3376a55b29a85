/* Streams: in-order queues of work on the CPU or on one GPU. All calls are thread-safe.
 * Tensors need none of the waits here; they serve timing, and work queued outside weir. */
#ifndef WEIR_STREAM_H
#define WEIR_STREAM_H

#include <weir/place.h>

typedef struct weir_stream weir_stream;

typedef enum weir_priority { WEIR_PRIORITY_NORMAL, WEIR_PRIORITY_HIGH } weir_priority;

/* Makes a non-blocking CUDA stream, or a CPU stream for either host place. CPU streams ignore the
 * priority. The caller owns one reference. */
WEIR_API WEIR_MUST_CHECK weir_status weir_stream_create(weir_place place, weir_priority priority,
                                                        weir_stream **out);

/* Uses the caller's cudaStream_t, which must belong to the GPU `place` and stay alive while weir
 * calls queue work on it. weir never destroys it. NULL is the legacy default stream.
 * cudaStreamPerThread is refused, since it names another stream on each thread. */
WEIR_API WEIR_MUST_CHECK weir_status weir_stream_borrow(weir_place place, void *cuda_stream,
                                                        weir_stream **out);

/* Adds a reference and returns `stream`. */
WEIR_API weir_stream *weir_stream_retain(weir_stream *stream);

/* Drops a reference without waiting; queued work still runs. NULL is ignored. */
WEIR_API void weir_stream_release(weir_stream *stream);

/* The CPU place or a CUDA place. */
WEIR_API weir_place weir_stream_place(const weir_stream *stream);

/* The cudaStream_t, or NULL for a CPU stream. Work that you queue on it outside an op is ordered
 * by that stream alone. */
WEIR_API void *weir_stream_handle(const weir_stream *stream);

/* Tells whether all queued work is done, without waiting. */
WEIR_API WEIR_MUST_CHECK weir_status weir_stream_query(weir_stream *stream, bool *done);

/* Waits for all queued work. Reports, once, the first write that failed on this stream since the
 * last report. */
WEIR_API WEIR_MUST_CHECK weir_status weir_stream_synchronize(weir_stream *stream);

/* Makes later work on `stream` wait for what is now queued on `other`. The host blocks only when a
 * CUDA stream waits for a busy CPU stream. */
WEIR_API WEIR_MUST_CHECK weir_status weir_stream_wait_stream(weir_stream *stream,
                                                             weir_stream *other);

#endif
