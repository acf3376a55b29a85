/* Makes an indexed view: reads and checks the caller's indices, and keeps them as shifts. */
#include <inttypes.h>
#include <weir/copy.h>

#include "copy/copy_kernels.h"
#include "tensor.h"

static weir_status check_arguments(const weir_tensor *tensor, int *axis,
                                   const weir_tensor *indices) {
  WEIR_TRY(weir_tensor_check(tensor, "`tensor`"));
  WEIR_TRY(weir_tensor_check(indices, "`indices`"));
  WEIR_TRY(weir_view_resolve_axis(&tensor->storage.view, axis));
  const weir_view *list = &indices->storage.view;
  WEIR_REQUIRE(list->rank == 1, "`indices` must be one-dimensional, but has shape %s",
               weir_tensor_shape_name(indices).text);
  WEIR_REQUIRE(list->dtype >= WEIR_INT8 && list->dtype <= WEIR_UINT64,
               "`indices` must have an integer dtype, not %s", weir_dtype_name(list->dtype));
  return WEIR_OK;
}

static weir_status refuse_index(const weir_indices *self, int64_t at, int64_t index, bool is_signed,
                                int64_t size) {
  bool is_negative = is_signed && index < 0;
  return WEIR_FAIL(WEIR_ERROR_INVALID,
                   "index %s%" PRIu64 ", at position %" PRId64
                   ", is out of range for axis %d, of size %" PRId64,
                   is_negative ? "-" : "", is_negative ? -(uint64_t)index : (uint64_t)index, at,
                   self->axis, size);
}

/* Fills in the shifts and the bounds from `values`, which may be the shifts' own memory. Each value
 * is read once, since outside code could be changing it. */
static weir_status take_in(weir_indices *self, const int64_t *values, bool is_signed,
                           int64_t size) {
  int64_t *shifts = (int64_t *)self->shifts->data, low = size, high = 0;
  for (int64_t i = 0, count = self->count, wrap = is_signed ? size : 0; i < count; i++) {
    int64_t given = values[i], index = given < 0 ? given + wrap : given;
    if ((uint64_t)index >= (uint64_t)size) return refuse_index(self, i, given, is_signed, size);
    low = weir_min(low, index);
    high = weir_max(high, index);
    shifts[i] = index - i;
  }
  self->low = low;
  self->high = high;
  return WEIR_OK;
}

/* Host memory is read under a map, which unlike a copy waits for no unrelated work. */
static weir_status read_indices(weir_indices *self, const weir_tensor *indices, int64_t size) {
  const weir_view *list = &indices->storage.view;
  weir_view wide = {self->shifts->data, WEIR_INT64, 1, {self->count}, .strides = {1}};
  bool is_signed = list->dtype != WEIR_UINT64;
  if (weir_is_gpu(weir_tensor_place(indices))) {
    WEIR_TRY(weir_tensor_to_array(indices, wide.data, WEIR_INT64, self->count, NULL));
    return take_in(self, wide.data, is_signed, size);
  }
  weir_mapping mapping = {.count = 0};
  WEIR_TRY(weir_buffer_map(weir_storage_access(&indices->storage, false), &mapping));
  bool is_wide = list->dtype == WEIR_INT64 && list->strides[0] == 1 &&
                 (uintptr_t)list->data % sizeof(int64_t) == 0;
  if (!is_wide) {
    weir_loop loop;
    weir_loop_init(&loop, (const weir_view *[]){&wide, list}, 2);
    weir_cpu_copy(&loop, WEIR_STORES_CACHED);
  }
  weir_status status = take_in(self, is_wide ? list->data : wide.data, is_signed, size);
  weir_buffer_unmap(&mapping, true);
  return status;
}

/* Turns `view` into a plain slice if the indices allow that. A repeated index doesn't, so that the
 * refusal of such a destination can name it. */
static bool becomes_slice(const weir_indices *self, weir_view *view) {
  if (self->count == 0 || weir_view_numel(view) == 0) return true;
  const int64_t *shifts = weir_indices_shifts(self);
  int64_t step = self->count > 1 ? shifts[1] - shifts[0] + 1 : 1;
  for (int64_t i = 2; i < self->count; i++)
    if (shifts[i] - shifts[i - 1] + 1 != step) return false;
  if (step == 0) return false;
  view->data = (char *)view->data + shifts[0] * view->strides[self->axis] * weir_width(view->dtype);
  view->strides[self->axis] *= step;
  return true;
}

/* The view keeps `self`, unless it is a slice. Its range, and so its order with other work, is that
 * of its hull. */
static weir_status make_view(const weir_tensor *tensor, const weir_tensor *indices,
                             weir_indices *self, weir_tensor **out) {
  const weir_view *whole = &tensor->storage.view;
  weir_view shaped = *whole, view;
  shaped.shape[self->axis] = self->count;
  WEIR_TRY(weir_view_init(&view, whole->dtype, whole->rank, shaped.shape, whole->strides));
  view.data = whole->data;
  if (self->count > 0) {
    WEIR_TRY(weir_buffer_allocate(weir_cpu(), (size_t)self->count * sizeof(int64_t), NULL,
                                  &self->shifts));
    WEIR_TRY(read_indices(self, indices, whole->shape[self->axis]));
  }
  if (becomes_slice(self, &view)) return weir_tensor_alias(tensor, &view, out);
  weir_view hull = weir_indices_hull(self, &view);
  WEIR_TRY(weir_tensor_alias(tensor, &hull, out));
  (*out)->storage.view = view;
  (*out)->storage.indices = self;
  return WEIR_OK;
}

weir_status weir_tensor_take(const weir_tensor *tensor, int axis, const weir_tensor *indices,
                             weir_tensor **out) {
  WEIR_NOT_NULL(out);
  WEIR_TRY(check_arguments(tensor, &axis, indices));
  weir_indices *self = malloc(sizeof *self);
  if (!self) return WEIR_OUT_OF_MEMORY("an indexed view");
  *self = (weir_indices){axis, weir_tensor_numel(indices), .layout_hash = 1};
  weir_status status = make_view(tensor, indices, self, out);
  if (status == WEIR_OK) (*out)->is_indexed = true;
  if (status != WEIR_OK || (*out)->storage.indices != self) weir_indices_free(self);
  return status;
}
