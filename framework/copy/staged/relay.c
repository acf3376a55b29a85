/* Copies between GPUs without peer access. Each GPU moves its own side of a slot, the far one on a
 * helper stream that is bracketed by the context's. */
#include "copy/move.h"
#include "staging.h"

static weir_status follow(weir_stream *stream, weir_stream *leader, weir_mark *mark) {
  WEIR_TRY(weir_stream_seal(leader, mark));
  weir_status status = weir_stream_wait_mark(stream, *mark);
  if (status != WEIR_OK) weir_ignore(weir_mark_wait(*mark));
  return status;
}

static weir_status move_far_side(weir_work *work, weir_stream *helper, const weir_chunk *chunk,
                                 int replaced, char *slot) {
  weir_mark mark;
  WEIR_TRY(follow(helper, work->stream, &mark));
  weir_status status = weir_move_chunk(helper, chunk, replaced, slot);
  weir_status joined = follow(work->stream, helper, &mark);
  WEIR_TRY(status);
  WEIR_TRY(joined);
  return weir_work_depend(work, mark);
}

static weir_status relay(weir_work *work, weir_stream *helper, const weir_chunk *chunk) {
  weir_stream *stream = work->stream;
  weir_lease lease;
  WEIR_TRY(weir_staging_take(stream, chunk->bytes, &lease));
  work->started = true;
  weir_status status = WEIR_OK;
  /* First the source's GPU writes the slot, then the destination's reads it. */
  for (int slot_is = WEIR_DST; slot_is <= WEIR_SRC && status == WEIR_OK; slot_is++)
    status = slot_is == chunk->plans->remote
                 ? weir_move_chunk(stream, chunk, slot_is, lease.data)
                 : move_far_side(work, helper, chunk, slot_is, lease.data);
  weir_status sealed = weir_stream_seal(stream, &work->mark);
  weir_staging_return(lease, work->mark);
  return status != WEIR_OK ? status : sealed;
}

weir_status weir_move_relayed(weir_work *work, void *plans) {
  weir_place far = work->accesses[((weir_plan *)plans)->remote].buffer->place;
  work->started = false;
  weir_stream *helper;
  WEIR_TRY(weir_stream_partner(work->stream, far.device, &helper));
  weir_cutter cutter;
  weir_cutter_init(&cutter, plans, weir_work_plans(work), WEIR_SLOT_BYTES);
  weir_status status = WEIR_OK;
  for (weir_chunk chunk; status == WEIR_OK && weir_cutter_next(&cutter, &chunk);)
    status = relay(work, helper, &chunk);
  work->marked = true;
  return status;
}
