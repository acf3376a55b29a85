/* Keeps work in order with outside code that shares its memory. Outside GPU work is one more
 * stream, which the work waits for, and which then waits for the work. */
#ifndef WEIR_ORDER_OUTSIDE_H
#define WEIR_ORDER_OUTSIDE_H

#include "work.h"

/* Tells whether outside code on the host can touch the access's bytes. Needs the library's lock. */
bool weir_outside_host_shares(const weir_access *access);

/* Adds the outside stream that shares the access's memory to the claim. Needs the library's lock.
 */
weir_status weir_outside_find(weir_work *work, const weir_access *access);

/* Makes the work's stream wait for what the outside streams have queued, or defers that. */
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

#endif
