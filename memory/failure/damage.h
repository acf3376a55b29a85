/* The parts of a buffer whose last write failed. Damage travels like data: each piece of work
 * checks and changes it at a moment when all conflicting work has done so. For a GPU that is when
 * the work is queued; for a CPU stream, when it runs. */
#ifndef WEIR_DAMAGE_H
#define WEIR_DAMAGE_H

#include <stdatomic.h>

#include "base/base.h"
#include "order/access.h"

enum { WEIR_DAMAGE_SPOTS = 8 }; /* more are merged into one */

typedef struct weir_damage {
  atomic_int count; /* may be read without the library's lock */
  struct weir_spot {
    weir_range range;
    uint64_t gaps;
  } spots[WEIR_DAMAGE_SPOTS];
  weir_status status;
  char cause[256];
} weir_damage;

/* Fails, with the cause, if damage lies in what the accesses read, or with `all` in any of them. */
weir_status weir_damage_check(const weir_access *accesses, size_t count, bool all);

/* Turns the lost writes in the buffers' records into damage, with this thread's failure. */
void weir_damage_from_losses(const weir_access *accesses, size_t count, weir_status status);

/* Applies finished work. If `status` is a failure, everything written is damaged by it. Otherwise
 * each copy or op in turn passes its inputs' damage to its outputs, or heals them. Returns `status`
 * or else the first damage that was read. */
weir_status weir_damage_apply(const weir_access *accesses, size_t count, weir_status status);

#endif
