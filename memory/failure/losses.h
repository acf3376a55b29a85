/* Work is lost when its GPU fails, or when a fork leaves it behind. What it wrote is then damaged,
 * and so is all that was computed from it.
 *
 * The pending work that supplies a piece of work with data is its sources. A GPU goes on when
 * another GPU that it waited for is lost, so its own marks don't show such a loss. Its outputs and
 * its stream therefore remember their sources on other GPUs until those are done. */
#ifndef WEIR_FAILURE_LOSSES_H
#define WEIR_FAILURE_LOSSES_H

#include "order/work.h"

/* Adds the sources of one access to the work's claim. Needs the library's lock. */
weir_status weir_losses_find_sources(weir_work *work, const weir_access *access);

/* Adds a source that no buffer knows of, such as outside code or the far half of a relay. */
weir_status weir_losses_add_source(weir_work *work, weir_mark mark);

/* Turns lost writes on the work's buffers into damage, and fails if one of its sources is lost. */
weir_status weir_losses_check(const weir_work *work);

/* Makes the outputs of claimed work, which is over at `end`, remember its sources in place of their
 * old ones. Fails if a source turns out to be lost. */
weir_status weir_losses_pass_on(const weir_work *work, weir_mark end);

/* Fails if a source of finished work was lost. */
weir_status weir_losses_confirm(const weir_work *work);

/* Leaves the loss of any source for the next report of a timeline, or of all that the device has.
 */
void weir_losses_note(int device, const weir_timeline *timeline);

/* Returns the step until which the memory of the work at `mark` is in use. If that work is lost,
 * its sources on other GPUs may still be running. Needs the library's lock. */
weir_mark weir_losses_busy_until(weir_mark mark);

#endif
