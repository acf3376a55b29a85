/* What one piece of work does to one buffer. */
#ifndef WEIR_ACCESS_H
#define WEIR_ACCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* Addresses from `begin` up to `end`. */
typedef struct weir_range {
  uintptr_t begin, end;
} weir_range;

static inline bool weir_ranges_meet(weir_range a, weir_range b) {
  return a.begin < b.end && b.begin < a.end && a.begin < a.end && b.begin < b.end;
}

static inline bool weir_range_covers(weir_range outer, weir_range inner) {
  return outer.begin <= inner.begin && inner.end <= outer.end;
}

static inline weir_range weir_range_join(weir_range a, weir_range b) {
  return (weir_range){a.begin < b.begin ? a.begin : b.begin, a.end > b.end ? a.end : b.end};
}

typedef struct weir_access {
  struct weir_buffer *buffer;
  weir_range range;
  uint64_t gaps; /* 0 if every byte of the range is touched, else a hash of the layout */
  bool writes;
  bool follows; /* part of the same copy or op as the access before it */

  /* Set while the work is claimed. */
  int entries;                 /* reserved in the buffer's record */
  struct weir_stream *outside; /* the stream of outside code to keep order with */
  LIST_ENTRY(weir_access) link;
} weir_access;

#endif
