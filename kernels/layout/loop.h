/* A loop nest over the elements of up to three views of one shape: the layout code that copies and
 * ops share. Operand 0 is the one written. */
#ifndef WEIR_LOOP_H
#define WEIR_LOOP_H

#include <string.h>
#include <weir/view.h>

#define WEIR_LOOP_OPERANDS 3
enum { WEIR_DST, WEIR_SRC };

/* weir_dtype_size for a dtype that is known to be valid, inline since planning asks so often. */
extern const uint8_t weir_dtype_widths[WEIR_DTYPE_COUNT];
static inline int64_t weir_width(weir_dtype dtype) { return weir_dtype_widths[dtype]; }

typedef struct weir_axis {
  int64_t size;
  int64_t stride[WEIR_LOOP_OPERANDS]; /* in bytes; 0 for operands that the loop lacks */
} weir_axis;

typedef struct weir_loop {
  char *data[WEIR_LOOP_OPERANDS];
  weir_dtype dtype[WEIR_LOOP_OPERANDS];
  int rank;
  weir_axis axis[WEIR_MAX_RANK]; /* innermost first */
} weir_loop;

static inline int64_t weir_element_size(const weir_loop *loop, int which) {
  return weir_width(loop->dtype[which]);
}

/* The simplified loop, led by operand 0, over `count` views of one shape with at least one
 * element. */
void weir_loop_init(weir_loop *loop, const weir_view *const *views, int count);

/* Drops axes of size 1, turns axes so that no stride of `leader` is negative, sorts them by its
 * strides with zeros last, and merges neighbours where every operand allows. The rank ends at 1 or
 * more: a single element is one axis of size 1 with each operand's element size as its stride. */
void weir_loop_simplify(weir_loop *loop, int leader);

/* Copies the part of a loop that is in use. */
static inline void weir_loop_assign(weir_loop *to, const weir_loop *from) {
  memcpy(to, from, offsetof(weir_loop, axis) + (size_t)from->rank * sizeof(weir_axis));
}

static inline int64_t weir_loop_numel(const weir_loop *loop) {
  int64_t count = 1;
  for (int i = 0; i < loop->rank; i++) count *= loop->axis[i].size;
  return count;
}

/* Tells whether an operand's elements follow each other in the loop's order, without gaps. */
bool weir_loop_is_dense(const weir_loop *loop, int operand);

/* Replaces an operand with a dense array at `data`, in the loop's order. */
void weir_loop_set_dense(weir_loop *loop, int operand, void *data, weir_dtype dtype);

#endif
