/* The public waits. Each waits in the platform, reports failed writes, and runs the deleters of
 * released memory whose work has now ended. */
#include "failure/losses.h"

static weir_status collect(weir_timeline *timeline, weir_status status) {
  weir_buffers_collect_after(timeline);
  return status;
}

weir_status weir_event_synchronize(weir_event *event) {
  weir_status status = weir_event_finish(event);
  weir_buffers_collect();
  return status;
}

weir_status weir_stream_synchronize(weir_stream *stream) {
  WEIR_TRY(weir_stream_finish(stream));
  weir_losses_note(stream->timeline->device, stream->timeline);
  return collect(stream->timeline, weir_timeline_report(stream->timeline));
}

weir_status weir_context_synchronize(weir_context *context) {
  WEIR_NOT_NULL(context);
  return weir_stream_synchronize(context->stream);
}

weir_status weir_device_synchronize(weir_place place) {
  WEIR_TRY(weir_place_start(place));
  WEIR_TRY(weir_may_wait_for("the whole device"));
  if (!weir_is_gpu(place)) return collect(NULL, weir_timelines_finish(WEIR_HOST));
  WEIR_TRY(weir_stream_check(weir_device_get(place.device)->fence));
  WEIR_TRY(weir_device_drain(place.device, weir_driver.synchronize));
  weir_losses_note(place.device, NULL);
  return collect(NULL, weir_timelines_finish(place.device));
}
