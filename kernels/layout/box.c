/* Chooses the shapes of boxes, and cuts loops into them. */
#include "box.h"

/* Returns the extent, at most `limit`, that cuts `size` into the fewest and most even parts. */
static int64_t even_cut(int64_t size, int64_t limit) {
  return size <= limit ? size : weir_ceil_div(size, weir_ceil_div(size, limit));
}

weir_box weir_box_unit(void) {
  weir_box box = {.skew = 0};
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

/* Returns an operand's innermost axis that the box doesn't span, where its runs end, or -1. */
static int open_axis(const weir_box *box, const weir_loop *loop, int operand) {
  int open = -1;
  for (int i = 0; i < loop->rank; i++)
    if (box->extent[i] < loop->axis[i].size &&
        (open < 0 ||
         weir_stride_key(&loop->axis[i], operand) < weir_stride_key(&loop->axis[open], operand)))
      open = i;
  return open;
}

static int64_t run_bytes(const weir_box *box, const weir_loop *loop, int operand, int open) {
  int64_t bytes = weir_element_size(loop, operand);
  for (int i = 0; i < loop->rank; i++)
    if (weir_stride_key(&loop->axis[i], operand) <= weir_stride_key(&loop->axis[open], operand))
      bytes *= box->extent[i];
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

void weir_loop_narrow(weir_loop *loop, int axis, int64_t first, int64_t size) {
  weir_axis *cut = &loop->axis[axis];
  int64_t start = weir_max(first, 0);
  cut->size = weir_min(first + size, cut->size) - start;
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
    loop->data[k] = weir_moved(loop->data[k], start * cut->stride[k]);
  for (int k = 0; k < 2; k++)
    if (cut->entry_step[k]) loop->shifts[k].table += start * cut->entry_step[k];
}

static int64_t boxes_along(const weir_box *box, const weir_loop *loop, int axis) {
  int64_t size = loop->axis[axis].size + (axis == 0 ? box->skew : 0);
  return size <= box->extent[axis] ? 1 : weir_ceil_div(size, box->extent[axis]);
}

int64_t weir_box_count(const weir_box *box, const weir_loop *loop) {
  int64_t count = 1;
  for (int i = 0; i < loop->rank; i++) count *= boxes_along(box, loop, i);
  return count;
}

void weir_box_select(const weir_box *box, const weir_loop *loop, int64_t nth, weir_loop *part) {
  weir_loop_assign(part, loop);
  for (int i = 0; i < loop->rank; i++) {
    int64_t boxes = boxes_along(box, loop, i), skew = i == 0 ? box->skew : 0;
    if (boxes == 1) continue;
    weir_loop_narrow(part, i, nth % boxes * box->extent[i] - skew, box->extent[i]);
    nth /= boxes;
  }
}
