/* Streams, as the rest of the library sees them. */
#ifndef WEIR_PLATFORM_STREAM_H
#define WEIR_PLATFORM_STREAM_H

#include "cuda/device.h"
#include "queue.h"

struct weir_stream {
  atomic_int references;
  weir_place place;
  weir_timeline *timeline;
  weir_queue *queue; /* a CPU stream's */
  void *handle;      /* a CUDA stream's */
  bool owns_handle;
  atomic_bool lent; /* outside code has the handle, and so could begin a capture on it */
  _Atomic(weir_stream *) partners[WEIR_MAX_DEVICES]; /* see weir_stream_partner */
  pthread_mutex_t launching;                         /* held while a kernel runs */
  _Atomic(struct weir_capture *) capture; /* set between weir_graph_begin and weir_graph_end */
};

struct weir_context {
  atomic_int references;
  weir_stream *stream;
};

/* weir_stream_create and weir_stream_borrow, without checking or starting the device. */
weir_status weir_stream_make(weir_place place, weir_priority priority, weir_stream **out);
weir_status weir_stream_adopt(weir_place place, void *handle, weir_stream **out);

/* Lends a stream on another GPU that works for this one, and lives as long. */
weir_status weir_stream_partner(weir_stream *stream, int device, weir_stream **out);

/* Fails unless work can be queued and waited for: not after a fork, nor during a capture. */
weir_status weir_stream_check(const weir_stream *stream);

/* Marks the end of what is now queued. */
weir_status weir_stream_mark(weir_stream *stream, weir_mark *out);

/* The same for CUDA work that memory must outlive: if no mark can be made, waits for the stream
 * instead and gives the zero mark with the error. */
weir_status weir_stream_seal(weir_stream *stream, weir_mark *out);

/* Makes later work wait for a mark. */
weir_status weir_stream_wait_mark(weir_stream *stream, weir_mark mark);

/* Keep launches on one stream apart. A kernel that would have to wait its turn gets an error. */
weir_status weir_stream_begin_launch(weir_stream *stream);
void weir_stream_end_launch(weir_stream *stream);

weir_launch_target weir_stream_target(const weir_stream *stream);

/* Lets the memory layer run deleters after a public wait. Returns `status`, its message intact. */
weir_status weir_after_wait(weir_status status);
extern _Atomic(void (*)(void)) weir_after_wait_hook;

#endif
