/* The plain form of a tensor, as kernels see it. */
#ifndef WEIR_VIEW_H
#define WEIR_VIEW_H

#include <weir/dtype.h>
#include <weir/stream.h>

#define WEIR_MAX_RANK 16

/* Element (i, j, ...) is at data + (i * strides[0] + j * strides[1] + ...) elements. */
typedef struct weir_view {
  void *data;
  weir_dtype dtype;
  int rank;
  int64_t shape[WEIR_MAX_RANK];
  int64_t strides[WEIR_MAX_RANK]; /* in elements; may be zero or negative */
  weir_stream *stream;            /* see weir_tensor_stream */
} weir_view;

/* The number of elements. */
WEIR_API int64_t weir_view_numel(const weir_view *view);

/* Tells whether the elements lie in row-major order without gaps. */
WEIR_API bool weir_view_is_contiguous(const weir_view *view);

#endif
