/* Makes, compares and releases the storage of tensors. */
#include "storage.h"

#include <stdlib.h>

weir_status weir_storage_init(weir_storage *out, const weir_view *view) {
  int rank = view->rank;
  int64_t *axes = rank > WEIR_FEW_AXES ? malloc(2 * (size_t)rank * sizeof *axes) : out->few_axes;
  if (!axes) return WEIR_OUT_OF_MEMORY("a tensor");
  int64_t begin, end;
  weir_view_span(view, &begin, &end);
  uintptr_t data = (uintptr_t)view->data;
  *out = (weir_storage){.range = {data + (uintptr_t)begin, data + (uintptr_t)end},
                        .layout_hash = weir_view_layout_hash(view),
                        .data = view->data,
                        .dtype = view->dtype,
                        .rank = (uint8_t)rank};
  out->overlaps_itself = out->layout_hash != WEIR_DENSE && weir_view_overlaps_itself(view);
  if (rank > WEIR_FEW_AXES) out->many_axes = axes;
  for (int i = 0; i < rank; i++) {
    axes[i] = view->shape[i];
    axes[rank + i] = view->strides[i];
  }
  return WEIR_OK;
}

weir_status weir_storage_allocate(weir_dtype dtype, int rank, const int64_t *shape,
                                  weir_place place, const weir_stream *first_user,
                                  weir_storage *out) {
  weir_view view;
  WEIR_TRY(weir_view_init(&view, dtype, rank, shape, NULL));
  size_t bytes = (size_t)weir_view_numel(&view) * weir_dtype_size(dtype);
  weir_buffer *buffer;
  WEIR_TRY(weir_buffer_allocate(place, bytes, first_user, &buffer));
  view.data = buffer->data;
  weir_status status = weir_storage_init(out, &view);
  if (status == WEIR_OK)
    out->buffer = buffer;
  else
    weir_buffer_release(buffer);
  return status;
}

void weir_storage_index(weir_storage *storage, const weir_view *view, int axis,
                        weir_indices *indices) {
  int64_t *shape = storage->rank > WEIR_FEW_AXES ? storage->many_axes : storage->few_axes;
  shape[axis] = view->shape[axis];
  storage->data = view->data;
  storage->indices = indices;
  storage->indexed_axis = (uint8_t)axis;
}

void weir_storage_release(const weir_storage *storage) {
  weir_buffer_release(storage->buffer);
  weir_indices_release(storage->indices);
  if (storage->rank > WEIR_FEW_AXES) free(storage->many_axes);
}

bool weir_storages_identical(const weir_storage *a, const weir_storage *b) {
  if (a->data != b->data || a->indices != b->indices || a->indexed_axis != b->indexed_axis)
    return false;
  weir_view one = weir_storage_view(a), other = weir_storage_view(b);
  return weir_views_identical(&one, &other);
}

bool weir_storages_overlap(const weir_storage *a, const weir_storage *b) {
  if (!weir_ranges_meet(a->range, b->range)) return false;
  if (a->indices || b->indices) return weir_indexed_storages_overlap(a, b);
  weir_view one = weir_storage_view(a), other = weir_storage_view(b);
  return weir_views_overlap(&one, &other);
}

void weir_storages_loop(const weir_storage *dst, const weir_storage *src, weir_loop *loop) {
  weir_view to, from;
  weir_storage_unpack(dst, &to);
  weir_storage_unpack(src, &from);
  weir_loop_describe(loop, (const weir_view *[]){&to, &from}, 2);
  for (int k = 0; k < 2; k++) {
    const weir_storage *side = k == WEIR_DST ? dst : src;
    if (!side->indices) continue;
    weir_axis *axis = &loop->axis[loop->rank - 1 - side->indexed_axis];
    axis->entry_step[k] = 1;
    loop->shifts[k] = (weir_shifts){weir_indices_shifts(side->indices), .unit = axis->stride[k]};
  }
}
