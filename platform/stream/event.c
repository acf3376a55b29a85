/* The public events. Each holds a mark, and one with flags on a GPU also has its own CUDA event. */
#include <stdlib.h>

#include "stream.h"

enum { ALL_FLAGS = WEIR_EVENT_TIMING | WEIR_EVENT_BLOCKING | WEIR_EVENT_INTERPROCESS };

struct weir_event {
  atomic_int references;
  weir_place place;
  unsigned flags, generation;
  void *handle;
  pthread_mutex_t lock; /* This guards the fields below. */
  weir_mark mark;
  uint64_t records;
  int64_t time; /* When a CPU stream reached the last record. */
};

static weir_status make(weir_place place, unsigned flags, const weir_event_handle *imported,
                        weir_event **out) {
  WEIR_NOT_NULL(out);
  WEIR_REQUIRE((flags & ~(unsigned)ALL_FLAGS) == 0, "unknown event flags 0x%x", flags);
  if (flags & WEIR_EVENT_INTERPROCESS) {
    WEIR_REQUIRE(weir_is_gpu(place), "an interprocess event needs a CUDA place, not %s",
                 weir_place_name(place).text);
    WEIR_REQUIRE(!(flags & WEIR_EVENT_TIMING), "an interprocess event can't have timing");
  }
  WEIR_TRY(weir_place_start(place));
  weir_event *event = calloc(1, sizeof *event);
  if (!event) return WEIR_OUT_OF_MEMORY("an event");
  weir_status status = WEIR_OK;
  if (imported)
    status = weir_driver.event_import(place.device, imported, &event->handle);
  else if (weir_is_gpu(place) && flags)
    status = weir_driver.event_create(place.device, flags, &event->handle);
  if (status != WEIR_OK) {
    free(event);
    return status;
  }
  event->references = 1;
  event->place = weir_is_gpu(place) ? place : weir_cpu();
  event->flags = flags;
  event->generation = weir_generation;
  pthread_mutex_init(&event->lock, NULL);
  *out = event;
  return WEIR_OK;
}

weir_status weir_event_create(weir_place place, unsigned flags, weir_event **out) {
  return make(place, flags, NULL, out);
}

weir_status weir_event_import(weir_place place, const weir_event_handle *handle, weir_event **out) {
  WEIR_NOT_NULL(handle);
  return make(place, WEIR_EVENT_INTERPROCESS, handle, out);
}

weir_event *weir_event_retain(weir_event *event) {
  if (event) event->references++;
  return event;
}

void weir_event_release(weir_event *event) {
  if (!event || --event->references > 0) return;
  if (event->handle && weir_driver_usable())
    weir_driver.event_destroy(event->place.device, event->handle);
  free(event);
}

static weir_status check(const weir_event *event) {
  WEIR_NOT_NULL(event);
  if (event->generation == weir_generation) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_STATE,
                   "this event was made before the fork, and works in the parent process only");
}

static weir_mark last_mark(weir_event *event) {
  pthread_mutex_lock(&event->lock);
  weir_mark mark = event->mark;
  pthread_mutex_unlock(&event->lock);
  return mark;
}

/* A CPU stream notes the time of an event by running this task. */
typedef struct stamp {
  weir_task task;
  weir_event *event;
  uint64_t record;
} stamp;

static void run_stamp(weir_task *task) {
  stamp *self = (stamp *)task;
  pthread_mutex_lock(&self->event->lock);
  if (self->record == self->event->records) self->event->time = weir_now();
  pthread_mutex_unlock(&self->event->lock);
  weir_event_release(self->event);
  free(self);
}

static weir_status record_locked(weir_event *event, weir_stream *stream, bool stamped) {
  weir_mark mark;
  if (stamped) {
    stamp *task = malloc(sizeof *task);
    if (!task) return WEIR_OUT_OF_MEMORY("an event record");
    *task = (stamp){{.run = run_stamp}, weir_event_retain(event), event->records + 1};
    mark = weir_queue_submit(stream->queue, &task->task);
  } else {
    WEIR_TRY(weir_stream_mark(stream, &mark));
    if (event->handle)
      WEIR_TRY(weir_driver.event_record(event->place.device, event->handle, stream->handle));
  }
  event->mark = mark;
  event->records++;
  return WEIR_OK;
}

