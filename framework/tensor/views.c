/* Makes views of a tensor. Each call changes a copy of its layout, and shares its memory. */
#include <inttypes.h>

#include "tensor.h"

static weir_status begin(const weir_tensor *tensor, weir_view *view) {
  WEIR_TRY(weir_tensor_check(tensor, "`tensor`"));
  *view = weir_storage_view(&tensor->storage);
  return WEIR_OK;
}

weir_status weir_view_resolve_axis(const weir_view *view, int *axis) {
  WEIR_REQUIRE(*axis >= -view->rank && *axis < view->rank, "axis %d is out of range for rank %d",
               *axis, view->rank);
  if (*axis < 0) *axis += view->rank;
  return WEIR_OK;
}

static void advance(weir_view *view, int64_t elements) {
  if (weir_view_numel(view) > 0)
    view->data = (char *)view->data + elements * weir_width(view->dtype);
}

static int64_t clamp_index(int64_t index, int64_t size, bool backward) {
  if (index < 0) index += size;
  return weir_min(weir_max(index, backward ? -1 : 0), backward ? size - 1 : size);
}

weir_status weir_tensor_slice(const weir_tensor *tensor, int axis, int64_t start, int64_t stop,
                              int64_t step, weir_tensor **out) {
  weir_view view;
  WEIR_TRY(begin(tensor, &view));
  WEIR_TRY(weir_view_resolve_axis(&view, &axis));
  WEIR_REQUIRE(step != 0, "a slice's step can't be 0");
  start = clamp_index(start, view.shape[axis], step < 0);
  stop = clamp_index(stop, view.shape[axis], step < 0);
  int64_t distance = weir_max(step < 0 ? start - stop : stop - start, 0);
  view.shape[axis] = weir_ceil_div(distance, step < 0 ? -weir_max(step, -INT64_MAX) : step);
  if (distance > 0) advance(&view, start * view.strides[axis]);
  if (view.shape[axis] > 1) view.strides[axis] *= step;
  return weir_tensor_alias(tensor, &view, out);
}

weir_status weir_tensor_flip(const weir_tensor *tensor, int axis, weir_tensor **out) {
  return weir_tensor_slice(tensor, axis, INT64_MAX, INT64_MIN, -1, out);
}

weir_status weir_tensor_permute(const weir_tensor *tensor, int rank, const int *axes,
                                weir_tensor **out) {
  weir_view view;
  WEIR_TRY(begin(tensor, &view));
  WEIR_REQUIRE(rank == view.rank, "%d axes were given for a tensor of rank %d", rank, view.rank);
  WEIR_REQUIRE(rank == 0 || axes, "`axes` is NULL");
  unsigned seen = 0;
  for (int i = 0; i < rank; i++) {
    int axis = axes[i];
    WEIR_TRY(weir_view_resolve_axis(&view, &axis));
    WEIR_REQUIRE(!(seen >> axis & 1), "axis %d is repeated in the permutation", axis);
    seen |= 1u << axis;
    view.shape[i] = weir_tensor_shape(tensor)[axis];
    view.strides[i] = weir_tensor_strides(tensor)[axis];
  }
  return weir_tensor_alias(tensor, &view, out);
}

static void swap_axes(weir_view *view, int axis, int other) {
  int64_t size = view->shape[axis], stride = view->strides[axis];
  view->shape[axis] = view->shape[other];
  view->strides[axis] = view->strides[other];
  view->shape[other] = size;
  view->strides[other] = stride;
}

weir_status weir_tensor_transpose(const weir_tensor *tensor, int axis, int other,
                                  weir_tensor **out) {
  weir_view view;
  WEIR_TRY(begin(tensor, &view));
  WEIR_TRY(weir_view_resolve_axis(&view, &axis));
  WEIR_TRY(weir_view_resolve_axis(&view, &other));
  swap_axes(&view, axis, other);
  return weir_tensor_alias(tensor, &view, out);
}

