/* Moves the data of a run: copies that share a route and don't depend on each other. */
#ifndef WEIR_COPY_MOVE_H
#define WEIR_COPY_MOVE_H

#include "order/work.h"
#include "staged/chunks.h"

/* Makes the piece of work that moves a run. `accesses` holds each copy's write and then its read.
 */
weir_work weir_move_work(weir_stream *stream, weir_plan *plans, weir_access *accesses,
                         size_t count);

/* The state of that work is its plans, and this gives their number. */
static inline size_t weir_work_plans(const weir_work *work) {
  return work->state_size / sizeof(weir_plan);
}

/* These are its bodies for the routes through staging slots. The first takes one small copy. */
weir_outcome weir_move_small(weir_work *work, void *plans);
weir_outcome weir_move_staged(weir_work *work, void *plans);
weir_outcome weir_move_relayed(weir_work *work, void *plans);

/* Queues the GPU's leg of a chunk, between the slot, as operand `replaced`, and the other operand.
 * Seals the stream, even after a failure, so that the slot can be returned until `end`. */
weir_status weir_move_chunk(weir_stream *stream, const weir_chunk *chunk, int replaced, char *slot,
                            weir_mark *end);

#endif
