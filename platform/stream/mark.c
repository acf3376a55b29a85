/* Making marks, and waiting for them. A GPU timeline keeps one event per unfinished step, in a ring
 * that grows with the stream's backlog. */
#include <stdlib.h>

#include "cuda/driver.h"
#include "timeline.h"

enum { FIRST_CAPACITY = 64 };

typedef struct weir_step_event {
  void *event;
  uint64_t step;
  atomic_int users; /* Counts the ring, and each driver call in progress on the event. */
} weir_step_event;

static void drop(const weir_timeline *timeline, weir_step_event *point) {
  if (--point->users > 0) return;
  weir_driver.event_destroy(timeline->device, point->event);
  free(point);
}

/* Keeps a mark's event from being recorded again. Returns NULL if the mark is known to be done. */
static weir_step_event *take(weir_mark mark) {
  weir_timeline *timeline = mark.timeline;
  weir_step_event *point = NULL;
  pthread_mutex_lock(&timeline->lock);
  if (mark.step > timeline->completed) {
    point = timeline->ring[mark.step % timeline->capacity];
    point->users++;
  }
  pthread_mutex_unlock(&timeline->lock);
  return point;
}

void weir_mark_complete(weir_mark mark) {
  weir_timeline *timeline = mark.timeline;
  for (uint64_t known = timeline->completed; known < mark.step;)
    if (atomic_compare_exchange_weak(&timeline->completed, &known, mark.step)) break;
  if (timeline->device != WEIR_HOST) return;
  pthread_mutex_lock(&timeline->lock); /* Now a waiter has either seen the step, or is asleep. */
  pthread_mutex_unlock(&timeline->lock);
  pthread_cond_broadcast(&timeline->advanced);
}

static weir_status lose(weir_timeline *timeline) {
  pthread_mutex_lock(&timeline->lock);
  weir_failure_keep(&timeline->loss, WEIR_ERROR_DEVICE_LOST);
  timeline->lost = true;
  pthread_mutex_unlock(&timeline->lock);
  return WEIR_ERROR_DEVICE_LOST;
}

static weir_status why_lost(const weir_timeline *timeline) {
  if (timeline->lost) return weir_failure_raise(&timeline->loss);
  return WEIR_FAIL(WEIR_ERROR_STATE, "this work was still pending at the fork, so it never "
                                     "finishes in the child process");
}

weir_status weir_mark_query(weir_mark mark, bool *done) {
  weir_progress progress = weir_mark_progress(mark);
  if (progress == WEIR_LOST) return why_lost(mark.timeline);
  bool finished = progress == WEIR_DONE;
  if (!finished && mark.timeline->device != WEIR_HOST) {
    weir_step_event *point = take(mark);
    finished = !point;
    if (point) {
      weir_status status = weir_driver.event_query(mark.timeline->device, point->event, &finished);
      drop(mark.timeline, point);
      if (status != WEIR_OK) return status == WEIR_ERROR_DEVICE_LOST ? lose(mark.timeline) : status;
      if (finished) weir_mark_complete(mark);
    }
  }
  *done = finished;
  return WEIR_OK;
}

weir_progress weir_mark_poll(weir_mark mark) {
  weir_progress progress = weir_mark_progress(mark);
  if (progress != WEIR_PENDING) return progress;
  bool done;
  weir_ignore(weir_mark_query(mark, &done));
  return weir_mark_progress(mark);
}

static weir_status wait_for_cpu(weir_mark mark) {
  WEIR_TRY(weir_may_wait_for("unfinished work on a CPU stream"));
  weir_timeline *timeline = mark.timeline;
  pthread_mutex_lock(&timeline->lock);
  while (mark.step > timeline->completed) pthread_cond_wait(&timeline->advanced, &timeline->lock);
  pthread_mutex_unlock(&timeline->lock);
  return WEIR_OK;
}

static weir_status wait_for_gpu(weir_mark mark) {
  weir_step_event *point = take(mark);
  if (!point) return WEIR_OK;
  int device = mark.timeline->device;
  weir_status status = weir_driver.event_synchronize(device, point->event);
  drop(mark.timeline, point);
  /* Callers hand memory back after this wait, so the work must be either over or dead. */
  if (status != WEIR_OK && status != WEIR_ERROR_DEVICE_LOST) status = weir_driver.drain(device);
  if (status != WEIR_OK) return lose(mark.timeline);
  weir_mark_complete(mark);
  return WEIR_OK;
}

