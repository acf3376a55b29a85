/* Tensors, as the rest of the framework sees them. */
#ifndef WEIR_FRAMEWORK_TENSOR_H
#define WEIR_FRAMEWORK_TENSOR_H

#include <weir/tensor.h>

#include "layout/view.h"
#include "share.h"

/* What a copy replaces when it gives a tensor new storage. */
typedef struct weir_storage {
  weir_buffer *buffer; /* NULL if there is none */
  weir_range range;
  uint64_t gaps; /* see weir_access */
  bool overlaps_itself;
  weir_view view;
} weir_storage;

struct weir_tensor {
  atomic_int references;
  bool has_dtype; /* it was given one, which new storage keeps */
  bool is_view, read_only;
  weir_storage storage;
  weir_mapping mapping;
};

/* Allocates contiguous storage in the shape of `like`. See weir_buffer_allocate. */
weir_status weir_storage_allocate(weir_dtype dtype, const weir_view *like, weir_place place,
                                  const weir_stream *first_user, weir_storage *out);

/* Makes a tensor for a checked view, which lies within `tensor`'s buffer. */
weir_status weir_tensor_alias(const weir_tensor *tensor, const weir_view *view, weir_tensor **out);

/* Fail with a message that begins with `name`. */
weir_status weir_tensor_check(const weir_tensor *tensor, const char *name); /* it has storage */
weir_status weir_tensor_check_writable(const weir_tensor *tensor, const char *name);

static inline weir_access weir_storage_access(const weir_storage *storage, bool writes) {
  return (weir_access){storage->buffer, storage->range, storage->gaps, .writes = writes};
}

bool weir_storages_overlap(const weir_storage *a, const weir_storage *b);

#endif