weir_status weir_tensor_select(const weir_tensor *tensor, int axis, int64_t index,
                               weir_tensor **out) {
  weir_view view;
  WEIR_TRY(begin(tensor, &view));
  WEIR_TRY(weir_view_resolve_axis(&view, &axis));
  int64_t size = view.shape[axis];
  WEIR_REQUIRE(index >= -size && index < size,
               "index %" PRId64 " is out of range for axis %d, of size %" PRId64, index, axis,
               size);
  advance(&view, (index < 0 ? index + size : index) * view.strides[axis]);
  for (view.rank--; axis < view.rank; axis++) swap_axes(&view, axis, axis + 1);
  return weir_tensor_alias(tensor, &view, out);
}

weir_status weir_tensor_squeeze(const weir_tensor *tensor, int axis, weir_tensor **out) {
  weir_view view;
  WEIR_TRY(begin(tensor, &view));
  WEIR_TRY(weir_view_resolve_axis(&view, &axis));
  WEIR_REQUIRE(view.shape[axis] == 1, "can't drop axis %d of %s, since its size isn't 1", axis,
               weir_tensor_shape_name(tensor).text);
  return weir_tensor_select(tensor, axis, 0, out);
}

weir_status weir_tensor_unsqueeze(const weir_tensor *tensor, int axis, weir_tensor **out) {
  weir_view view;
  WEIR_TRY(begin(tensor, &view));
  WEIR_REQUIRE(view.rank < WEIR_MAX_RANK, "can't add an axis at rank %d, which is the highest",
               view.rank);
  int last = view.rank++;
  view.shape[last] = view.strides[last] = 1;
  WEIR_TRY(weir_view_resolve_axis(&view, &axis));
  for (int i = last; i > axis; i--) swap_axes(&view, i, i - 1);
  return weir_tensor_alias(tensor, &view, out);
}

/* Sets `view` to the contiguous layout of `shape`, with any -1 worked out. */
static weir_status infer_shape(const weir_view *old, int rank, const int64_t *shape,
                               weir_view *view) {
  int64_t sizes[WEIR_MAX_RANK] = {0}, count = weir_view_numel(old);
  int unknown = -1;
  for (int i = 0; shape && i < rank && i < WEIR_MAX_RANK; i++) {
    WEIR_REQUIRE(shape[i] != -1 || unknown < 0, "only one size of a shape can be -1");
    if (shape[i] == -1) unknown = i;
    sizes[i] = shape[i] == -1 ? 1 : shape[i];
  }
  WEIR_TRY(weir_view_init(view, old->dtype, rank, shape ? sizes : NULL, NULL));
  int64_t known = weir_view_numel(view);
  WEIR_REQUIRE(unknown < 0 ? known == count : known > 0 && count % known == 0,
               "can't reshape %s, with %" PRId64 " elements, to %s",
               weir_shape_name(old->rank, old->shape).text, count,
               weir_shape_name(rank, shape).text);
  if (unknown >= 0) sizes[unknown] = count / known;
  return weir_view_init(view, old->dtype, rank, sizes, NULL);
}

/* From the innermost on, each new axis takes its steps out of an evenly spaced run of old ones. */
static bool restride(const weir_view *old, weir_view *view) {
  int next = old->rank - 1;
  int64_t left = 1, stride = 1;
  for (int i = view->rank - 1; i >= 0; i--) {
    for (; left % view->shape[i] != 0; next--) {
      if (old->shape[next] == 1) continue;
      if (left == 1) stride = old->strides[next];
      if (old->strides[next] != stride * left) return false;
      left *= old->shape[next];
    }
    view->strides[i] = stride;
    stride *= view->shape[i];
    left /= view->shape[i];
  }
  return true;
}

