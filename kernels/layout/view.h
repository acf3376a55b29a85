/* Checks and measures of views. */
#ifndef WEIR_LAYOUT_H
#define WEIR_LAYOUT_H

#include "loop.h"

/* The most elements in a view, and between its ends. Byte counts then stay far from overflow. */
#define WEIR_MAX_ELEMENTS ((int64_t)1 << 56)

weir_status weir_dtype_check(weir_dtype dtype);

/* Fails unless `from` is `to` or converts to it. */
weir_status weir_conversion_check(weir_dtype from, weir_dtype to);

/* Checks a caller's layout and sets a view, without data, to it. NULL `strides` is contiguous. */
weir_status weir_view_init(weir_view *view, weir_dtype dtype, int rank, const int64_t *shape,
                           const int64_t *strides);

bool weir_views_same_shape(const weir_view *a, const weir_view *b);

/* Tells whether two views name the same elements, index by index. */
bool weir_views_identical(const weir_view *a, const weir_view *b);

/* The byte offsets, from `data`, of the first byte and past the last. Both 0 if it is empty. */
void weir_view_span(const weir_view *view, int64_t *begin, int64_t *end);

/* 0 if the elements fill the span, else a hash of which bytes they do fill. */
uint64_t weir_view_layout_hash(const weir_view *view);

/* Both are exact, except that a layout too tangled for a short search counts as overlapping. */
bool weir_view_overlaps_itself(const weir_view *view);
bool weir_views_overlap(const weir_view *a, const weir_view *b);

typedef struct weir_shape_text {
  char text[WEIR_MAX_RANK * 22 + 3];
} weir_shape_text;

/* Such as "[2, 3]". */
weir_shape_text weir_shape_name(int rank, const int64_t *shape);

#endif
