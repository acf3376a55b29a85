/* Shows the inside of a tensor to the rest of the framework. */
#ifndef WEIR_FRAMEWORK_TENSOR_TENSOR_H
#define WEIR_FRAMEWORK_TENSOR_TENSOR_H

#include <weir/tensor.h>

#include "share/share.h"
#include "storage.h"

struct weir_tensor {
  atomic_int references;
  bool has_dtype; /* The tensor was given a dtype, which new storage keeps. */
  bool is_view, read_only;
  /* It came from weir_tensor_take. Evenly spaced indices leave it a plain slice. */
  bool is_indexed;
  /* An earlier pair of the batch that is being prepared has given it new storage. */
  bool is_replaced;
  weir_storage storage;
  weir_mapping mapping;
};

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

static inline weir_shape_text weir_tensor_shape_name(const weir_tensor *tensor) {
  return weir_shape_name(tensor->storage.rank, weir_storage_shape(&tensor->storage));
}

#endif
