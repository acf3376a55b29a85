/* One small copy between pageable memory and a GPU, where the fixed costs are all that count. */
#include "move.h"
#include "staging.h"

static void copy_on_host(const weir_plan *plan, int slot_is, void *slot) {
  weir_loop leg;
  weir_plan_leg(&plan->loop, slot_is, slot, plan->wire, &leg);
  weir_cpu_copy(&leg, WEIR_STORES_CACHED);
}

static weir_status send_word(const weir_stream *stream, const weir_plan *plan) {
  uint32_t word = 0;
  copy_on_host(plan, WEIR_DST, &word);
  return weir_driver.put(stream->place.device, stream->handle, plan->loop.data[WEIR_DST], word,
                         (size_t)weir_plan_link_bytes(plan));
}

weir_status weir_move_small(weir_work *work, void *plans) {
  const weir_plan *plan = plans;
  if (weir_plan_is_word(plan)) return send_word(work->stream, plan);
  weir_lease lease;
  work->started = false;
  WEIR_TRY(weir_staging_take(work->stream, weir_plan_link_bytes(plan), &lease));
  work->started = work->marked = true;

  bool is_upload = plan->remote == WEIR_SRC;
  if (is_upload) copy_on_host(plan, WEIR_DST, lease.data);
  weir_loop leg;
  weir_plan_leg(&plan->loop, plan->remote, lease.data, plan->wire, &leg);
  weir_status status = weir_move_loop(work->stream, &leg, plan->remote);
  weir_status sealed = weir_stream_seal(work->stream, &work->mark);
  if (status == WEIR_OK) status = sealed;
  if (status == WEIR_OK && !is_upload) status = weir_mark_wait(work->mark);
  if (status == WEIR_OK && !is_upload) copy_on_host(plan, WEIR_SRC, lease.data);
  weir_staging_return(lease, work->mark);
  return status;
}
