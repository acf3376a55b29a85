/* Checks, compares and measures views. */
#include "view.h"

#include <inttypes.h>
#include <stdio.h>

weir_status weir_dtype_check(weir_dtype dtype) {
  WEIR_REQUIRE(dtype != WEIR_DTYPE_NONE, "a dtype is needed here, but none was given");
  WEIR_REQUIRE(weir_dtype_size(dtype) > 0, "dtype %d is no element type", (int)dtype);
  return WEIR_OK;
}

weir_status weir_conversion_check(weir_dtype from, weir_dtype to) {
  if (from == to || (from < WEIR_COMPLEX64 && to < WEIR_COMPLEX64)) return WEIR_OK;
  return WEIR_FAIL(
      WEIR_ERROR_UNSUPPORTED, "no conversion from %s to %s: %s is moved but not converted",
      weir_dtype_name(from), weir_dtype_name(to), weir_dtype_name(from > to ? from : to));
}

weir_shape_text weir_shape_name(int rank, const int64_t *shape) {
  weir_shape_text name = {"["};
  size_t length = 1;
  for (int i = 0; i < rank; i++)
    length += (size_t)snprintf(name.text + length, sizeof name.text - length, "%s%" PRId64,
                               i ? ", " : "", shape[i]);
  name.text[length] = ']';
  return name;
}

static weir_status set_strides(weir_view *view, const int64_t *strides) {
  int64_t span = 0;
  for (int i = 0; i < view->rank; i++) {
    int64_t stride = strides[i], steps = view->shape[i] - 1, reach = 0;
    bool too_long = stride < -WEIR_MAX_ELEMENTS || stride > WEIR_MAX_ELEMENTS;
    if (steps > 0) {
      too_long = too_long || __builtin_mul_overflow(steps, stride < 0 ? -stride : stride, &reach);
      WEIR_REQUIRE(!too_long && reach <= WEIR_MAX_ELEMENTS - span,
                   "the strides %s overflow: a tensor spans at most 2^56 elements",
                   weir_shape_name(view->rank, strides).text);
      span += reach;
    }
    view->strides[i] = too_long ? 0 : stride; /* An axis without steps may have any stride. */
  }
  return WEIR_OK;
}

weir_status weir_view_init(weir_view *view, weir_dtype dtype, int rank, const int64_t *shape,
                           const int64_t *strides) {
  WEIR_TRY(weir_dtype_check(dtype));
  WEIR_REQUIRE(rank >= 0 && rank <= WEIR_MAX_RANK, "rank %d is outside 0 to %d", rank,
               WEIR_MAX_RANK);
  WEIR_REQUIRE(rank == 0 || shape, "`shape` is NULL, but the rank is %d", rank);
  *view = (weir_view){.dtype = dtype, .rank = rank};
  int64_t count = 1;
  for (int i = rank - 1; i >= 0; i--) {
    WEIR_REQUIRE(shape[i] >= 0, "the shape %s has a negative size",
                 weir_shape_name(rank, shape).text);
    view->shape[i] = shape[i];
    view->strides[i] = count;
    WEIR_REQUIRE(!__builtin_mul_overflow(count, weir_max(shape[i], 1), &count) &&
                     count <= WEIR_MAX_ELEMENTS,
                 "the shape %s overflows: a tensor has at most 2^56 elements",
                 weir_shape_name(rank, shape).text);
  }
  return strides ? set_strides(view, strides) : WEIR_OK;
}

int64_t weir_view_numel(const weir_view *view) {
  if (!view) return 0;
  int64_t count = 1;
  for (int i = 0; i < view->rank; i++) count *= view->shape[i];
  return count;
}

bool weir_view_is_contiguous(const weir_view *view) {
  if (weir_view_numel(view) == 0) return true;
  int64_t next = 1;
  for (int i = view->rank - 1; i >= 0; i--) {
    if (view->shape[i] > 1 && view->strides[i] != next) return false;
    next *= view->shape[i];
  }
  return true;
}

static bool same_shape(const weir_view *a, const weir_view *b) {
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++)
    if (a->shape[i] != b->shape[i]) return false;
  return true;
}

bool weir_view_broadcast(weir_view *view, const weir_view *like) {
  int added = like->rank - view->rank;
  view->rank = like->rank;
  for (int i = like->rank - 1, from = i - added; i >= 0; i--, from--) {
    bool kept = from >= 0 && view->shape[from] == like->shape[i];
    if (!kept && from >= 0 && view->shape[from] != 1) return false;
    view->strides[i] = kept ? view->strides[from] : 0;
    view->shape[i] = like->shape[i];
  }
  return added >= 0;
}

bool weir_views_identical(const weir_view *a, const weir_view *b) {
  if (a->data != b->data || a->dtype != b->dtype || !same_shape(a, b)) return false;
  for (int i = 0; i < a->rank; i++)
    if (a->shape[i] > 1 && a->strides[i] != b->strides[i]) return false;
  return true;
}

void weir_view_span(const weir_view *view, int64_t *begin, int64_t *end) {
  *begin = *end = 0;
  if (weir_view_numel(view) == 0) return;
  int64_t size = *end = weir_width(view->dtype);
  for (int i = 0; i < view->rank; i++)
    *(view->strides[i] < 0 ? begin : end) += (view->shape[i] - 1) * view->strides[i] * size;
}

uint64_t weir_view_layout_hash(const weir_view *view) {
  if (weir_view_is_contiguous(view)) return 0;
  weir_loop loop;
  weir_loop_init(&loop, &view, 1);
  if (weir_loop_is_dense(&loop, WEIR_DST)) return 0;
  uint64_t hash = weir_dtype_size(view->dtype);
  for (int i = 0; i < 2 * loop.rank; i++) {
    const weir_axis *axis = &loop.axis[i / 2];
    hash = (hash ^ (uint64_t)(i % 2 ? axis->size : axis->stride[WEIR_DST])) * 0x9e3779b97f4a7c15u;
    hash ^= hash >> 29;
  }
  return hash | 1;
}