weir_status weir_mark_wait(weir_mark mark) {
  weir_progress progress = weir_mark_progress(mark);
  if (progress != WEIR_PENDING) return progress == WEIR_DONE ? WEIR_OK : why_lost(mark.timeline);
  return mark.timeline->device == WEIR_HOST ? wait_for_cpu(mark) : wait_for_gpu(mark);
}

/* A step that is waited for again has probably ended. Unless someone asks, a tensor that one stream
 * wrote or allocated would cost the others a wait at every use. */
weir_status weir_mark_wait_on_gpu(weir_mark mark, int device, void *stream) {
  bool again = mark.timeline && mark.step <= mark.timeline->awaited;
  weir_progress progress = again ? weir_mark_poll(mark) : weir_mark_progress(mark);
  if (progress != WEIR_PENDING) return progress == WEIR_DONE ? WEIR_OK : why_lost(mark.timeline);
  if (!again) atomic_store_explicit(&mark.timeline->awaited, mark.step, memory_order_relaxed);
  weir_step_event *point = take(mark);
  if (!point) return WEIR_OK;
  weir_status status = weir_driver.stream_wait(device, stream, point->event);
  drop(mark.timeline, point);
  return status;
}

static weir_status grow(weir_timeline *timeline) {
  size_t capacity = timeline->capacity ? 2 * timeline->capacity : FIRST_CAPACITY;
  weir_step_event **ring = calloc(capacity, sizeof(weir_step_event *));
  if (!ring) return WEIR_OUT_OF_MEMORY("a stream's events");
  pthread_mutex_lock(&timeline->lock);
  weir_step_event **old = timeline->ring;
  for (size_t i = 0; i < timeline->capacity; i++)
    if (old[i]) ring[old[i]->step % capacity] = old[i];
  timeline->ring = ring;
  timeline->capacity = capacity;
  pthread_mutex_unlock(&timeline->lock);
  free(old);
  return WEIR_OK;
}

/* One query frees half of the ring, so that queries add little to the cost of a step. */
static weir_status make_room(weir_timeline *timeline, uint64_t step) {
  if (step - timeline->completed <= timeline->capacity) return WEIR_OK;
  bool done = false;
  if (timeline->capacity > 0)
    WEIR_TRY(weir_mark_query((weir_mark){timeline, step - timeline->capacity / 2}, &done));
  return done ? WEIR_OK : grow(timeline);
}

static weir_status event_for(weir_timeline *timeline, uint64_t step, weir_step_event **out) {
  WEIR_TRY(make_room(timeline, step));
  weir_step_event **entry = &timeline->ring[step % timeline->capacity];
  pthread_mutex_lock(
      &timeline->lock); /* Any `take` of the entry's old step has now counted itself. */
  weir_step_event *point = *entry;
  pthread_mutex_unlock(&timeline->lock);
  if (!point || point->users > 1) {
    weir_step_event *fresh = malloc(sizeof *fresh);
    if (!fresh) return WEIR_OUT_OF_MEMORY("an event");
    weir_status status = weir_driver.event_create(timeline->device, 0, &fresh->event);
    if (status != WEIR_OK) {
      free(fresh);
      return status;
    }
    atomic_init(&fresh->users, 1);
    if (point) drop(timeline, point);
    *entry = point = fresh;
  }
  point->step = step;
  *out = point;
  return WEIR_OK;
}

weir_status weir_timeline_record(weir_timeline *timeline, void *stream, weir_mark *out) {
  pthread_mutex_lock(&timeline->recording);
  uint64_t step = timeline->issued + 1;
  weir_step_event *point;
  weir_status status = event_for(timeline, step, &point);
  if (status == WEIR_OK) status = weir_driver.event_record(timeline->device, point->event, stream);
  if (status == WEIR_OK) *out = weir_timeline_advance(timeline);
  pthread_mutex_unlock(&timeline->recording);
  return status;
}
