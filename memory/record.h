/* The work pending on one buffer. All of it needs the library's lock. */
#ifndef WEIR_RECORD_H
#define WEIR_RECORD_H

#include "access.h"
#include "timeline.h"

typedef struct weir_pending {
  weir_range range;
  weir_mark mark;
  bool writes;
  bool whole;     /* it writes every byte of the range, after all conflicting work */
  bool inherited; /* it never touches the range, but the data there is lost if it is */
} weir_pending;

typedef struct weir_record {
  weir_pending *entries; /* oldest first */
  int count, capacity;
  weir_pending first_entries[4];
} weir_record;

void weir_record_init(weir_record *record);
void weir_record_free(weir_record *record);

/* Makes room, so that `more` calls of weir_record_add can't fail. */
weir_status weir_record_reserve(weir_record *record, int more);

/* Enters work, and drops the entries that it makes needless. */
void weir_record_add(weir_record *record, weir_pending entry);

/* Marks found pending during one search, which spare it queries about later steps. */
typedef struct weir_stalls {
  weir_mark marks[8];
  int count;
} weir_stalls;

/* Tells whether no work on the memory is pending, other than on `except`, which may be NULL. */
bool weir_record_is_idle(const weir_record *record, const weir_timeline *except,
                         weir_stalls *stalls);

/* Some work that is pending on a CPU stream, or the zero mark. */
weir_mark weir_record_cpu_work(const weir_record *record);

/* For a block's next user, to whom a loss of the old data is nothing. */
void weir_record_forget_data(weir_record *record);

/* Takes out one entry whose work is lost. False if there is none. */
bool weir_record_take_lost(weir_record *record, weir_pending *out);

#endif
