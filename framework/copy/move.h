/* Moving the data of a run of copies that share a route and don't depend on each other. Each
 * function is the body of a piece of work, whose state is an array of plans. */
#ifndef WEIR_MOVE_H
#define WEIR_MOVE_H

#include "copy/copy_kernels.h"
#include "copy/staged/chunks.h"
#include "order/work.h"

static inline size_t weir_work_plans(const weir_work *work) {
  return work->state_size / sizeof(weir_plan);
}

weir_status weir_move_on_host(weir_work *work, void *plans);
weir_status weir_move_on_gpu(weir_work *work, void *plans); /* pinned, device and peer routes */
weir_status weir_move_small(weir_work *work, void *plans);  /* one, of at most WEIR_PACKED_BYTES */
weir_status weir_move_staged(weir_work *work, void *plans);
weir_status weir_move_relayed(weir_work *work, void *plans);

/* Queues one simplified loop. */
weir_status weir_move_loop(const weir_stream *stream, const weir_loop *loop, int remote);

/* Queues the GPU's part of a chunk, between the slot, as operand `replaced`, and the other. */
weir_status weir_move_chunk(const weir_stream *stream, const weir_chunk *chunk, int replaced,
                            char *slot);

#endif
