/* Lets work on a library's device memory run on that library's own stream, and join its captures.
 */
#include "share.h"

weir_status weir_owner_meet(weir_owner *owner, const weir_buffer *buffer) {
  if (owner->context || !buffer || !buffer->library || !weir_driver_usable()) return WEIR_OK;
  void *handle = NULL;
  owner->library = *buffer->library;
  WEIR_TRY(owner->library.current_stream(owner->library.state, buffer->place.device, &handle));
  return weir_context_foreign(buffer->place.device, handle, &owner->context, &owner->is_capturing);
}

weir_status weir_owner_check_capture(const weir_owner *owner, const weir_buffer *buffer) {
  if (buffer && buffer->library && weir_library_equal(buffer->library, &owner->library) &&
      weir_place_equal(buffer->place, owner->context->stream->place))
    return WEIR_OK;
  return WEIR_FAIL(
      WEIR_ERROR_STATE,
      "the current stream is capturing a graph, which can take this call only if all of its "
      "tensors are that library's own memory on %s, and a copy's don't overlap",
      weir_place_name(owner->context->stream->place).text);
}

/* These lists of scratch buffers have outlived their graphs. */
static _Atomic(weir_buffer *) orphans;

/* CUDA calls this on a thread of its own, where the buffers can't be released. */
static void leave_for_later(void *scratch) {
  weir_buffer *last = scratch;
  while (last->next_scratch) last = last->next_scratch;
  last->next_scratch = orphans;
  while (!atomic_compare_exchange_weak(&orphans, &last->next_scratch, scratch)) continue;
}

weir_status weir_captured_scratch_keep(const weir_stream *stream, weir_buffer *scratch) {
  return scratch ? weir_driver.capture_attach(stream->place.device, stream->handle, leave_for_later,
                                              scratch)
                 : WEIR_OK;
}

void weir_captured_scratch_collect(void) {
  if (!orphans) return;
  for (weir_buffer *buffer = atomic_exchange(&orphans, NULL), *next; buffer; buffer = next) {
    next = buffer->next_scratch;
    weir_buffer_release(buffer);
  }
}
