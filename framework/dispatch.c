/* Chooses a call's context, and runs its work or records it in a graph. */
#include "dispatch.h"

#include "capture.h"
#include "workspace.h"

weir_status weir_dispatch_check(const weir_context *context) {
  const weir_stream *stream = context->stream;
  return stream->capturing && weir_driver_usable() ? WEIR_OK : weir_stream_check(stream);
}

weir_status weir_dispatch_owner(weir_owner *owner, const weir_context *context,
                                const weir_buffer *buffer) {
  return context->stream->capturing ? WEIR_OK : weir_owner_meet(owner, buffer);
}

weir_context *weir_dispatch_context(const weir_owner *owner, weir_context *usual, int64_t bytes) {
  if (!owner->context || bytes > WEIR_SMALL_BYTES) return usual;
  weir_place at = owner->context->stream->place;
  bool is_free = weir_place_equal(usual->stream->place, at) && !weir_context_is_chosen(at.device);
  return is_free ? owner->context : usual;
}

/* Outside code launches its graph when it likes, so the work is in order with nothing of weir's. */
static weir_outcome capture_for_owner(weir_work *work) {
  weir_outcome outcome = work->body(work, work->state);
  outcome.status = weir_first_error(outcome.status, weir_workspaces_attach(work));
  return outcome;
}

weir_outcome weir_dispatch(weir_work *work) {
  if (work->owner && work->owner->is_capturing) return capture_for_owner(work);
  return work->stream && work->stream->capturing ? weir_capture_add(work) : weir_work_run(work);
}
