/* Moves a brief run between pageable memory and a GPU, where the fixed costs are all that count. */
#include "copy/move.h"
#include "staging.h"

static void copy_on_host(const weir_chunk *chunk, void *slot) {
  weir_chunk_copy(chunk, 0, WEIR_SLOT_BYTES, slot, WEIR_STORES_CACHED);
}

static weir_status send_word(const weir_stream *stream, const weir_chunk *chunk) {
  uint32_t word = 0;
  copy_on_host(chunk, &word);
  return weir_driver.put(stream->place.device, stream->handle, chunk->plans->loop.data[WEIR_DST],
                         word, (size_t)chunk->plans->link_bytes);
}

weir_outcome weir_move_small(weir_work *work, void *plans) {
  weir_stream *stream = work->stream;
  weir_chunk chunk;
  weir_chunk_whole(&chunk, plans, weir_plan_count(work));
  if (chunk.count == 1 && weir_plan_is_word(plans)) return weir_ran(send_word(stream, &chunk));
  weir_lease lease;
  weir_status status = weir_staging_take(stream, chunk.bytes, &lease);
  if (status != WEIR_OK) return weir_refused(status);
  int remote = chunk.plans->remote;
  weir_mark end;
  if (remote == WEIR_SRC) copy_on_host(&chunk, lease.data);
  status = weir_stream_seal(stream, weir_move_slot(stream, &chunk, remote, lease.data, true), &end);
  if (remote == WEIR_DST && status == WEIR_OK) status = weir_mark_wait(end);
  if (remote == WEIR_DST && status == WEIR_OK) copy_on_host(&chunk, lease.data);
  weir_staging_return(lease, end);
  return (weir_outcome){status, WEIR_SEALED, .end = end};
}
