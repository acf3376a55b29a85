/* Moves one small copy between pageable memory and a GPU, where the fixed costs are all that count.
 */
#include "copy/move.h"
#include "staging.h"

static void copy_on_host(const weir_plan *plan, int slot_is, void *slot) {
  weir_loop leg;
  weir_plan_leg(&plan->loop, slot_is, slot, plan->link_dtype, &leg);
  weir_cpu_copy(&leg, WEIR_STORES_CACHED);
}

static weir_status send_word(const weir_stream *stream, const weir_plan *plan) {
  uint32_t word = 0;
  copy_on_host(plan, WEIR_DST, &word);
  return weir_driver.put(stream->place.device, stream->handle, plan->loop.data[WEIR_DST], word,
                         (size_t)weir_plan_link_bytes(plan));
}

weir_outcome weir_move_small(weir_work *work, void *plans) {
  const weir_plan *plan = plans;
  if (weir_plan_is_word(plan)) return weir_ran(send_word(work->stream, plan));
  weir_lease lease;
  weir_status status = weir_staging_take(work->stream, weir_plan_link_bytes(plan), &lease);
  if (status != WEIR_OK) return weir_refused(status);
  weir_chunk chunk; /* Its box is large, and is left unset. */
  chunk.plans = plan;
  chunk.count = 1;
  chunk.is_box = false;
  bool is_upload = plan->remote == WEIR_SRC;
  weir_mark end;
  if (is_upload) copy_on_host(plan, WEIR_DST, lease.data);
  status = weir_move_chunk(work->stream, &chunk, plan->remote, lease.data, &end);
  if (!is_upload && status == WEIR_OK) status = weir_mark_wait(end);
  if (!is_upload && status == WEIR_OK) copy_on_host(plan, WEIR_SRC, lease.data);
  weir_staging_return(lease, end);
  return (weir_outcome){status, WEIR_SEALED, .end = end};
}
