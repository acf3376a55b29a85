/* Events: points in a stream to wait for or to time. All calls are thread-safe. */
#ifndef WEIR_EVENT_H
#define WEIR_EVENT_H

#include <weir/stream.h>

typedef struct weir_event weir_event;

enum {
  WEIR_EVENT_TIMING = 1,       /* usable in weir_event_elapsed */
  WEIR_EVENT_BLOCKING = 2,     /* weir_event_synchronize sleeps instead of spinning */
  WEIR_EVENT_INTERPROCESS = 4, /* CUDA only, and not with WEIR_EVENT_TIMING */
};

/* What another process needs to open an interprocess event: a cudaIpcEventHandle_t. */
typedef struct weir_event_handle {
  char bytes[64];
} weir_event_handle;

/* Makes an event for the streams of `place`. The caller owns one reference. An event that was
 * never recorded counts as complete. */
WEIR_API WEIR_MUST_CHECK weir_status weir_event_create(weir_place place, unsigned flags,
                                                       weir_event **out);

/* Adds a reference and returns `event`. */
WEIR_API weir_event *weir_event_retain(weir_event *event);

/* Drops a reference without waiting. NULL is ignored. */
WEIR_API void weir_event_release(weir_event *event);

/* Moves the event to the end of what is now queued on `stream`, which must be of its place. */
WEIR_API WEIR_MUST_CHECK weir_status weir_event_record(weir_event *event, weir_stream *stream);

/* Tells whether the work before the last record is done, without waiting. */
WEIR_API WEIR_MUST_CHECK weir_status weir_event_query(weir_event *event, bool *done);

/* Waits for the work before the last record. */
WEIR_API WEIR_MUST_CHECK weir_status weir_event_synchronize(weir_event *event);

/* The time between two timing events of one place. Fails unless both are recorded and done. */
WEIR_API WEIR_MUST_CHECK weir_status weir_event_elapsed(weir_event *start, weir_event *end,
                                                        double *milliseconds);

/* Makes later work on `stream` wait for the event's last record, whatever its place. The host
 * blocks only when a CUDA stream waits for an unfinished CPU event, or a CPU stream for an
 * interprocess one. */
WEIR_API WEIR_MUST_CHECK weir_status weir_stream_wait_event(weir_stream *stream, weir_event *event);

/* Gives the handle of an interprocess event, which must outlive the other process's use. */
WEIR_API WEIR_MUST_CHECK weir_status weir_event_export(weir_event *event, weir_event_handle *out);

/* Opens another process's event on the GPU `place`. The caller owns one reference. */
WEIR_API WEIR_MUST_CHECK weir_status weir_event_import(weir_place place,
                                                       const weir_event_handle *handle,
                                                       weir_event **out);

#endif
