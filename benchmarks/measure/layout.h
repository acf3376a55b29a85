/* Where a view's elements lie in its storage, worked out without weir so that it can check weir. */
#ifndef BENCH_LAYOUT_H
#define BENCH_LAYOUT_H

#include "support.h"

typedef struct layout {
  int rank;
  int64_t shape[WEIR_MAX_RANK], strides[WEIR_MAX_RANK];
  int64_t offset; /* of the element at index 0 */
  int64_t extent; /* the elements in the storage */
} layout;

/* A contiguous layout that starts `offset` elements into its storage. */
layout layout_dense(int rank, const int64_t *shape, int64_t offset);

/* A tensor of `shape` ("256x224x3"), sliced as in Python (":,8:-8,::-1") and then permuted
 * ("2,0,1"). The last two may be NULL. */
WEIR_MUST_CHECK weir_status layout_parse(const char *shape, const char *slice, const char *permute,
                                         int64_t offset, layout *out);

int64_t layout_numel(const layout *view);

#endif
