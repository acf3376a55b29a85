/* Storage is a view of a buffer, and all that a copy replaces when it gives a tensor new memory. */
#ifndef WEIR_FRAMEWORK_TENSOR_STORAGE_H
#define WEIR_FRAMEWORK_TENSOR_STORAGE_H

#include "indices.h"
#include "layout/view.h"

/* A weir_view has room for the highest rank, which would make up most of a tiny tensor. So storage
 * has room for this many axes, and allocates it for more. */
#define WEIR_FEW_AXES 3

/* Along an indexed axis, the view has the count of the indices as its size, but keeps the start and
 * the stride of the tensor that it was taken from. It has at least one element. */
typedef struct weir_storage {
  weir_buffer *buffer; /* It is NULL while the tensor has no storage. */
  weir_range range;
  uint64_t layout_hash;  /* See weir_access. */
  weir_indices *indices; /* This is NULL if no axis is indexed. */
  void *data;
  weir_dtype dtype;
  uint8_t rank, indexed_axis;
  bool overlaps_itself;
  union { /* Either holds the shape, and then the strides. */
    int64_t few_axes[2 * WEIR_FEW_AXES];
    int64_t *many_axes;
  };
} weir_storage;

static inline const int64_t *weir_storage_shape(const weir_storage *storage) {
  return storage->rank > WEIR_FEW_AXES ? storage->many_axes : storage->few_axes;
}

static inline int64_t weir_storage_numel(const weir_storage *storage) {
  const int64_t *shape = weir_storage_shape(storage);
  int64_t count = storage->buffer != NULL;
  for (int i = 0; i < storage->rank; i++) count *= shape[i];
  return count;
}

/* Sets all of `view` but its stream and the axes past its rank. */
static inline void weir_storage_unpack(const weir_storage *storage, weir_view *view) {
  const int64_t *axes = weir_storage_shape(storage);
  view->data = storage->data;
  view->dtype = storage->dtype;
  view->rank = storage->rank;
  for (int i = 0; i < storage->rank; i++) {
    view->shape[i] = axes[i];
    view->strides[i] = axes[storage->rank + i];
  }
}

static inline weir_view weir_storage_view(const weir_storage *storage) {
  weir_view view;
  weir_storage_unpack(storage, &view);
  view.stream = NULL;
  return view;
}

/* Makes plain storage for a checked view, which has no buffer yet. */
weir_status weir_storage_init(weir_storage *out, const weir_view *view);

/* Checks a shape and allocates contiguous storage for it, or leaves `out` alone. See
 * weir_buffer_allocate. */
weir_status weir_storage_allocate(weir_dtype dtype, int rank, const int64_t *shape,
                                  weir_place place, const weir_stream *first_user,
                                  weir_storage *out);

/* Turns the storage of an indexed view's hull into that view's own. It gets the start of `view` and
 * its size along `axis`, keeps the hull's range, and takes `indices` over. */
void weir_storage_index(weir_storage *storage, const weir_view *view, int axis,
                        weir_indices *indices);

/* Gives up all that the storage holds, which leaves it unusable. */
void weir_storage_release(const weir_storage *storage);

/* Hashes the bytes that a write to indexed storage touches. Its indices must be distinct. */
uint64_t weir_indexed_layout_hash(const weir_storage *storage);

static inline weir_access weir_storage_access(const weir_storage *storage, bool writes) {
  uint64_t hash =
      storage->indices && writes ? weir_indexed_layout_hash(storage) : storage->layout_hash;
  return (weir_access){storage->buffer, storage->range, hash, .writes = writes};
}

/* Tells whether two storages name the same elements, index by index. */
bool weir_storages_identical(const weir_storage *a, const weir_storage *b);

bool weir_storages_overlap(const weir_storage *a, const weir_storage *b);

/* Tells whether two storages overlap, when either is indexed. It is exact if both take from one
 * layout along one axis. Otherwise an indexed one counts as the slice from its least index to its
 * greatest. */
bool weir_indexed_storages_overlap(const weir_storage *a, const weir_storage *b);

/* Describes the copy between two storages of one shape, not yet simplified. */
void weir_storages_loop(const weir_storage *dst, const weir_storage *src, weir_loop *loop);

#endif
