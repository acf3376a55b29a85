/* An access is what one piece of work does to one buffer: it reads or writes a range of bytes. */
#ifndef WEIR_ORDER_ACCESS_H
#define WEIR_ORDER_ACCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* The addresses from `begin` up to, but not including, `end`. */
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

/* The layout hash of a view that touches every byte of its range. */
#define WEIR_DENSE 0

typedef struct weir_access {
  struct weir_buffer *buffer;
  weir_range range;     /* This bounds the bytes that are touched. */
  uint64_t layout_hash; /* Views that skip the same bytes of a range have the same hash. */
  bool writes;
  bool same_operation;          /* It belongs to the same copy or op as the access before it. */
  LIST_ENTRY(weir_access) link; /* While it is claimed, it is in its buffer's list of claims. */
} weir_access;

static inline bool weir_access_overwrites(const weir_access *access) {
  return access->writes && access->layout_hash == WEIR_DENSE;
}

static inline bool weir_access_conflicts(const weir_access *access, weir_range range, bool writes) {
  return (access->writes || writes) && weir_ranges_meet(access->range, range);
}

#endif
