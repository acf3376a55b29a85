/* Moves the data of a run: copies that share a route and don't depend on each other. */
#ifndef WEIR_COPY_MOVE_H
#define WEIR_COPY_MOVE_H

#include "chunks.h"
#include "order/work.h"

/* Makes the piece of work that moves a run. `accesses` holds each copy's write and then its read.
 */
weir_work weir_move_work(weir_stream *stream, weir_plan *plans, weir_access *accesses,
                         size_t count);

/* The state of that work is its plans, and this gives their number. */
static inline size_t weir_plan_count(const weir_work *work) {
  return work->state_size / sizeof(weir_plan);
}

/* These are its bodies for the routes through staging slots. The first takes a brief run. */
weir_outcome weir_move_small(weir_work *work, void *plans);
weir_outcome weir_move_staged(weir_work *work, void *plans);
weir_outcome weir_move_relayed(weir_work *work, void *plans);

/* Queues the leg of a chunk between the slot, as operand `replaced`, and the GPU's tensors. Small
 * pieces share a kernel if `may_gather`, and otherwise each has a transfer. */
weir_status weir_move_slot(weir_stream *stream, const weir_chunk *chunk, int replaced, char *slot,
                           bool may_gather);

/* Queues the leg of a chunk between the scratch and the GPU's tensors. */
weir_status weir_move_pass(weir_stream *stream, const weir_chunk *chunk, char *scratch);

/* Makes a stream wait for a helper stream's mark. If it can't, the host waits in its place. */
weir_status weir_move_join(weir_stream *stream, weir_mark mark);

#endif
