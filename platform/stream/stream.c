/* Makes and releases streams, and makes them wait for each other. */
#include "stream.h"

#include <stdlib.h>

enum { PER_THREAD_HANDLE = 2 }; /* cudaStreamPerThread */

weir_status weir_stream_make(weir_stream_kind kind, weir_place place, weir_priority priority,
                             void *handle, weir_stream **out) {
  weir_stream *stream = malloc(sizeof *stream);
  if (!stream) return WEIR_OUT_OF_MEMORY("a stream");
  *stream = (weir_stream){1, kind, place, .handle = handle, .launching = PTHREAD_MUTEX_INITIALIZER};
  weir_status status =
      weir_timeline_open(weir_is_gpu(place) ? place.device : WEIR_HOST, &stream->timeline);
  if (status == WEIR_OK && kind == WEIR_STREAM_CPU)
    status = weir_queue_create(stream->timeline, &stream->queue);
  if (status == WEIR_OK && kind == WEIR_STREAM_OWNED)
    status = weir_driver.stream_create(place.device, priority, &stream->handle);
  if (status == WEIR_OK) {
    *out = stream;
  } else {
    if (stream->timeline) weir_timeline_close(stream->timeline);
    free(stream);
  }
  return status;
}

weir_status weir_stream_create(weir_place place, weir_priority priority, weir_stream **out) {
  WEIR_NOT_NULL(out);
  WEIR_REQUIRE((unsigned)priority <= WEIR_PRIORITY_HIGH, "%d is no priority", (int)priority);
  WEIR_TRY(weir_place_start(place));
  if (weir_is_gpu(place)) return weir_stream_make(WEIR_STREAM_OWNED, place, priority, NULL, out);
  return weir_stream_make(WEIR_STREAM_CPU, weir_cpu(), priority, NULL, out);
}

weir_status weir_stream_borrow(weir_place place, void *cuda_stream, weir_stream **out) {
  WEIR_NOT_NULL(out);
  WEIR_REQUIRE(weir_is_gpu(place), "only a CUDA place can borrow a stream, not %s",
               weir_place_name(place).text);
  WEIR_REQUIRE((uintptr_t)cuda_stream != PER_THREAD_HANDLE,
               "cudaStreamPerThread can't be borrowed: it names another stream on each thread");
  WEIR_REQUIRE((uintptr_t)cuda_stream < PER_THREAD_HANDLE || (intptr_t)cuda_stream > 0xff,
               "%p is no cudaStream_t", cuda_stream);
  WEIR_TRY(weir_place_start(place));
  WEIR_TRY(weir_driver.stream_check(place.device, cuda_stream));
  return weir_stream_make(WEIR_STREAM_BORROWED, place, WEIR_PRIORITY_NORMAL, cuda_stream, out);
}

weir_status weir_stream_helper(weir_stream *stream, int device, weir_stream **out) {
  if (!stream->helpers[device]) {
    weir_stream *fresh, *none = NULL;
    WEIR_TRY(weir_stream_create(weir_cuda(device), WEIR_PRIORITY_HIGH, &fresh));
    if (!atomic_compare_exchange_strong(&stream->helpers[device], &none, fresh))
      weir_stream_release(fresh);
  }
  *out = stream->helpers[device];
  return WEIR_OK;
}

weir_status weir_stream_lead(weir_stream *stream, weir_stream *helper) {
  unsigned orders = stream->orders;
  bool is_private = stream->kind == WEIR_STREAM_OWNED && !stream->lent;
  if (is_private && orders == stream->orders_followed) return WEIR_OK;
  weir_mark end;
  WEIR_TRY(weir_stream_mark(stream, &end));
  WEIR_TRY(weir_stream_wait_mark(helper, end));
  stream->orders_followed = orders;
  return WEIR_OK;
}

weir_stream *weir_stream_retain(weir_stream *stream) {
  if (stream) stream->references++;
  return stream;
}

void weir_stream_release(weir_stream *stream) {
  if (!stream || --stream->references > 0) return;
  for (int i = 0; i < WEIR_MAX_DEVICES; i++) weir_stream_release(stream->helpers[i]);
  if (stream->kind == WEIR_STREAM_OWNED && weir_driver_usable())
    weir_driver.stream_destroy(stream->place.device, stream->handle);
  if (stream->kind == WEIR_STREAM_CPU) weir_queue_close(stream->queue);
  weir_timeline_close(stream->timeline);
  free(stream);
}

weir_place weir_stream_place(const weir_stream *stream) {
  return stream ? stream->place : weir_cpu();
}

void *weir_stream_handle(const weir_stream *stream) {
  if (!stream) return NULL;
  if (!stream->lent && stream != weir_kernel_stream) ((weir_stream *)stream)->lent = true;
  return stream->handle;
}

weir_launch_target weir_stream_target(const weir_stream *stream) {
  int device = stream->place.device;
  return (weir_launch_target){device, stream->handle,
                              weir_device_get(device)->info.multiprocessors};
}