weir_status weir_event_record(weir_event *event, weir_stream *stream) {
  WEIR_TRY(check(event));
  WEIR_NOT_NULL(stream);
  WEIR_REQUIRE(weir_place_equal(event->place, stream->place),
               "an event of %s can't be recorded on a stream of %s",
               weir_place_name(event->place).text, weir_place_name(stream->place).text);
  WEIR_TRY(weir_stream_check(stream));
  bool stamped = stream->kind == WEIR_STREAM_CPU && (event->flags & WEIR_EVENT_TIMING);
  if (stamped) WEIR_TRY(weir_queue_prepare(stream->queue));
  pthread_mutex_lock(&event->lock);
  weir_status status = record_locked(event, stream, stamped);
  pthread_mutex_unlock(&event->lock);
  return status;
}

weir_status weir_event_query(weir_event *event, bool *done) {
  WEIR_TRY(check(event));
  WEIR_NOT_NULL(done);
  if (event->handle) return weir_driver.event_query(event->place.device, event->handle, done);
  return weir_mark_query(last_mark(event), done);
}

weir_status weir_event_finish(weir_event *event) {
  WEIR_TRY(check(event));
  if (event->handle) return weir_driver.event_synchronize(event->place.device, event->handle);
  return weir_mark_wait(last_mark(event));
}

static weir_status read_time(weir_event *event, const char *name, int64_t *time) {
  WEIR_REQUIRE(event->flags & WEIR_EVENT_TIMING, "the %s event was made without timing", name);
  bool done;
  WEIR_TRY(weir_event_query(event, &done));
  pthread_mutex_lock(&event->lock);
  bool recorded = event->records > 0;
  *time = event->time;
  pthread_mutex_unlock(&event->lock);
  if (recorded && done) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_STATE, "the %s event %s", name,
                   recorded ? "is not done yet: synchronize it first" : "was never recorded");
}

weir_status weir_event_elapsed(weir_event *start, weir_event *end, double *milliseconds) {
  WEIR_NOT_NULL(start);
  WEIR_NOT_NULL(end);
  WEIR_NOT_NULL(milliseconds);
  WEIR_REQUIRE(weir_place_equal(start->place, end->place),
               "events of %s and %s have no common clock", weir_place_name(start->place).text,
               weir_place_name(end->place).text);
  int64_t from, to;
  WEIR_TRY(read_time(start, "start", &from));
  WEIR_TRY(read_time(end, "end", &to));
  if (start->handle)
    return weir_driver.event_elapsed(start->place.device, start->handle, end->handle, milliseconds);
  *milliseconds = (double)(to - from) / 1e6;
  return WEIR_OK;
}

static weir_status wait_on(weir_stream *stream, weir_event *event) {
  if (!(event->flags & WEIR_EVENT_INTERPROCESS))
    return weir_stream_wait_mark(stream, last_mark(event));
  /* Another process may have made the last record, which no mark of ours knows. */
  if (stream->kind == WEIR_STREAM_CPU) return weir_event_finish(event);
  return weir_driver.stream_wait(stream->place.device, stream->handle, event->handle);
}

weir_status weir_stream_wait_event(weir_stream *stream, weir_event *event) {
  WEIR_NOT_NULL(stream);
  WEIR_TRY(check(event));
  WEIR_TRY(weir_stream_check(stream));
  weir_status status = wait_on(stream, event);
  stream->orders++;
  return status;
}

weir_status weir_event_export(weir_event *event, weir_event_handle *out) {
  WEIR_TRY(check(event));
  WEIR_NOT_NULL(out);
  WEIR_REQUIRE(event->flags & WEIR_EVENT_INTERPROCESS,
               "only an interprocess event has a handle to export");
  return weir_driver.event_export(event->place.device, event->handle, out);
}
