/* Tensors: reference-counted views of a buffer. Threads may share a tensor, except while a copy
 * gives it new storage. Each call that makes a tensor hands the caller one reference. */
#ifndef WEIR_TENSOR_H
#define WEIR_TENSOR_H

#include <weir/memory.h>
#include <weir/view.h>

typedef struct weir_tensor weir_tensor;

/* Makes a tensor without storage, for a copy to allocate. With WEIR_DTYPE_NONE it takes the
 * source's dtype. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_create(weir_dtype dtype, weir_tensor **out);

/* Allocates a contiguous tensor with undefined contents. Waits only at a memory limit. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_empty(weir_dtype dtype, int rank,
                                                       const int64_t *shape, weir_place place,
                                                       weir_tensor **out);

/* Makes a tensor over outside memory at `place`, without copying. `data` is the element at index 0
 * and needs no alignment. NULL `strides` means contiguous. If the call fails, the memory stays the
 * caller's and the deleter isn't run. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_wrap(void *data, weir_dtype dtype, int rank,
                                                      const int64_t *shape, const int64_t *strides,
                                                      weir_place place,
                                                      const weir_share_options *options,
                                                      weir_tensor **out);

/* Adds a reference and returns `tensor`. */
WEIR_API weir_tensor *weir_tensor_retain(weir_tensor *tensor);

/* Drops a reference without waiting. The memory is reused only after its pending work. The last
 * release also ends the tensor's maps. NULL is ignored. */
WEIR_API void weir_tensor_release(weir_tensor *tensor);

/* A tensor without storage, like NULL, has rank 0, no elements and the CPU place. The shape and
 * strides (in elements) are lent until the tensor is released or given new storage. */
WEIR_API bool weir_tensor_has_storage(const weir_tensor *tensor);
WEIR_API weir_dtype weir_tensor_dtype(const weir_tensor *tensor);
WEIR_API weir_place weir_tensor_place(const weir_tensor *tensor);
WEIR_API int weir_tensor_rank(const weir_tensor *tensor);
WEIR_API const int64_t *weir_tensor_shape(const weir_tensor *tensor);
WEIR_API const int64_t *weir_tensor_strides(const weir_tensor *tensor);
WEIR_API int64_t weir_tensor_numel(const weir_tensor *tensor);
WEIR_API bool weir_tensor_is_contiguous(const weir_tensor *tensor);
WEIR_API bool weir_tensor_is_read_only(const weir_tensor *tensor);

/* Views share their tensor's buffer and keep it alive. They never copy or wait. A negative axis
 * counts from the last. */

/* Python's tensor[start:stop:step] on one axis: negative indices count from the end, and both are
 * clamped. INT64_MAX and INT64_MIN reach past the ends. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_slice(const weir_tensor *tensor, int axis,
                                                       int64_t start, int64_t stop, int64_t step,
                                                       weir_tensor **out);

/* Axis i of the view is axis axes[i] of the tensor. `rank` must be the tensor's. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_permute(const weir_tensor *tensor, int rank,
                                                         const int *axes, weir_tensor **out);

/* Swaps two axes. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_transpose(const weir_tensor *tensor, int axis,
                                                           int other, weir_tensor **out);

/* Python's tensor[index] on one axis, which the view lacks. A negative index counts from the end,
 * and one out of range is an error. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_select(const weir_tensor *tensor, int axis,
                                                        int64_t index, weir_tensor **out);

/* Drops an axis, which must have size 1. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_squeeze(const weir_tensor *tensor, int axis,
                                                         weir_tensor **out);

/* Adds an axis of size 1, which is `axis` of the view. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_unsqueeze(const weir_tensor *tensor, int axis,
                                                           weir_tensor **out);

/* The same elements in another shape. One size may be -1. Fails if that would need a copy. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_reshape(const weir_tensor *tensor, int rank,
                                                         const int64_t *shape, weir_tensor **out);

/* Broadcasts to `shape` by NumPy's rules, with strides of 0. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_expand(const weir_tensor *tensor, int rank,
                                                        const int64_t *shape, weir_tensor **out);

/* Reverses one axis. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_flip(const weir_tensor *tensor, int axis,
                                                      weir_tensor **out);

/* The same bytes as another dtype. If the sizes differ, the last axis must have stride 1, and it
 * grows or shrinks to hold the same bytes. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_bitcast(const weir_tensor *tensor,
                                                         weir_dtype dtype, weir_tensor **out);

/* Any layout, starting `offset` elements from the tensor's first. Fails if it leaves the buffer. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_as_strided(const weir_tensor *tensor, int rank,
                                                            const int64_t *shape,
                                                            const int64_t *strides, int64_t offset,
                                                            weir_tensor **out);

/* NumPy's tensor[indices] on one axis, as a view: position i is the tensor's position indices[i].
 * `indices` is a one-dimensional integer tensor at any place. This call waits for its values, and
 * keeps its own copy of them. Negative ones count from the end, and one out of range is an error.
 *
 * The view can be either side of a copy, but as the destination it may not repeat an index. Ops,
 * maps, exports and further views refuse it. Its strides don't describe it. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_take(const weir_tensor *tensor, int axis,
                                                      const weir_tensor *indices,
                                                      weir_tensor **out);

/* Tells whether a tensor came from weir_tensor_take. */
WEIR_API bool weir_tensor_is_indexed(const weir_tensor *tensor);

typedef enum weir_map_mode { WEIR_MAP_READ, WEIR_MAP_WRITE /* may read too */ } weir_map_mode;

/* Gives the host the address of the element at index 0, after waiting for the pending work that
 * conflicts with `mode` on this tensor's bytes, and no other. Until the matching unmap, each call
 * that touches those bytes finishes before it returns. Maps nest. Fails for device memory, and for
 * data whose last write failed. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_map(weir_tensor *tensor, weir_map_mode mode,
                                                     void **data);

/* Ends one map of this handle. Fails if there is none. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_unmap(weir_tensor *tensor);

#endif
