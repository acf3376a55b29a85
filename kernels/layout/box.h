/* Cuts a loop into boxes of one shape, given as an extent along each axis. */
#ifndef WEIR_BOX_H
#define WEIR_BOX_H

#include "base/base.h"
#include "loop.h"

typedef struct weir_box {
  int64_t extent[WEIR_MAX_RANK];
} weir_box;

/* Where a box starts: an index along each axis, and the bytes that this is into each side. */
typedef struct weir_cursor {
  int64_t index[WEIR_MAX_RANK];
  int64_t dst, src;
} weir_cursor;

/* One element. */
weir_box weir_box_unit(void);

/* Grows a unit box along axes [first, end), innermost first, to at most `limit` elements. */
void weir_box_fill(weir_box *box, const weir_loop *loop, int first, int end, int64_t limit);

/* A box of at most `limit` elements with about equally long runs of bytes on both sides. */
weir_box weir_box_fit(const weir_loop *loop, int64_t limit);

/* Steps to the next box, and tells whether there is one. The last box along an axis steps back to
 * overlap its neighbour: copying a few elements twice spares every kernel the edge cases. */
static inline bool weir_box_next(const weir_box *box, const weir_loop *loop, weir_cursor *at) {
  for (int i = 0; i < loop->rank; i++) {
    int64_t left = loop->axis[i].size - box->extent[i] - at->index[i];
    int64_t step = left > 0 ? weir_min(left, box->extent[i]) : -at->index[i];
    at->index[i] += step;
    at->dst += step * loop->axis[i].stride[WEIR_DST];
    at->src += step * loop->axis[i].stride[WEIR_SRC];
    if (left > 0) return true;
  }
  return false;
}

static inline int64_t weir_widest_size(const weir_loop *loop) {
  return weir_max(weir_element_size(loop, WEIR_DST), weir_element_size(loop, WEIR_SRC));
}

#endif
