/* Running a claimed piece of work: on a GPU, on the calling thread, or on a CPU stream's worker. */
#include "work.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Makes `stream`, or the host if it is NULL, wait for every mark. Lost work is no longer running,
 * so it matters only if it feeds this work; `lost` then says why. */
static weir_status await_all(const weir_work *work, weir_stream *stream, weir_failure *lost) {
  const weir_waits *waits = work->waits;
  lost->status = WEIR_OK;
  for (const struct weir_wait *wait = waits->items; wait < waits->items + waits->count; wait++) {
    weir_status status =
        stream ? weir_stream_wait_mark(stream, wait->mark) : weir_mark_wait(wait->mark);
    if (status == WEIR_OK) continue;
    if (weir_mark_progress(wait->mark) != WEIR_LOST) return status;
    weir_damage_from_losses(work->accesses, work->count, status);
    if (wait->feeds) weir_failure_keep(lost, status);
  }
  return WEIR_OK;
}

/* Runs the body if its inputs allow. `skipped` tells a failure that it inherited from its own. */
static weir_status run_body(weir_work *work, const weir_failure *lost, bool *skipped) {
  work->started = weir_work_changes_data(work);
  weir_status status = weir_failure_raise(lost);
  if (status == WEIR_OK && (work->kind == WEIR_WORK_KERNEL || work->kind == WEIR_WORK_OBSERVE))
    status = weir_damage_check(work->accesses, work->count, work->kind == WEIR_WORK_OBSERVE);
  *skipped = status != WEIR_OK;
  return *skipped || !work->body ? status : work->body(work, work->state);
}

/* Marks or heals the outputs, and leaves any failure for the stream's next synchronize. */
static weir_status settle(const weir_work *work, weir_status status) {
  if (!work->started) return status;
  status = weir_damage_apply(work->accesses, work->count, status);
  if (status != WEIR_OK && work->stream) weir_timeline_note(work->stream->timeline, status);
  return status;
}

static void release_scratch(weir_work *work) {
  for (weir_buffer *next; work->scratch; work->scratch = next) {
    next = work->scratch->next_scratch;
    weir_buffer_release(work->scratch);
  }
}

static weir_status refuse(weir_work *work, weir_status status) {
  weir_work_unclaim(work, NULL);
  return status;
}

static weir_status follow_outside(weir_work *work) {
  for (const weir_access *access = work->accesses; access < work->accesses + work->count;
       access++) {
    if (!access->outside) continue;
    weir_mark mark;
    WEIR_TRY(weir_stream_check(access->outside));
    WEIR_TRY(weir_stream_mark(access->outside, &mark));
    WEIR_TRY(weir_stream_wait_mark(work->stream, mark));
    WEIR_TRY(weir_work_depend(work, mark));
  }
  return WEIR_OK;
}

/* Where outside code can't be made to wait for the work, the host waits in its place. */
static void lead_outside(const weir_work *work) {
  for (const weir_access *access = work->accesses; access < work->accesses + work->count; access++)
    if (access->outside && weir_stream_wait_mark(access->outside, work->mark) != WEIR_OK)
      weir_ignore(weir_mark_wait(work->mark));
}

/* For work that is done: what fed it is done too, unless another GPU was lost meanwhile. */
static weir_status confirm_feeds(const weir_work *work) {
  const weir_waits *waits = work->waits;
  for (const struct weir_wait *wait = waits->items; wait < waits->items + waits->count; wait++)
    if (wait->feeds && wait->mark.timeline->device != work->stream->place.device)
      WEIR_TRY(weir_mark_wait(wait->mark));
  return WEIR_OK;
}

static weir_status run_on_gpu(weir_work *work) {
  weir_failure lost;
  weir_status status = await_all(work, work->stream, &lost);
  if (status == WEIR_OK) status = follow_outside(work);
  if (status != WEIR_OK) return refuse(work, status);

  bool skipped;
  status = run_body(work, &lost, &skipped);
  if (status == WEIR_OK && !work->started) status = weir_stream_mark(work->stream, &work->mark);
  if (status != WEIR_OK && !work->started) return refuse(work, status);
  if (work->started && !work->marked) {
    weir_status sealed = weir_stream_seal(work->stream, &work->mark);
    if (status == WEIR_OK) status = sealed;
  }
  if (status == WEIR_OK && weir_mark_progress(work->mark) == WEIR_DONE)
    status = confirm_feeds(work);
  bool failed_here = status != WEIR_OK && !skipped;
  lead_outside(work);
  status = settle(work, status);
  weir_work_unclaim(work, &work->mark);
  release_scratch(work);

  if (work->blocks) WEIR_TRY(weir_mark_wait(work->mark));
  if (work->blocks && status == WEIR_OK) status = confirm_feeds(work);
  return work->blocks || work->reports || failed_here ? status : WEIR_OK;
}

