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

/* Makes the work's stream wait for what the outside streams have queued. */
weir_status weir_outside_wait_for(weir_work *work);

/* Makes the outside streams wait for the end of the work. */
void weir_outside_hold_until(const weir_work *work, weir_mark end);

#endif
