/* The checked indices of indexed views. They never change, so views with equal ones share them. */
#ifndef WEIR_FRAMEWORK_TENSOR_INDICES_H
#define WEIR_FRAMEWORK_TENSOR_INDICES_H

#include "buffer.h"

typedef struct weir_indices {
  int64_t count;     /* There is at least one. */
  int64_t low, high; /* These are the least and the greatest index. */
  /* This holds index i minus i, for each i. It is a buffer so that it outlasts queued work. */
  weir_buffer *shifts;
  /* This is a hash of the set of indices. It is 0 until they have been found to be distinct. */
  _Atomic uint64_t hash;

  /* The library's lock guards these. */
  int references;
  LIST_ENTRY(weir_indices) link;
} weir_indices;

static inline const int64_t *weir_indices_shifts(const weir_indices *indices) {
  return (const int64_t *)indices->shifts->data;
}

/* Scrambles a number, for a hash. */
static inline uint64_t weir_mix(uint64_t value) {
  value *= 0x9e3779b97f4a7c15u;
  return (value ^ value >> 29) * 0x9e3779b97f4a7c15u;
}

/* Makes room for `count` indices, with one reference. */
weir_status weir_indices_create(int64_t count, weir_indices **out);

/* Checks `values` against the size of an axis, and takes them in. They may lie in the shifts' own
 * memory. If a live view has the same ones, `*self` is released and replaced with those. */
weir_status weir_indices_fill(weir_indices **self, const int64_t *values, bool is_signed,
                              int64_t size);

/* NULL is ignored. */
void weir_indices_release(weir_indices *indices);

/* These two take time and memory that grow with the count alone. The first sets `hash`, or fails
 * with a message that begins with `name` if an index is repeated. The second says yes if it lacks
 * the memory to tell. */
weir_status weir_indices_check_distinct(weir_indices *indices, const char *name);
bool weir_indices_meet(const weir_indices *a, const weir_indices *b);

#endif
