/* Streams, as the rest of the library sees them. */
#ifndef WEIR_STREAM_STREAM_H
#define WEIR_STREAM_STREAM_H

#include <weir/context.h>

#include "cuda/device.h"
#include "queue.h"

typedef enum weir_stream_kind {
  WEIR_STREAM_CPU,      /* It runs tasks from `queue` on a thread of its own. */
  WEIR_STREAM_OWNED,    /* `handle` is a CUDA stream that weir made. */
  WEIR_STREAM_BORROWED, /* `handle` is a CUDA stream of outside code. */
  WEIR_STREAM_FENCE,    /* `handle` is WEIR_WHOLE_DEVICE, which stands for every stream of a GPU. */
} weir_stream_kind;

struct weir_stream {
  atomic_int references;
  weir_stream_kind kind;
  weir_place place;
  weir_timeline *timeline;
  weir_queue *queue;
  void *handle;
  atomic_bool lent;      /* Outside code has the handle, so it may queue work or begin a capture. */
  atomic_bool capturing; /* weir_graph_begin has begun a capture on it. */
  _Atomic(weir_stream *) helpers[WEIR_MAX_DEVICES];
  atomic_uint orders; /* This counts the ops, replays and waits that the program has queued. */
  atomic_uint orders_followed; /* The helper has been made to wait for this many of them. */
  pthread_mutex_t launching;   /* This is held while an op's kernel runs. */
};

struct weir_context {
  atomic_int references;
  weir_stream *stream;
};

static inline bool weir_is_cuda_stream(const weir_stream *stream) {
  return stream && stream->kind != WEIR_STREAM_CPU;
}

/* Makes a stream on a started device. Only a borrowed stream or a fence takes a `handle`. */
weir_status weir_stream_make(weir_stream_kind kind, weir_place place, weir_priority priority,
                             void *handle, weir_stream **out);

/* Lends the one context that stands for a CUDA stream of outside code, and tells whether that
 * stream is capturing. The context lives as long as the process, and is used only while its stream
 * does. */
weir_status weir_context_foreign(int device, void *handle, weir_context **out, bool *is_capturing);

/* Tells whether this thread has made a context current on a GPU. */
bool weir_context_is_chosen(int device);

/* Lends a stream on `device` that does work for this stream, and lives as long as it does. It has a
 * high priority, since this stream waits for it. */
weir_status weir_stream_helper(weir_stream *stream, int device, weir_stream **out);

/* Makes the stream's helper wait for what only the order of the stream protects: kernels, replays,
 * the waits that the program asked for, and outside code's own work. It may pass weir's copies. */
weir_status weir_stream_lead(weir_stream *stream, weir_stream *helper);

/* Fails unless work can be queued and waited for, which it can't after a fork or in a capture. */
weir_status weir_stream_check(const weir_stream *stream);

/* Marks the end of what is now queued. */
weir_status weir_stream_mark(weir_stream *stream, weir_mark *out);

/* Marks the end of CUDA work that was just queued with the result `queued`, and returns the first
 * error. Memory must outlive that work, so if no mark can be made, this waits for the stream and
 * gives the zero mark. */
weir_status weir_stream_seal(weir_stream *stream, weir_status queued, weir_mark *out);

/* Makes later work on the stream wait for a mark. */
weir_status weir_stream_wait_mark(weir_stream *stream, weir_mark mark);

/* These keep launches on one stream apart. A kernel that would have to wait its turn gets an error.
 */
weir_status weir_stream_begin_launch(weir_stream *stream);
void weir_stream_end_launch(weir_stream *stream);

weir_launch_target weir_stream_target(const weir_stream *stream);

/* These are the waits behind the public synchronize calls, which the memory layer completes. */
weir_status weir_stream_finish(weir_stream *stream);
weir_status weir_event_finish(weir_event *event);

#endif
