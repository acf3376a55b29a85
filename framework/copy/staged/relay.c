/* Copies between GPUs without peer access. Each GPU moves its own side of a slot. The far one does
 * so on a helper stream, which waits for the context's stream, and for which that stream then
 * waits. */
#include "copy/move.h"
#include "failure/losses.h"
#include "staging.h"

/* It seals the stream even after a failure, so that the slot can be returned until `end`. */
static weir_status move_side(weir_stream *stream, const weir_chunk *chunk, int replaced, char *slot,
                             weir_mark *end) {
  return weir_stream_seal(stream, weir_move_slot(stream, chunk, replaced, slot, true), end);
}

static weir_status move_far_side(weir_work *work, weir_stream *helper, const weir_chunk *chunk,
                                 int replaced, char *slot, weir_mark *end) {
  weir_mark moved;
  WEIR_TRY(weir_stream_seal(work->stream, WEIR_OK, end));
  WEIR_TRY(weir_move_join(helper, *end));
  weir_status status = move_side(helper, chunk, replaced, slot, &moved);
  status = weir_first_error(status, weir_move_join(work->stream, moved));
  status = weir_first_error(status, weir_losses_add_source(work, moved));
  return weir_stream_seal(work->stream, status, end);
}

weir_outcome weir_move_relayed(weir_work *work, void *plans) {
  int remote = ((weir_plan *)plans)->remote;
  weir_stream *stream = work->stream, *helper;
  weir_outcome out = weir_refused(
      weir_stream_helper(stream, work->accesses.items[remote].buffer->place.device, &helper));
  weir_cutter cutter;
  weir_cutter_init(&cutter, plans, weir_plan_count(work), WEIR_SLOT_BYTES, true);
  for (weir_chunk chunk; out.status == WEIR_OK && weir_cutter_next(&cutter, &chunk);) {
    weir_lease lease;
    if ((out.status = weir_staging_take(stream, chunk.bytes, &lease)) != WEIR_OK) break;
    out.effect = WEIR_SEALED;
    /* First the source's GPU writes the slot, and then the destination's reads it. */
    for (int slot_is = WEIR_DST; slot_is <= WEIR_SRC && out.status == WEIR_OK; slot_is++)
      out.status = slot_is == remote
                       ? move_side(stream, &chunk, slot_is, lease.data, &out.end)
                       : move_far_side(work, helper, &chunk, slot_is, lease.data, &out.end);
    weir_staging_return(lease, out.end);
  }
  return out;
}
