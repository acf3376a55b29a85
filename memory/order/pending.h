/* The work pending on one buffer. All of it needs the library's lock. */
#ifndef WEIR_RECORD_H
#define WEIR_RECORD_H

#include "access.h"
#include "stream/timeline.h"

typedef struct weir_pending_entry {
  weir_range range;
  weir_mark mark;
  bool writes;
  bool whole;     /* it writes every byte of the range, after all conflicting work */
  bool inherited; /* it never touches the range, but the data there is lost if it is */
} weir_pending_entry;

typedef struct weir_pending_list {
  weir_pending_entry *entries; /* oldest first */
  int count, capacity;
  weir_pending_entry first_entries[4];
} weir_pending_list;

void weir_pending_init(weir_pending_list *record);
void weir_pending_free(weir_pending_list *record);

/* Makes room, so that `more` calls of weir_pending_add can't fail. */
weir_status weir_pending_reserve(weir_pending_list *record, int more);

/* Enters work, and drops the entries that it makes needless. */
void weir_pending_add(weir_pending_list *record, weir_pending_entry entry);

/* Marks found pending during one search, which spare it queries about later steps. */
typedef struct weir_stalls {
  weir_mark marks[8];
  int count;
} weir_stalls;

/* Tells whether no work on the memory is pending, other than on `except`, which may be NULL. */
bool weir_pending_is_idle(const weir_pending_list *record, const weir_timeline *except,
                          weir_stalls *stalls);

/* Some work that is pending on a CPU stream, or the zero mark. */
weir_mark weir_pending_cpu_work(const weir_pending_list *record);

/* For a block's next user, to whom a loss of the old data is nothing. */
void weir_pending_forget_data(weir_pending_list *record);

/* Takes out one entry whose work is lost. False if there is none. */
bool weir_pending_take_lost(weir_pending_list *record, weir_pending_entry *out);

#endif
