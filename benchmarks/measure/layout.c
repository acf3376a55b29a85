/* Turns a shape, a slice and a permutation, given as text, into a view's strides. */
#include "layout.h"

#include <stdlib.h>
#include <string.h>

/* Far beyond any memory, and small enough that byte counts and strides can't overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 48)

layout layout_dense(int rank, const int64_t *shape, int64_t offset) {
  layout dense = {.rank = rank, .offset = offset, .extent = 1};
  for (int axis = rank - 1; axis >= 0; axis--) {
    dense.shape[axis] = shape[axis];
    dense.strides[axis] = dense.extent;
    dense.extent *= shape[axis];
  }
  dense.extent += offset;
  return dense;
}

int64_t layout_numel(const layout *view) {
  int64_t count = 1;
  for (int axis = 0; axis < view->rank; axis++) count *= view->shape[axis];
  return count;
}

/* Steps over spaces and then, if it is there, one of `marks`. */
static bool skip(const char **text, const char *marks) {
  *text += strspn(*text, " ");
  bool found = **text && strchr(marks, **text);
  *text += found;
  return found;
}

/* Reads a number if there is one. */
static bool read_number(const char **text, int64_t *out) {
  char *end;
  int64_t value = strtoll(*text, &end, 10);
  if (end == *text) return false;
  *text = end;
  *out = larger(-2 * MAX_ELEMENTS, smaller(value, 2 * MAX_ELEMENTS));
  return true;
}

static bool at_end(const char *text) {
  skip(&text, ")]");
  return text[strspn(text, " ")] == '\0';
}

static weir_status read_list(const char *what, const char *list, int64_t *values, int *count) {
  const char *text = list;
  skip(&text, "([");
  *count = 0;
  for (int64_t value; read_number(&text, &value); skip(&text, ",xX")) {
    if (*count == WEIR_MAX_RANK)
      return weir_fail(WEIR_ERROR_INVALID, "the %s '%s' has more than %d axes", what, list,
                       WEIR_MAX_RANK);
    values[(*count)++] = value;
  }
  if (*count > 0 && at_end(text)) return WEIR_OK;
  return weir_fail(WEIR_ERROR_INVALID, "the %s '%s' isn't whole numbers joined by 'x' or ','", what,
                   list);
}

static weir_status read_shape(const char *text, int64_t offset, layout *out) {
  int64_t shape[WEIR_MAX_RANK], count = 1;
  int rank;
  TRY(read_list("shape", text, shape, &rank));
  for (int axis = 0; axis < rank; axis++) {
    if (shape[axis] < 1)
      return weir_fail(WEIR_ERROR_INVALID, "the shape '%s' has a size below 1", text);
    if (shape[axis] > MAX_ELEMENTS / count)
      return weir_fail(WEIR_ERROR_INVALID, "the shape '%s' doesn't fit in any memory", text);
    count *= shape[axis];
  }
  *out = layout_dense(rank, shape, offset);
  return WEIR_OK;
}

static int64_t read_bound(const char **text, int64_t size, int64_t absent) {
  int64_t bound;
  if (!read_number(text, &bound)) return absent;
  return bound < 0 ? bound + size : bound;
}

/* Applies one "start:stop:step". Returns false if the text is something else. */
static bool slice_axis(const char **text, layout *view, int axis) {
  int64_t size = view->shape[axis], step = 1, start = read_bound(text, size, INT64_MAX);
  if (!skip(text, ":")) return false;
  int64_t stop = read_bound(text, size, INT64_MAX);
  if (skip(text, ":")) read_number(text, &step);
  if (step == 0) return false;
  int64_t low = step > 0 ? 0 : -1, high = low + size;
  start = start == INT64_MAX ? (step > 0 ? low : high) : larger(low, smaller(start, high));
  stop = stop == INT64_MAX ? (step > 0 ? high : low) : larger(low, smaller(stop, high));
  int64_t span = step > 0 ? stop - start : start - stop;
  view->shape[axis] = span > 0 ? (span - 1) / llabs(step) + 1 : 0;
  view->offset += start * view->strides[axis];
  if (view->shape[axis] > 1) view->strides[axis] *= step;
  return true;
}

static weir_status apply_slice(const char *slice, layout *view) {
  const char *text = slice;
  skip(&text, "([");
  for (int axis = 0; !at_end(text); axis++) {
    if (axis == view->rank)
      return weir_fail(WEIR_ERROR_INVALID, "the slice '%s' has more axes than the shape's %d",
                       slice, view->rank);
    if (!slice_axis(&text, view, axis) || !(skip(&text, ",") || at_end(text)))
      return weir_fail(WEIR_ERROR_INVALID,
                       "axis %d of the slice '%s' isn't start:stop:step with a nonzero step", axis,
                       slice);
    if (view->shape[axis] == 0)
      return weir_fail(WEIR_ERROR_INVALID, "the slice '%s' leaves nothing of axis %d", slice, axis);
  }
  return WEIR_OK;
}

static weir_status apply_permutation(const char *text, layout *view) {
  int64_t axes[WEIR_MAX_RANK];
  int count;
  TRY(read_list("permutation", text, axes, &count));
  const layout before = *view;
  bool seen[WEIR_MAX_RANK] = {false};
  int i = 0;
  for (; i < count; i++) {
    int64_t axis = axes[i] < 0 ? axes[i] + before.rank : axes[i];
    if (axis < 0 || axis >= before.rank || seen[axis]) break;
    seen[axis] = true;
    view->shape[i] = before.shape[axis];
    view->strides[i] = before.strides[axis];
  }
  if (count == before.rank && i == count) return WEIR_OK;
  return weir_fail(WEIR_ERROR_INVALID, "the permutation '%s' must name each of axes 0 to %d once",
                   text, before.rank - 1);
}

weir_status layout_parse(const char *shape, const char *slice, const char *permute, int64_t offset,
                         layout *out) {
  TRY(read_shape(shape, offset, out));
  if (slice) TRY(apply_slice(slice, out));
  return permute ? apply_permutation(permute, out) : WEIR_OK;
}
