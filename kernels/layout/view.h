/* Declares the checks and measures of views that the library keeps to itself. */
#ifndef WEIR_KERNELS_LAYOUT_VIEW_H
#define WEIR_KERNELS_LAYOUT_VIEW_H

#include "loop.h"

/* A view holds and spans at most this many elements, so byte counts stay far from overflow. */
#define WEIR_MAX_ELEMENTS ((int64_t)1 << 56)

weir_status weir_dtype_check(weir_dtype dtype);

/* Fails unless `from` is `to` or converts to it. */
weir_status weir_conversion_check(weir_dtype from, weir_dtype to);

/* Checks a caller's layout and sets a view, without data, to it. NULL `strides` is contiguous. */
weir_status weir_view_init(weir_view *view, weir_dtype dtype, int rank, const int64_t *shape,
                           const int64_t *strides);

/* Gives `view` the shape of `like` by repeating its missing leading axes and those of size 1.
 * Returns false, and leaves `view` unusable, if the shapes don't allow that. */
bool weir_view_broadcast(weir_view *view, const weir_view *like);

/* Tells whether two views name the same elements, index by index. */
bool weir_views_identical(const weir_view *a, const weir_view *b);

/* Gives the offsets from `data` of the first byte and past the last, or 0 and 0 if it is empty. */
void weir_view_span(const weir_view *view, int64_t *begin, int64_t *end);

/* Returns 0 if the elements fill the span, and otherwise a hash of which bytes they do fill. */
uint64_t weir_view_layout_hash(const weir_view *view);

/* Both are exact, except that a layout too tangled for a short search counts as overlapping. */
bool weir_view_overlaps_itself(const weir_view *view);
bool weir_views_overlap(const weir_view *a, const weir_view *b);

typedef struct weir_shape_text {
  char text[WEIR_MAX_RANK * 22 + 3];
} weir_shape_text;

/* Writes a shape for a message, as in "[2, 3]". */
weir_shape_text weir_shape_name(int rank, const int64_t *shape);

#endif
