/* Runs the body of a piece of work so that a failed write never reads as a success. A body runs
 * only on inputs that allow it, and afterwards its outputs are either damaged or healed. */
#ifndef WEIR_FAILURE_GUARD_H
#define WEIR_FAILURE_GUARD_H

#include "order/work.h"

/* Runs the body of claimed work that has waited for its conflicts. GPU work is sealed afterwards.
 * A failure that the caller needn't know of yet is left for the stream's next synchronize. */
weir_outcome weir_guard_run(weir_work *work);

/* These do the same in two halves, when work joins a CPU stream's queue and when its turn comes. */
void weir_guard_queue(const weir_work *work);
void weir_guard_run_queued(weir_work *work);

/* Waits for sealed GPU work, and returns the status of its results. */
weir_status weir_guard_await(const weir_work *work, weir_outcome outcome);

/* Damages the outputs of refused work after all, for a batch that has begun. This can't fail. */
void weir_guard_abandon(const weir_work *work, weir_status status);

#endif
