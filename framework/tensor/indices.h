/* The indices of an indexed view, and the questions that a copy asks about them. */
#ifndef WEIR_FRAMEWORK_TENSOR_INDICES_H
#define WEIR_FRAMEWORK_TENSOR_INDICES_H

#include "buffer.h"
#include "layout/view.h"

/* They go with a view that has at least one element. Along `axis`, it has their count as its size,
 * but keeps the start and the stride of the tensor that it was taken from. */
typedef struct weir_indices {
  int axis;
  int64_t count;
  int64_t low, high; /* These are the least and the greatest index. */
  /* This holds index i minus i, for each i. It is a buffer so that it outlasts queued work. */
  weir_buffer *shifts;
  /* Only a destination needs these, so they are worked out when the view is first used as one. */
  atomic_bool are_distinct;
  _Atomic uint64_t layout_hash;
} weir_indices;

static inline const int64_t *weir_indices_shifts(const weir_indices *indices) {
  return (const int64_t *)indices->shifts->data;
}

/* NULL is ignored. */
void weir_indices_free(weir_indices *indices);

/* Returns the slice from the least index to the greatest, or the view itself if `indices` is NULL.
 */
weir_view weir_indices_hull(const weir_indices *indices, const weir_view *view);

/* Fails, with a message that begins with `name`, if an index is repeated. */
weir_status weir_indices_check_distinct(weir_indices *indices, const weir_view *view,
                                        const char *name);

/* This is exact for two views that take from the same layout along the same axis. Others count as
 * overlapping if their hulls do. One of the indices may be NULL. */
bool weir_indexed_views_overlap(const weir_view *a, const weir_indices *a_indices,
                                const weir_view *b, const weir_indices *b_indices);

#endif
