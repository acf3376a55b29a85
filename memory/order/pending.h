/* A buffer's pending list holds the work on it that may not have finished yet. Later work looks
 * there for what it must wait for. Unless noted, these functions need the library's lock. */
#ifndef WEIR_ORDER_PENDING_H
#define WEIR_ORDER_PENDING_H

#include "access.h"
#include "base/array.h"
#include "stream/timeline.h"

typedef struct weir_pending_entry {
  weir_range range;
  weir_mark mark;
  bool writes;
  bool overwrites; /* It writes every byte of the range, after all conflicting work. */
} weir_pending_entry;

/* The oldest entry comes first. */
typedef WEIR_ARRAY(weir_pending_entry, 1) weir_pending_list;

/* Enters work for which there is room, and drops the entries that it makes needless. Returns true
 * if the list has grown long, in which case the caller should call weir_pending_poll. */
bool weir_pending_add(weir_pending_list *list, weir_pending_entry entry);

/* Asks the driver which of the oldest entries are done. It is called without the lock. */
void weir_pending_poll(const weir_pending_list *list);

/* Drops the entries that are done or lost, and returns the mark of the latest that is left. */
weir_mark weir_pending_prune(weir_pending_list *list);

/* Returns a step that is still pending on a CPU stream, or else the zero mark. */
weir_mark weir_pending_on_cpu(const weir_pending_list *list);

/* A set of marks that keeps only the latest one of each timeline. It needs no lock. */
typedef WEIR_ARRAY(weir_mark, 4) weir_marks;
weir_status weir_marks_add(weir_marks *marks, weir_mark mark);

#endif
