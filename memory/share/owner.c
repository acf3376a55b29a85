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
