/* Shows the inside of a tensor to the rest of the framework. */
#ifndef WEIR_FRAMEWORK_TENSOR_TENSOR_H
#define WEIR_FRAMEWORK_TENSOR_TENSOR_H

#include <weir/tensor.h>

#include "indices.h"
#include "layout/view.h"
#include "share/share.h"

/* Storage is all that a copy replaces when it gives a tensor new memory. */
typedef struct weir_storage {
  weir_buffer *buffer; /* It is NULL while the tensor has no storage. */
  weir_range range;
  uint64_t layout_hash; /* see weir_access */
  bool overlaps_itself;
  /* Along an indexed axis, `view` has the count of the indices as its size, but keeps the start and
   * the stride of the tensor that it was taken from. It has at least one element. */
  int indexed_axis;
  weir_indices *indices; /* This is NULL if no axis is indexed. */
  weir_view view;
} weir_storage;

struct weir_tensor {
  atomic_int references;
  bool has_dtype; /* The tensor was given a dtype, which new storage keeps. */
  bool is_view, read_only;
  bool
      is_indexed; /* It came from weir_tensor_take. Evenly spaced indices leave it a plain slice. */
  bool is_replaced; /* An earlier pair of the batch that is being prepared has given it new storage.
                     */
  weir_storage storage;
  weir_mapping mapping;
};

/* Allocates contiguous storage in the shape of `like`. See weir_buffer_allocate. */
weir_status weir_storage_allocate(weir_dtype dtype, const weir_view *like, weir_place place,
                                  const weir_stream *first_user, weir_storage *out);

/* Takes back the first storage that a copy gave a tensor. */
void weir_tensor_drop_storage(weir_tensor *tensor);

/* Makes a tensor for a checked view, which lies within `tensor`'s buffer. */
weir_status weir_tensor_alias(const weir_tensor *tensor, const weir_view *view, weir_tensor **out);

/* Turns a negative axis into a positive one, and checks it. */
weir_status weir_view_resolve_axis(const weir_view *view, int *axis);

/* These check that a tensor has storage, that it also isn't indexed, and that it may be written.
 * Messages begin with `name`. */
weir_status weir_tensor_check_storage(const weir_tensor *tensor, const char *name);
weir_status weir_tensor_check(const weir_tensor *tensor, const char *name);
weir_status weir_tensor_check_writable(const weir_tensor *tensor, const char *name);

/* This is what weir_access needs for a write to indexed storage, once that is known to be writable.
 */
uint64_t weir_indexed_layout_hash(const weir_storage *storage);

static inline weir_access weir_storage_access(const weir_storage *storage, bool writes) {
  uint64_t hash =
      storage->indices && writes ? weir_indexed_layout_hash(storage) : storage->layout_hash;
  return (weir_access){storage->buffer, storage->range, hash, .writes = writes};
}

static inline weir_shape_text weir_tensor_shape_name(const weir_tensor *tensor) {
  return weir_shape_name(tensor->storage.view.rank, tensor->storage.view.shape);
}

bool weir_storages_overlap(const weir_storage *a, const weir_storage *b);

/* This is its part for when either is indexed. It is exact if both take from one layout along one
 * axis. Otherwise an indexed one counts as the slice from its least index to its greatest. */
bool weir_indexed_storages_overlap(const weir_storage *a, const weir_storage *b);

/* Describes the copy between two storages of one shape, not yet simplified. */
void weir_storages_loop(const weir_storage *dst, const weir_storage *src, weir_loop *loop);

#endif
