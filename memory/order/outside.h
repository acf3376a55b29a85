/* Keeps work in order with outside code that shares its memory. Outside GPU work is one more
 * stream, which the work waits for, and which then waits for the work. */
#ifndef WEIR_ORDER_OUTSIDE_H
#define WEIR_ORDER_OUTSIDE_H

#include "work.h"

/* Tells whether outside code on the host can touch the access's bytes. Needs the library's lock. */
bool weir_outside_host_shares(const weir_access *access);

/* Adds the parties that share the access's memory to the claim. Needs the library's lock. */
weir_status weir_outside_find(weir_work *work, const weir_access *access);

/* Finds the parties' streams, and makes the work wait for what they have queued, or defers that. */
weir_status weir_outside_begin(weir_work *work);

/* Tells a body that can overlap with outside code that its stream has not waited for that code,
 * which is still busy. The body may then touch its shared device memory only on a stream that it
 * has passed to weir_outside_wait_for. Its other memory is free for use at once. */
static inline bool weir_outside_is_deferred(const weir_work *work) {
  return work->claim && work->claim->outside_is_deferred;
}
weir_status weir_outside_wait_for(weir_work *work, weir_stream *stream);

/* Makes the outside streams wait until the work has finished with their memory. */
void weir_outside_hold_until(const weir_work *work, weir_mark end);

/* Notes in a buffer's shares what the work has waited for. Needs the library's lock. Shares that
 * are over move to `ended`, for the caller to free. */
void weir_outside_end(const weir_work *work, weir_buffer *buffer, struct weir_share_list *ended);

#endif
