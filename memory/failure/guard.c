/* Decides what a failure before or in a body does to the work's outputs, and who is told. */
#include "guard.h"

#include "losses.h"

/* A copy runs on damaged input, since the other copies of its batch may be sound. An op doesn't,
 * and a map or an export refuses damage even where it would write. */
static weir_status check_inputs(const weir_work *work) {
  WEIR_TRY(weir_losses_check(work));
  if (work->kind == WEIR_WORK_COPY) return WEIR_OK;
  return weir_damage_check(work->accesses.items, work->accesses.count,
                           work->kind == WEIR_WORK_OBSERVE);
}

static weir_outcome run_body(weir_work *work, weir_status inputs) {
  if (inputs != WEIR_OK)
    return weir_work_changes_data(work) ? weir_ran(inputs) : weir_refused(inputs);
  return work->body(work, work->state);
}

/* Damages or heals the outputs, and leaves any failure for the stream's next synchronize, unless
 * the caller ran the body itself and so has seen it. */
static weir_status settle(const weir_work *work, weir_status status) {
  status = weir_damage_apply(work->accesses.items, work->accesses.count, status);
  if (work->stream && !work->stays_on_caller) weir_timeline_note(work->stream->timeline, status);
  return status;
}

weir_outcome weir_guard_run(weir_work *work) {
  weir_status inputs = check_inputs(work);
  weir_outcome outcome = run_body(work, inputs);
  if (outcome.effect == WEIR_REFUSED) return outcome;
  bool on_gpu = weir_is_cuda_stream(work->stream);
  if (!weir_work_changes_data(work)) {
    weir_status status = on_gpu ? weir_stream_mark(work->stream, &outcome.end) : WEIR_OK;
    return status == WEIR_OK ? outcome : weir_refused(status);
  }
  if (on_gpu && outcome.effect != WEIR_SEALED)
    outcome.status = weir_stream_seal(work->stream, outcome.status, &outcome.end);
  outcome.status = weir_first_error(outcome.status, weir_losses_pass_on(work, outcome.end));
  bool launch_failed = on_gpu && outcome.status != WEIR_OK && inputs == WEIR_OK;
  outcome.status = settle(work, outcome.status);
  if (!launch_failed && !work->claim->returns_failure) outcome.status = WEIR_OK;
  return outcome;
}

void weir_guard_queue(const weir_work *work) {
  weir_ignore(weir_losses_pass_on(work, (weir_mark){0}));
}

void weir_guard_run_queued(weir_work *work) {
  weir_outcome outcome = run_body(work, check_inputs(work));
  weir_ignore(settle(work, outcome.status));
}

weir_status weir_guard_await(const weir_work *work, weir_outcome outcome) {
  WEIR_TRY(weir_mark_wait(outcome.end));
  return outcome.status != WEIR_OK ? outcome.status : weir_losses_confirm(work);
}

void weir_guard_abandon(const weir_work *work, weir_status status) {
  weir_failure cause = {WEIR_OK, ""};
  weir_failure_keep(&cause, status);
  /* Work that is still queued on a CPU stream would see the damage too early, or heal it. */
  for (size_t i = 0; i < work->accesses.count;) {
    weir_lock();
    weir_mark mark = weir_pending_on_cpu(&work->accesses.items[i].buffer->pending);
    weir_unlock();
    if (!mark.timeline || weir_mark_wait(mark) != WEIR_OK) i++;
  }
  weir_ignore(
      weir_damage_apply(work->accesses.items, work->accesses.count, weir_failure_raise(&cause)));
}
