/* CopyFrom: the one way that data crosses places. Results are those of running every weir call to
 * completion in the order it was made, whichever contexts the calls used. */
#ifndef WEIR_COPY_H
#define WEIR_COPY_H

#include <weir/context.h>
#include <weir/tensor.h>

/* Makes `dst` hold `src`'s values at `place`, in any layout, converted to `dst`'s dtype.
 *
 * A `dst` at `place` in `src`'s shape is written in place. Any other gets new contiguous storage,
 * unless it is a view, viewed, mapped or shared, which is an error. Overlap behaves like memmove.
 *
 * A copy that touches a GPU needs a context of a GPU involved, and runs on its stream. Copies among
 * pinned and device memory only enqueue. A pageable upload returns once `src` has been read, and a
 * pageable download once the data has arrived. Either tensor may be released at once.
 *
 * A refused call leaves `dst` as it was. One that fails midway marks `dst` as failed. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_copy_from(weir_tensor *dst, const weir_tensor *src,
                                                           weir_place place, weir_context *ctx);

#define WEIR_MAX_PAIRS (1 << 24)

typedef struct weir_copy_pair {
  weir_tensor *dst;
  const weir_tensor *src;
  weir_place place;
} weir_copy_pair;

/* Gives what weir_tensor_copy_from on each pair in order would give, with small tensors packed into
 * few transfers and large ones pipelined back to back. All pairs are checked first, against the
 * tensors as they are at the call: a bad one refuses the batch, and the message gives its index. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_copy_many(const weir_copy_pair *pairs,
                                                           size_t count, weir_context *ctx);

typedef struct weir_copy_explanation {
  size_t size; /* set this to sizeof(weir_copy_explanation) before the call */
  /* Static text: "none", "host", "device", "peer", "relay", "pinned upload", "pinned download",
   * "staged upload" or "staged download". */
  const char *route;
  /* Static text for what moves the data, across the link if there is one: "none", "cpu", "dma",
   * "dma 2d" or "kernel". */
  const char *engine;
  int64_t link_bytes;      /* what crosses between devices */
  int64_t temporary_bytes; /* nonzero only if `dst` and `src` overlap */
  bool allocates;          /* `dst` gets new storage */
  bool blocks;             /* the call waits, beyond the reasons for which any call may */
  /* The device scratch that the copy asks for. If this is nonzero, kernels convert and permute
   * between it and the tensor. A plain copy asks for one too while outside code is using the
   * tensor, which this doesn't foresee. */
  int64_t scratch_bytes;
} weir_copy_explanation;

/* Says what weir_tensor_copy_from would do, or fails as it would. Changes nothing. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_copy_explain(const weir_tensor *dst,
                                                              const weir_tensor *src,
                                                              weir_place place, weir_context *ctx,
                                                              weir_copy_explanation *out);

/* CopyFrom with a contiguous host array as the source. The array is free again on return. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_from_array(weir_tensor *dst, const void *array,
                                                            weir_dtype dtype, int rank,
                                                            const int64_t *shape, weir_place place,
                                                            weir_context *ctx);

/* CopyFrom into a contiguous host array of `count` elements of `dtype`, which must be as many as
 * `src` has. The data is there on return. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_to_array(const weir_tensor *src, void *array,
                                                          weir_dtype dtype, int64_t count,
                                                          weir_context *ctx);

/* Reads the one element of `src` as `dtype`. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_item(const weir_tensor *src, void *value,
                                                      weir_dtype dtype, weir_context *ctx);

#endif