static weir_status run_here(weir_work *work) {
  weir_failure lost;
  weir_status status = await_all(work, NULL, &lost);
  if (status == WEIR_OK && work->stream)
    status = weir_mark_wait(weir_timeline_end(work->stream->timeline));
  if (status != WEIR_OK) return refuse(work, status);

  bool skipped;
  status = run_body(work, &lost, &skipped);
  if (status != WEIR_OK && !work->started) return refuse(work, status);
  status = settle(work, status);
  release_scratch(work);
  weir_work_unclaim(work, &(weir_mark){0});
  return work->blocks || !work->stream ? status : WEIR_OK;
}

/* A copy of the work that outlives its call. Its state, accesses and waits follow it in memory. */
typedef struct queued_work {
  weir_task task;
  weir_work work;
  weir_waits waits;
  alignas(max_align_t) char tail[];
} queued_work;

static void run_queued(weir_task *task) {
  queued_work *self = (queued_work *)task;
  weir_work *work = &self->work;
  weir_failure lost;
  weir_ignore(await_all(work, NULL, &lost)); /* outside a kernel, only lost marks fail */
  bool skipped;
  weir_status status = run_body(work, &lost, &skipped);
  weir_ignore(settle(work, status));
  release_scratch(work);
  weir_context_release(work->context);
  weir_stream_release(work->stream);
  free(self);
}

static void *append(char **end, const void *bytes, size_t size) {
  void *start = size ? memcpy(*end, bytes, size) : *end;
  *end += weir_round_up((int64_t)size, alignof(max_align_t));
  return start;
}

static weir_status enqueue(weir_work *work) {
  const weir_waits *waits = work->waits;
  weir_status status = weir_queue_prepare(work->stream->queue);
  if (status != WEIR_OK) return refuse(work, status);
  size_t access_bytes = work->count * sizeof *work->accesses;
  size_t wait_bytes = (size_t)waits->count * sizeof *waits->items;
  queued_work *self = malloc(sizeof *self + work->state_size + access_bytes + wait_bytes +
                             3 * alignof(max_align_t));
  if (!self) return refuse(work, WEIR_OUT_OF_MEMORY("queued work"));
  char *end = self->tail;
  self->task.run = run_queued;
  self->work = *work;
  self->work.state = append(&end, work->state, work->state_size);
  weir_lock(); /* other threads change the links of claimed accesses */
  self->work.accesses = append(&end, work->accesses, access_bytes);
  weir_unlock();
  self->waits.items = append(&end, waits->items, wait_bytes);
  self->waits.count = waits->count;
  self->work.waits = &self->waits;
  weir_context_retain(work->context);
  weir_stream_retain(work->stream);
  weir_mark mark = weir_queue_submit(work->stream->queue, &self->task);
  work->started = true;
  weir_work_unclaim(work, &mark);
  return WEIR_OK;
}

static bool can_start_now(const weir_work *work) {
  const weir_waits *waits = work->waits;
  for (int i = 0; i < waits->count; i++)
    if (weir_mark_poll(waits->items[i].mark) == WEIR_PENDING) return false;
  return weir_mark_progress(weir_timeline_end(work->stream->timeline)) == WEIR_DONE;
}

static weir_status run_claimed(weir_work *work) {
  if (work->stream && !work->stream->queue) return run_on_gpu(work);
  if (!work->stream || work->blocks || (work->brief && can_start_now(work))) return run_here(work);
  return enqueue(work);
}

weir_status weir_work_run(weir_work *work) {
  weir_waits waits;
  waits.items = waits.first_items;
  waits.count = 0;
  waits.capacity = sizeof waits.first_items / sizeof *waits.items;
  work->waits = &waits;
  weir_status status = weir_work_claim(work);
  if (status == WEIR_OK) status = run_claimed(work);
  if (waits.items != waits.first_items) free(waits.items);
  work->waits = NULL;
  return status;
}

void weir_work_abandon(const weir_work *work, weir_status status) {
  weir_failure cause = {WEIR_OK, ""};
  weir_failure_keep(&cause, status);
  /* Work still queued on a CPU stream would see the damage too early, or heal it. */
  for (size_t i = 0; i < work->count;) {
    weir_lock();
    weir_mark mark = weir_pending_cpu_work(&work->accesses[i].buffer->pending);
    weir_unlock();
    if (!mark.timeline || weir_mark_wait(mark) != WEIR_OK) i++;
  }
  weir_ignore(weir_damage_apply(work->accesses, work->count, weir_failure_raise(&cause)));
}

weir_status weir_work_scratch(weir_work *work, size_t bytes, void **out) {
  weir_stream *stream = work->stream;
  weir_buffer *buffer;
  WEIR_TRY(weir_buffer_allocate(stream->place, bytes, stream, &buffer));
  weir_status status = weir_pending_reserve(&buffer->pending, 1); /* no other thread has it */
  /* In a capture the graph takes the buffer over, and each replay does the waiting. */
  for (int i = 0; i < buffer->pending.count && !stream->capture && status == WEIR_OK; i++)
    status = weir_stream_wait_mark(stream, buffer->pending.entries[i].mark);
  if (status != WEIR_OK) {
    weir_buffer_release(buffer);
    return status;
  }
  buffer->next_scratch = work->scratch;
  work->scratch = buffer;
  *out = buffer->data;
  return WEIR_OK;
}
