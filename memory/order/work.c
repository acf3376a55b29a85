/* Runs a piece of work: on a GPU, on the calling thread, or on a CPU stream's thread. */
#include <stdalign.h>
#include <string.h>

#include "failure/guard.h"
#include "outside.h"
#include "workspace.h"

/* Makes `stream`, or the host if it is NULL, wait until none of that work is running. */
static weir_status await_all(const weir_marks *marks, weir_stream *stream) {
  WEIR_EACH (mark, marks) {
    weir_status status = stream ? weir_stream_wait_mark(stream, *mark) : weir_mark_wait(*mark);
    if (status != WEIR_OK && weir_mark_progress(*mark) == WEIR_PENDING) return status;
  }
  return WEIR_OK;
}

weir_status weir_work_await_device_conflicts(const weir_work *work, weir_stream *stream) {
  weir_marks marks;
  WEIR_ARRAY_INIT(&marks);
  weir_status status = WEIR_OK;
  weir_lock();
  WEIR_EACH (access, &work->accesses)
    if (status == WEIR_OK && weir_is_gpu(access->buffer->place))
      status = weir_access_find_conflicts(access, &marks);
  weir_unlock();
  if (status == WEIR_OK) status = await_all(&marks, stream);
  WEIR_ARRAY_FREE(&marks);
  return status;
}

static weir_outcome refuse(weir_work *work, weir_status status) {
  weir_work_unclaim(work, NULL);
  return weir_refused(status);
}

static weir_outcome run_on_gpu(weir_work *work) {
  weir_status status = await_all(&work->claim->waits, work->stream);
  if (status != WEIR_OK) return refuse(work, status);

  weir_outcome outcome = weir_guard_run(work);
  if (outcome.effect == WEIR_REFUSED) return refuse(work, outcome.status);
  weir_outside_hold_until(work, outcome.released.timeline ? outcome.released : outcome.end);
  weir_work_unclaim(work, &outcome.end);
  weir_workspaces_release(&work->workspace);
  if (work->claim->must_finish) outcome.status = weir_guard_await(work, outcome);
  return outcome;
}

static weir_outcome run_here(weir_work *work) {
  weir_status status = await_all(&work->claim->waits, NULL);
  if (status == WEIR_OK && work->stream)
    status = weir_mark_wait(weir_timeline_end(work->stream->timeline));
  if (status != WEIR_OK) return refuse(work, status);

  weir_outcome outcome = weir_guard_run(work);
  if (outcome.effect == WEIR_REFUSED) return refuse(work, outcome.status);
  weir_workspaces_release(&work->workspace);
  weir_work_unclaim(work, &(weir_mark){0});
  return outcome;
}

/* A copy of the work that outlives its call. The arrays that it points to lie in its tail. */
typedef struct queued_work {
  weir_task task;
  weir_work work;
  weir_claim claim;
  alignas(max_align_t) char tail[];
} queued_work;

static void run_queued(weir_task *task) {
  weir_work *work = &((queued_work *)task)->work;
  weir_ignore(await_all(&work->claim->waits, NULL)); /* This can fail only inside a kernel. */
  weir_guard_run_queued(work);
  weir_workspaces_release(&work->workspace);
  weir_context_release(work->context);
  weir_stream_release(work->stream);
  free(task);
}

static void *append(char **end, const void *bytes, size_t size) {
  void *start = size ? memcpy(*end, bytes, size) : *end;
  *end += weir_round_up((int64_t)size, alignof(max_align_t));
  return start;
}

static weir_outcome enqueue(weir_work *work) {
  const weir_claim *claim = work->claim;
  weir_status status = weir_queue_prepare(work->stream->queue);
  if (status != WEIR_OK) return refuse(work, status);
  size_t accesses = work->accesses.count * sizeof(weir_access);
  size_t waits = (size_t)claim->waits.count * sizeof(weir_mark);
  size_t sources = (size_t)claim->sources.count * sizeof(weir_mark);
  queued_work *self = malloc(sizeof *self + work->state_size + accesses + waits + sources +
                             2 * alignof(max_align_t));
  if (!self) return refuse(work, WEIR_OUT_OF_MEMORY("queued work"));
  *self = (queued_work){{.run = run_queued}, *work, *claim};
  char *end = self->tail;
  self->work.claim = &self->claim;
  self->work.owner = NULL; /* It lies in the caller's frame, and only a GPU has a use for it. */
  self->work.state = append(&end, work->state, work->state_size);
  self->claim.waits.items = append(&end, claim->waits.items, waits);
  self->claim.sources.items = append(&end, claim->sources.items, sources);
  weir_lock(); /* Other threads change the links of claimed accesses. */
  self->work.accesses.items = append(&end, work->accesses.items, accesses);
  weir_unlock();
  weir_context_retain(work->context);
  weir_stream_retain(work->stream);
  weir_guard_queue(work);
  weir_mark mark = weir_queue_submit(work->stream->queue, &self->task);
  weir_work_unclaim(work, &mark);
  return weir_ran(WEIR_OK);
}

static bool can_start_now(const weir_work *work) {
  WEIR_EACH (mark, &work->claim->waits)
    if (weir_mark_poll(*mark) == WEIR_PENDING) return false;
  return weir_mark_progress(weir_timeline_end(work->stream->timeline)) == WEIR_DONE;
}

static weir_outcome run_claimed(weir_work *work) {
  weir_status status = weir_outside_begin(work);
  if (status != WEIR_OK) return refuse(work, status);
  if (weir_is_cuda_stream(work->stream)) return run_on_gpu(work);
  bool is_now = !work->stream || work->stays_on_caller || work->claim->must_finish ||
                (work->brief && can_start_now(work));
  return is_now ? run_here(work) : enqueue(work);
}

weir_outcome weir_work_run(weir_work *work) {
  weir_claim claim;
  WEIR_ARRAY_INIT(&claim.waits);
  WEIR_ARRAY_INIT(&claim.sources);
  WEIR_ARRAY_INIT(&claim.parties);
  claim.shares_pinned = claim.settles = claim.outside_is_deferred = claim.has_met_outside =
      claim.must_finish = false;
  claim.returns_failure = !work->stream || work->stays_on_caller;
  work->claim = &claim;
  weir_status status = weir_work_claim(work);
  weir_outcome outcome = status == WEIR_OK ? run_claimed(work) : weir_refused(status);
  work->claim = NULL;
  WEIR_EACH (party, &claim.parties) weir_stream_release(party->home);
  WEIR_ARRAY_FREE(&claim.waits);
  WEIR_ARRAY_FREE(&claim.sources);
  WEIR_ARRAY_FREE(&claim.parties);
  return outcome;
}
