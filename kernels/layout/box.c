#include "box.h"

#include <stdlib.h>

/* The extent, at most `limit`, that cuts `size` into the fewest and most even parts. */
static int64_t even_cut(int64_t size, int64_t limit) {
  return size <= limit ? size : weir_ceil_div(size, weir_ceil_div(size, limit));
}

weir_box weir_box_unit(void) {
  weir_box box;
  for (int i = 0; i < WEIR_MAX_RANK; i++) box.extent[i] = 1;
  return box;
}

void weir_box_fill(weir_box *box, const weir_loop *loop, int first, int end, int64_t limit) {
  for (int i = first; i < end; i++) {
    box->extent[i] = even_cut(loop->axis[i].size, limit);
    if (box->extent[i] < loop->axis[i].size) return;
    limit /= box->extent[i];
  }
}

/* Wraps a stride of 0 around to the largest key. */
static uint64_t stride_key(const weir_loop *loop, int axis, int operand) {
  return (uint64_t)llabs(loop->axis[axis].stride[operand]) - 1;
}

/* The axis at which an operand's runs end: its innermost that the box doesn't span, or -1. */
static int open_axis(const weir_box *box, const weir_loop *loop, int operand) {
  int open = -1;
  for (int i = 0; i < loop->rank; i++)
    if (box->extent[i] < loop->axis[i].size &&
        (open < 0 || stride_key(loop, i, operand) < stride_key(loop, open, operand)))
      open = i;
  return open;
}

static int64_t run_bytes(const weir_box *box, const weir_loop *loop, int operand, int open) {
  int64_t bytes = weir_element_size(loop, operand);
  for (int i = 0; i < loop->rank; i++)
    if (stride_key(loop, i, operand) <= stride_key(loop, open, operand)) bytes *= box->extent[i];
  return bytes;
}

weir_box weir_box_fit(const weir_loop *loop, int64_t limit) {
  weir_box box = weir_box_unit();
  for (int64_t count = 1;;) {
    int dst = open_axis(&box, loop, WEIR_DST), src = open_axis(&box, loop, WEIR_SRC);
    if (dst < 0) return box;
    /* Ties go to the destination, where the ends of a run cost more. */
    bool src_is_shorter =
        run_bytes(&box, loop, WEIR_SRC, src) < run_bytes(&box, loop, WEIR_DST, dst);
    int axis = src_is_shorter && loop->axis[src].stride[WEIR_SRC] != 0 ? src : dst;
    int64_t others = count / box.extent[axis];
    int64_t grown = even_cut(loop->axis[axis].size, weir_min(2 * box.extent[axis], limit / others));
    if (grown <= box.extent[axis]) return box;
    box.extent[axis] = grown;
    count = others * grown;
  }
}
