/* A loop visits the elements of up to three views of one shape, which are called its operands.
 * Copies and ops both describe their work this way. Operand 0 is the one that is written. */
#ifndef WEIR_KERNELS_LAYOUT_LOOP_H
#define WEIR_KERNELS_LAYOUT_LOOP_H

#include <string.h>
#include <weir/view.h>

#include "base/base.h"

#define WEIR_LOOP_OPERANDS 3
enum { WEIR_DST, WEIR_SRC };

/* weir_width is weir_dtype_size for a valid dtype. It is inline because planning asks so often. */
extern const uint8_t weir_dtype_widths[WEIR_DTYPE_COUNT];
static inline int64_t weir_width(weir_dtype dtype) { return weir_dtype_widths[dtype]; }

typedef struct weir_axis {
  int64_t size;
  int64_t stride[WEIR_LOOP_OPERANDS]; /* They are in bytes, and 0 for absent operands. */
  int entry_step[2]; /* A step moves this far in each side's shifts: 1 or -1 if they belong here. */
} weir_axis;

/* Either side of a copy may be indexed along one axis. Step i then lies `table[i] * unit` bytes
 * from where the stride alone would put it. So a loop is cut and reordered as if it were plain, and
 * consecutive indices show as equal shifts. */
typedef struct weir_shifts {
  const int64_t *table; /* This is in host memory, or is NULL for a plain operand. */
  int64_t unit;
  /* A GPU finds its own copy of the table this many bytes further on. If this is 0, it has none. */
  intptr_t to_gpu;
} weir_shifts;

typedef struct weir_loop {
  char *data[WEIR_LOOP_OPERANDS];
  weir_dtype dtype[WEIR_LOOP_OPERANDS];
  int rank;
  weir_shifts shifts[2];
  weir_axis axis[WEIR_MAX_RANK]; /* The innermost axis comes first. */
} weir_loop;

/* Until its shift is added, an indexed position may lie anywhere, even past the ends of the address
 * space. C leaves that undefined for pointers, so an operand's address moves as an integer. */
static inline char *weir_moved(char *data, int64_t bytes) {
  return (char *)((uintptr_t)data + (uintptr_t)bytes);
}

static inline const int64_t *weir_shifts_on_gpu(const weir_shifts *shifts) {
  return (const int64_t *)((uintptr_t)shifts->table + (uintptr_t)shifts->to_gpu);
}

static inline bool weir_loop_is_indexed(const weir_loop *loop) {
  return loop->shifts[WEIR_DST].table || loop->shifts[WEIR_SRC].table;
}

static inline bool weir_axis_is_indexed(const weir_axis *axis) {
  return axis->entry_step[WEIR_DST] || axis->entry_step[WEIR_SRC];
}

/* Returns the axis along which a side is indexed. */
static inline int weir_indexed_axis(const weir_loop *loop, int side) {
  int axis = 0;
  while (!loop->axis[axis].entry_step[side]) axis++;
  return axis;
}

/* Makes a side plain, if all of its shifts are the same as the first. */
void weir_loop_fold_shifts(weir_loop *loop, int side);

static inline int64_t weir_element_size(const weir_loop *loop, int which) {
  return weir_width(loop->dtype[which]);
}

/* Sorting by this key puts an operand's shortest strides first, and strides of 0 last. */
static inline uint64_t weir_stride_key(const weir_axis *axis, int which) {
  return (uint64_t)__builtin_llabs(axis->stride[which]) - 1;
}

/* Makes the loop over `count` views of one shape, none empty, and simplifies it by WEIR_DST. */
void weir_loop_init(weir_loop *loop, const weir_view *const *views, int count);

/* Does the same, but leaves the views' axes as they are, with the last one first. */
void weir_loop_describe(weir_loop *loop, const weir_view *const *views, int count);

/* Puts a loop in the memory order of operand `by`. It drops axes of size 1, reverses those on which
 * `by` runs backward, sorts by weir_stride_key, and merges neighbours where every operand allows. A
 * single element ends as one axis of size 1, with each operand's element size as its stride. */
void weir_loop_simplify(weir_loop *loop, int by);

/* Turns a plain loop into the simplified copy from its operand `src` to its operand `dst`. */
void weir_loop_keep_pair(weir_loop *loop, int dst, int src);

/* Copies the part of a loop that is in use. */
static inline void weir_loop_assign(weir_loop *to, const weir_loop *from) {
  memcpy(to, from, offsetof(weir_loop, axis) + (size_t)from->rank * sizeof(weir_axis));
}

static inline int64_t weir_loop_numel(const weir_loop *loop) {
  int64_t count = 1;
  for (int i = 0; i < loop->rank; i++) count *= loop->axis[i].size;
  return count;
}

/* Tells whether an operand's elements lie side by side in the loop's order. */
bool weir_loop_is_dense(const weir_loop *loop, int operand);

/* Replaces an operand with a dense array at `data`, in the loop's order. */
void weir_loop_set_dense(weir_loop *loop, int operand, void *data, weir_dtype dtype);

#endif
