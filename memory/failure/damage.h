/* Damage is the part of a buffer whose last write failed. It travels like data: each piece of work
 * checks and changes it at a moment when all conflicting work has done so. For a GPU that is when
 * the work is queued, and for a CPU stream it is when the work runs. */
#ifndef WEIR_FAILURE_DAMAGE_H
#define WEIR_FAILURE_DAMAGE_H

#include <stdatomic.h>

#include "base/base.h"
#include "order/access.h"

/* The bytes that one failed write was to touch. They lie within the range, in the layout that the
 * hash stands for when a view starts at `origin`. */
typedef struct weir_spot {
  weir_range range;
  uint64_t layout_hash;
  uintptr_t origin;
} weir_spot;

typedef struct weir_damage {
  atomic_int count; /* The number of spots. It may be read without the library's lock. */
  weir_status status;
  weir_spot first;
  struct weir_damage_details
      *details; /* This holds the cause and further spots, if memory allowed. */
} weir_damage;

/* Fails, with the cause, if damage lies in what the accesses read, or with `all` in any of them. */
weir_status weir_damage_check(const weir_access *accesses, size_t count, bool all);

/* Damages what `write` touches, with this thread's message as the cause. Needs the library's lock.
 */
void weir_damage_add(const weir_access *write, weir_status status);

/* Applies finished work. If `status` is a failure, everything written is damaged by it. Otherwise
 * each copy or op in turn passes its inputs' damage to its outputs, or heals them. Returns `status`
 * or else the first damage that was read. */
weir_status weir_damage_apply(const weir_access *accesses, size_t count, weir_status status);

#endif
