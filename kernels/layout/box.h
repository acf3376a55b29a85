/* Cuts a loop into boxes, which are blocks of its elements with an extent along each axis. */
#ifndef WEIR_KERNELS_LAYOUT_BOX_H
#define WEIR_KERNELS_LAYOUT_BOX_H

#include "loop.h"

typedef struct weir_box {
  int64_t extent[WEIR_MAX_RANK];
  int64_t skew; /* weir_box_select starts the first box this many elements before axis 0 does. */
} weir_box;

/* A cursor says where a box starts, as an index along each axis and as bytes into each side. */
typedef struct weir_cursor {
  int64_t index[WEIR_MAX_RANK];
  int64_t dst, src;
} weir_cursor;

/* Returns the box that holds one element. */
weir_box weir_box_unit(void);

/* Grows a unit box along axes [first, end), innermost first, to at most `limit` elements. */
void weir_box_fill(weir_box *box, const weir_loop *loop, int first, int end, int64_t limit);

/* Returns a box of at most `limit` elements, whose runs are about as long on both sides. */
weir_box weir_box_fit(const weir_loop *loop, int64_t limit);

/* Keeps `size` indices of an axis from `first` on, without those that lie outside the axis. */
void weir_loop_narrow(weir_loop *loop, int axis, int64_t first, int64_t size);

/* Counts the boxes that cover a loop without overlap. Those at its edges may be smaller. */
int64_t weir_box_count(const weir_box *box, const weir_loop *loop);

/* Sets `part` to the loop over the `nth` of those boxes. The count runs fastest along axis 0. */
void weir_box_select(const weir_box *box, const weir_loop *loop, int64_t nth, weir_loop *part);

/* Steps to the next whole box, and tells whether there is one. The last box along an axis steps
 * back to overlap its neighbour, since copying a few elements twice spares the edge cases. */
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