weir_status weir_stream_begin_launch(weir_stream *stream) {
  if (pthread_mutex_trylock(&stream->launching) == 0) return WEIR_OK;
  WEIR_TRY(weir_may_wait_for("a context that is running a kernel"));
  pthread_mutex_lock(&stream->launching);
  return WEIR_OK;
}

void weir_stream_end_launch(weir_stream *stream) {
  stream->orders++;
  pthread_mutex_unlock(&stream->launching);
}

weir_status weir_stream_check(const weir_stream *stream) {
  if (stream->timeline->generation != weir_generation)
    return WEIR_FAIL(WEIR_ERROR_STATE,
                     "this %s context or stream was made before the fork, and "
                     "works in the parent process only",
                     weir_place_name(stream->place).text);
  if (stream->kind == WEIR_STREAM_CPU) return WEIR_OK;
  int device = stream->place.device;
  if (stream->kind == WEIR_STREAM_FENCE) {
    if (weir_device_get(device)->captures == 0) return WEIR_OK;
    return WEIR_FAIL(WEIR_ERROR_STATE,
                     "cuda:%d can't be fenced or synchronized during a graph capture; shared "
                     "memory can be used meanwhile if it has a home stream",
                     device);
  }
  if (stream->capturing)
    return WEIR_FAIL(WEIR_ERROR_STATE, "this call can't be captured: the stream is capturing a "
                                       "graph, which takes pinned and device copies and ops only");
  if (stream->kind == WEIR_STREAM_OWNED && !stream->lent) return WEIR_OK;
  bool capturing;
  WEIR_TRY(weir_driver.stream_capturing(device, stream->handle, &capturing));
  if (!capturing) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_STATE, "the stream is in a capture begun outside weir, which can't "
                                     "keep weir's buffers alive; capture with weir_graph_begin");
}

weir_status weir_stream_mark(weir_stream *stream, weir_mark *out) {
  if (weir_is_cuda_stream(stream))
    return weir_timeline_record(stream->timeline, stream->handle, out);
  *out = weir_timeline_end(stream->timeline);
  return WEIR_OK;
}

weir_status weir_stream_seal(weir_stream *stream, weir_status queued, weir_mark *out) {
  weir_status status = weir_stream_mark(stream, out);
  if (status == WEIR_OK) return queued;
  *out = (weir_mark){0};
  weir_ignore(weir_driver.stream_synchronize(stream->place.device, stream->handle));
  return weir_first_error(queued, status);
}

/* A CPU stream waits for a mark by running this task. */
typedef struct waiter {
  weir_task task;
  weir_mark mark;
  weir_timeline *timeline;
} waiter;

static void run_waiter(weir_task *task) {
  waiter *self = (waiter *)task;
  weir_timeline_note(self->timeline, weir_mark_wait(self->mark));
  free(self);
}

weir_status weir_stream_wait_mark(weir_stream *stream, weir_mark mark) {
  if (mark.timeline == stream->timeline || weir_mark_progress(mark) == WEIR_DONE) return WEIR_OK;
  if (stream->kind == WEIR_STREAM_FENCE) {
    weir_lock();
    weir_device_get(stream->place.device)->fenced_until = mark;
    weir_unlock();
  }
  if (weir_is_cuda_stream(stream))
    return mark.timeline->device == WEIR_HOST
               ? weir_mark_wait(mark)
               : weir_mark_wait_on_gpu(mark, stream->place.device, stream->handle);
  WEIR_TRY(weir_queue_prepare(stream->queue));
  waiter *task = malloc(sizeof *task);
  if (!task) return WEIR_OUT_OF_MEMORY("a wait");
  *task = (waiter){{.run = run_waiter}, mark, stream->timeline};
  weir_queue_submit(stream->queue, &task->task);
  return WEIR_OK;
}

weir_status weir_stream_query(weir_stream *stream, bool *done) {
  WEIR_NOT_NULL(stream);
  WEIR_NOT_NULL(done);
  WEIR_TRY(weir_stream_check(stream));
  if (stream->kind == WEIR_STREAM_CPU)
    return weir_mark_query(weir_timeline_end(stream->timeline), done);
  return weir_driver.stream_query(stream->place.device, stream->handle, done);
}

weir_status weir_stream_finish(weir_stream *stream) {
  WEIR_NOT_NULL(stream);
  WEIR_TRY(weir_stream_check(stream));
  if (stream == weir_kernel_stream) return weir_may_wait_for("its own stream");
  weir_mark end = weir_timeline_end(stream->timeline);
  WEIR_TRY(stream->kind == WEIR_STREAM_CPU
               ? weir_mark_wait(end)
               : weir_driver.stream_synchronize(stream->place.device, stream->handle));
  weir_mark_complete(end);
  return WEIR_OK;
}

weir_status weir_stream_wait_stream(weir_stream *stream, weir_stream *other) {
  WEIR_NOT_NULL(stream);
  WEIR_NOT_NULL(other);
  WEIR_TRY(weir_stream_check(stream));
  WEIR_TRY(weir_stream_check(other));
  weir_mark mark;
  WEIR_TRY(weir_stream_mark(other, &mark));
  weir_status status = weir_stream_wait_mark(stream, mark);
  stream->orders++;
  return status;
}
