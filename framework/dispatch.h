/* Decides where a copy or an op goes: to its context, to the stream of the library that owns its
 * memory, or into a graph that is being captured. */
#ifndef WEIR_DISPATCH_H
#define WEIR_DISPATCH_H

#include "order/work.h"
#include "tensor/tensor.h"

/* Fails unless copies and ops can be dispatched on the context. */
weir_status weir_dispatch_check(const weir_context *context);

/* Looks for the owner of a call's memory, unless the call goes into a graph of weir's. */
weir_status weir_dispatch_owner(weir_owner *owner, const weir_context *context,
                                const weir_buffer *buffer);

/* Up to this size, work takes less time than the events that would join another stream to it. */
#define WEIR_SMALL_BYTES (256 * WEIR_KIB)

/* Adds a tensor to a call's bytes while the call is small, so that the sum can't overflow. */
static inline void weir_dispatch_count(int64_t *bytes, const weir_tensor *tensor) {
  if (*bytes <= WEIR_SMALL_BYTES)
    *bytes += weir_tensor_numel(tensor) * weir_width(tensor->storage.dtype);
}

/* Gives the context for a call that touches `bytes`, and whose caller named none. That is the
 * owner's if the call is small and this thread has made no context current, and else `usual`. */
weir_context *weir_dispatch_context(const weir_owner *owner, weir_context *usual, int64_t bytes);

/* Calls weir_work_run, or adds the work to the graph that its stream or its owner is capturing. */
weir_outcome weir_dispatch(weir_work *work);

#endif
