/* Builds loops from views, and brings them into their simplest form. */
#include "loop.h"

void weir_loop_describe(weir_loop *loop, const weir_view *const *views, int count) {
  int rank = loop->rank = views[0]->rank;
  for (int i = 0; i < rank; i++) loop->axis[i] = (weir_axis){.size = views[0]->shape[rank - 1 - i]};
  memset(loop->shifts, 0, sizeof loop->shifts);
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) {
    loop->data[k] = k < count ? views[k]->data : NULL;
    loop->dtype[k] = k < count ? views[k]->dtype : WEIR_DTYPE_NONE;
    if (k >= count) continue;
    int64_t size = weir_element_size(loop, k);
    for (int i = 0; i < rank; i++)
      if (loop->axis[i].size > 1) loop->axis[i].stride[k] = views[k]->strides[rank - 1 - i] * size;
  }
}

void weir_loop_init(weir_loop *loop, const weir_view *const *views, int count) {
  weir_loop_describe(loop, views, count);
  weir_loop_simplify(loop, WEIR_DST);
}

static void drop_shifts(weir_loop *loop, int side) {
  loop->axis[weir_indexed_axis(loop, side)].entry_step[side] = 0;
  loop->shifts[side].table = NULL;
}

void weir_loop_fold_shifts(weir_loop *loop, int side) {
  const weir_shifts *shifts = &loop->shifts[side];
  loop->data[side] = weir_moved(loop->data[side], *shifts->table * shifts->unit);
  drop_shifts(loop, side);
}

static void turn(weir_loop *loop, weir_axis *axis) {
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) {
    loop->data[k] = weir_moved(loop->data[k], (axis->size - 1) * axis->stride[k]);
    axis->stride[k] = -axis->stride[k];
  }
  for (int k = 0; k < 2; k++) {
    if (axis->entry_step[k]) loop->shifts[k].table += (axis->size - 1) * axis->entry_step[k];
    axis->entry_step[k] = -axis->entry_step[k];
  }
}

static bool continues(const weir_axis *inner, const weir_axis *outer) {
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
    if (inner->stride[k] * inner->size != outer->stride[k]) return false;
  return !weir_axis_is_indexed(inner) && !weir_axis_is_indexed(outer);
}

void weir_loop_simplify(weir_loop *loop, int by) {
  for (int k = 0; k < 2; k++)
    if (loop->shifts[k].table && loop->axis[weir_indexed_axis(loop, k)].size == 1)
      weir_loop_fold_shifts(loop, k);
  int sorted = 0;
  for (int i = 0; i < loop->rank; i++) {
    weir_axis axis = loop->axis[i];
    if (axis.size == 1) continue;
    if (axis.stride[by] < 0) turn(loop, &axis);
    int at = sorted++;
    for (; at > 0 && weir_stride_key(&loop->axis[at - 1], by) > weir_stride_key(&axis, by); at--)
      loop->axis[at] = loop->axis[at - 1];
    loop->axis[at] = axis;
  }
  loop->rank = 1;
  for (int i = 1; i < sorted; i++) {
    weir_axis *inner = &loop->axis[loop->rank - 1];
    if (continues(inner, &loop->axis[i]))
      inner->size *= loop->axis[i].size;
    else
      loop->axis[loop->rank++] = loop->axis[i];
  }
  if (sorted > 0) return;
  loop->axis[0] = (weir_axis){.size = 1};
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) loop->axis[0].stride[k] = weir_element_size(loop, k);
}

void weir_loop_keep_pair(weir_loop *loop, int dst, int src) {
  memcpy(loop->data, (char *[]){loop->data[dst], loop->data[src], NULL}, sizeof loop->data);
  memcpy(loop->dtype, (weir_dtype[]){loop->dtype[dst], loop->dtype[src], WEIR_DTYPE_NONE},
         sizeof loop->dtype);
  for (weir_axis *axis = loop->axis; axis < loop->axis + loop->rank; axis++)
    *axis = (weir_axis){axis->size, .stride = {axis->stride[dst], axis->stride[src]}};
  weir_loop_simplify(loop, WEIR_DST);
}

bool weir_loop_is_dense(const weir_loop *loop, int operand) {
  if (operand <= WEIR_SRC && loop->shifts[operand].table) return false;
  int64_t next = weir_element_size(loop, operand);
  for (int i = 0; i < loop->rank; i++) {
    if (loop->axis[i].size > 1 && loop->axis[i].stride[operand] != next) return false;
    next *= loop->axis[i].size;
  }
  return true;
}

void weir_loop_set_dense(weir_loop *loop, int operand, void *data, weir_dtype dtype) {
  if (operand <= WEIR_SRC && loop->shifts[operand].table) drop_shifts(loop, operand);
  loop->data[operand] = data;
  loop->dtype[operand] = dtype;
  int64_t next = weir_element_size(loop, operand);
  for (int i = 0; i < loop->rank; i++) {
    loop->axis[i].stride[operand] = next;
    next *= loop->axis[i].size;
  }
}
