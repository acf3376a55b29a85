/* Makes an indexed view: reads the caller's indices, and works out which bytes they reach. */
#include <inttypes.h>
#include <weir/copy.h>

#include "copy/copy_kernels.h"
#include "tensor.h"

static weir_status check_indices(const weir_tensor *indices) {
  WEIR_TRY(weir_tensor_check(indices, "`indices`"));
  const weir_storage *list = &indices->storage;
  WEIR_REQUIRE(list->rank == 1, "`indices` must be one-dimensional, but has shape %s",
               weir_tensor_shape_name(indices).text);
  WEIR_REQUIRE(list->dtype >= WEIR_INT8 && list->dtype <= WEIR_UINT64,
               "`indices` must have an integer dtype, not %s", weir_dtype_name(list->dtype));
  return WEIR_OK;
}

/* Host memory is read under a map, which unlike a copy waits for no unrelated work. */
static weir_status read_indices(weir_indices **self, const weir_tensor *indices, int64_t size) {
  weir_view list = weir_storage_view(&indices->storage);
  weir_view wide = {(*self)->shifts->data, WEIR_INT64, 1, {list.shape[0]}, .strides = {1}};
  bool is_signed = list.dtype != WEIR_UINT64;
  if (weir_is_gpu(weir_tensor_place(indices))) {
    WEIR_TRY(weir_tensor_to_array(indices, wide.data, WEIR_INT64, list.shape[0], NULL));
    return weir_indices_fill(self, wide.data, is_signed, size);
  }
  weir_mapping mapping = {.count = 0};
  WEIR_TRY(weir_buffer_map(weir_storage_access(&indices->storage, false), &mapping));
  bool is_wide = list.dtype == WEIR_INT64 && list.strides[0] == 1 &&
                 (uintptr_t)list.data % sizeof(int64_t) == 0;
  if (!is_wide) {
    weir_loop loop;
    weir_loop_init(&loop, (const weir_view *[]){&wide, &list}, 2);
    weir_cpu_copy_parallel(&loop);
  }
  weir_status status = weir_indices_fill(self, is_wide ? list.data : wide.data, is_signed, size);
  weir_buffer_unmap(&mapping, true);
  return status;
}

/* Keeps `count` positions of an axis, `step` apart, from `first` on. */
static weir_view slice(const weir_view *view, int axis, int64_t first, int64_t count,
                       int64_t step) {
  weir_view part = *view;
  part.data = (char *)view->data + first * view->strides[axis] * weir_width(view->dtype);
  part.shape[axis] = count;
  part.strides[axis] *= step;
  return part;
}

/* The hull of an indexed view is the slice from its least index to its greatest. */
static weir_view hull_of(const weir_view *view, int axis, const weir_indices *indices) {
  return indices ? slice(view, axis, indices->low, indices->high - indices->low + 1, 1) : *view;
}

/* Returns the distance between evenly spaced indices, or else 0. */
static int64_t even_step(const weir_indices *indices) {
  const int64_t *shifts = weir_indices_shifts(indices);
  int64_t step = indices->count > 1 ? shifts[1] - shifts[0] + 1 : 1;
  for (int64_t i = 2; i < indices->count; i++)
    if (shifts[i] - shifts[i - 1] + 1 != step) return 0;
  return step;
}

/* The view takes over `*indices` unless it can be a plain slice. */
static weir_status make_view(const weir_tensor *tensor, const weir_view *view, int axis,
                             weir_indices **indices, weir_tensor **out) {
  if (!*indices || weir_view_numel(view) == 0) return weir_tensor_alias(tensor, view, out);
  int64_t step = even_step(*indices), first = weir_indices_shifts(*indices)[0];
  weir_view plain =
      step ? slice(view, axis, first, (*indices)->count, step) : hull_of(view, axis, *indices);
  WEIR_TRY(weir_tensor_alias(tensor, &plain, out));
  if (step) return WEIR_OK;
  /* The storage keeps the hull's range, and its overlap with itself. */
  weir_storage_index(&(*out)->storage, view, axis, *indices);
  *indices = NULL;
  return WEIR_OK;
}

/* Gives the view that `count` indices would make if they were consecutive, from 0 on. */
static weir_status resize_axis(const weir_view *whole, int axis, int64_t count, weir_view *out) {
  weir_view view = *whole;
  view.shape[axis] = count;
  /* A stride that leads to no other element may be any number, so it must not count. */
  if (whole->shape[axis] == 1 || weir_view_numel(whole) == 0) view.strides[axis] = 0;
  weir_status status = weir_view_init(out, view.dtype, view.rank, view.shape, view.strides);
  if (status != WEIR_OK)
    return WEIR_FAIL(status,
                     "%" PRId64 " indices are too many for this axis, even if consecutive: %s",
                     count, weir_last_error());
  out->data = whole->data;
  return WEIR_OK;
}

weir_status weir_tensor_take(const weir_tensor *tensor, int axis, const weir_tensor *indices,
                             weir_tensor **out) {
  WEIR_NOT_NULL(out);
  WEIR_TRY(weir_tensor_check(tensor, "`tensor`"));
  WEIR_TRY(check_indices(indices));
  weir_view whole = weir_storage_view(&tensor->storage);
  WEIR_TRY(weir_view_resolve_axis(&whole, &axis));
  int64_t count = weir_tensor_numel(indices);
  weir_view view;
  WEIR_TRY(resize_axis(&whole, axis, count, &view));
  weir_indices *kept = NULL;
  if (count > 0) WEIR_TRY(weir_indices_create(count, &kept));
  weir_status status = kept ? read_indices(&kept, indices, whole.shape[axis]) : WEIR_OK;
  if (status == WEIR_OK) status = make_view(tensor, &view, axis, &kept, out);
  if (status == WEIR_OK) (*out)->is_indexed = true;
  weir_indices_release(kept);
  return status;
}

uint64_t weir_indexed_layout_hash(const weir_storage *storage) {
  const weir_indices *indices = storage->indices;
  /* Distinct indices that leave out no position write just what their hull does. */
  if (indices->count == indices->high - indices->low + 1) return storage->layout_hash;
  weir_view view = weir_storage_view(storage);
  uint64_t stride = (uint64_t)(view.strides[storage->indexed_axis] * weir_width(view.dtype));
  uint64_t hull = weir_mix(storage->layout_hash + (storage->range.end - storage->range.begin));
  return weir_mix(weir_mix(hull + stride) + indices->hash) | 1;
}

bool weir_indexed_storages_overlap(const weir_storage *a, const weir_storage *b) {
  weir_view a_view = weir_storage_view(a), a_hull = hull_of(&a_view, a->indexed_axis, a->indices);
  weir_view b_view = weir_storage_view(b), b_hull = hull_of(&b_view, b->indexed_axis, b->indices);
  if (!weir_views_overlap(&a_hull, &b_hull)) return false;
  if (!a->indices || !b->indices || a->indexed_axis != b->indexed_axis ||
      !weir_views_identical(&a_view, &b_view))
    return true;
  int64_t low = weir_min(a->indices->low, b->indices->low),
          high = weir_max(a->indices->high, b->indices->high);
  weir_view both = slice(&a_view, a->indexed_axis, low, high - low + 1, 1);
  return weir_view_overlaps_itself(&both) || weir_indices_meet(a->indices, b->indices);
}