weir_status weir_tensor_reshape(const weir_tensor *tensor, int rank, const int64_t *shape,
                                weir_tensor **out) {
  weir_view old, view;
  WEIR_TRY(begin(tensor, &old));
  WEIR_TRY(infer_shape(&old, rank, shape, &view));
  view.data = old.data;
  WEIR_REQUIRE(
      weir_view_numel(&old) == 0 || restride(&old, &view),
      "reshaping %s with strides %s to %s would need a copy; copy it to a new tensor first",
      weir_tensor_shape_name(tensor).text, weir_shape_name(old.rank, old.strides).text,
      weir_shape_name(rank, shape).text);
  return weir_tensor_alias(tensor, &view, out);
}

weir_status weir_tensor_expand(const weir_tensor *tensor, int rank, const int64_t *shape,
                               weir_tensor **out) {
  weir_view view, like;
  WEIR_TRY(begin(tensor, &view));
  WEIR_TRY(weir_view_init(&like, view.dtype, rank, shape, NULL));
  WEIR_REQUIRE(weir_view_broadcast(&view, &like),
               "can't expand %s to %s: only axes of size 1 broadcast",
               weir_tensor_shape_name(tensor).text, weir_shape_name(rank, shape).text);
  return weir_tensor_alias(tensor, &view, out);
}

/* Counts the last axis's size, and the other axes' strides, in elements of another width. */
static bool rescale(weir_view *view, int64_t from, int64_t to) {
  int last = view->rank - 1;
  if (last < 0 || (view->shape[last] > 1 && view->strides[last] != 1)) return false;
  view->strides[last] = 1;
  for (int i = 0; i <= last; i++) {
    int64_t *value = i == last ? &view->shape[i] : &view->strides[i];
    if (*value * from % to != 0 && (i == last || view->shape[i] > 1)) return false;
    *value = *value * from / to;
  }
  return true;
}

weir_status weir_tensor_bitcast(const weir_tensor *tensor, weir_dtype dtype, weir_tensor **out) {
  weir_view old, view;
  WEIR_TRY(begin(tensor, &old));
  WEIR_TRY(weir_dtype_check(dtype));
  weir_view cast = old;
  int64_t from = weir_width(old.dtype), to = weir_width(dtype);
  WEIR_REQUIRE(from == to || rescale(&cast, from, to),
               "can't bitcast %s %s with strides %s to %s: the last axis must have stride 1, and "
               "its size and the other strides must be whole numbers of the new elements",
               weir_dtype_name(old.dtype), weir_shape_name(old.rank, old.shape).text,
               weir_shape_name(old.rank, old.strides).text, weir_dtype_name(dtype));
  WEIR_TRY(weir_view_init(&view, dtype, cast.rank, cast.shape, cast.strides));
  view.data = old.data;
  return weir_tensor_alias(tensor, &view, out);
}

weir_status weir_tensor_as_strided(const weir_tensor *tensor, int rank, const int64_t *shape,
                                   const int64_t *strides, int64_t offset, weir_tensor **out) {
  weir_view old, view;
  WEIR_TRY(begin(tensor, &old));
  WEIR_TRY(weir_view_init(&view, old.dtype, rank, shape, strides));
  const weir_buffer *buffer = tensor->storage.buffer;
  int64_t first, end;
  weir_view_span(&view, &first, &end);
  bool inside = offset >= -WEIR_MAX_ELEMENTS && offset <= WEIR_MAX_ELEMENTS;
  if (inside && first != end) {
    int64_t at =
        (int64_t)((uintptr_t)old.data - (uintptr_t)buffer->data) + offset * weir_width(old.dtype);
    inside = at + first >= 0 && at + end <= (int64_t)buffer->size;
  }
  WEIR_REQUIRE(inside,
               "the view with shape %s, strides %s and offset %" PRId64
               " reaches outside its buffer of %zu bytes",
               weir_shape_name(rank, shape).text, weir_shape_name(rank, view.strides).text, offset,
               buffer->size);
  view.data = old.data;
  advance(&view, offset);
  return weir_tensor_alias(tensor, &view, out);
}
