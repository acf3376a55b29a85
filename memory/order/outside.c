/* Finds the outside streams of a piece of work, and orders the work with them. */
#include "outside.h"

#include "failure/losses.h"

bool weir_outside_host_shares(const weir_access *access) {
  const weir_buffer *buffer = access->buffer;
  if (weir_is_gpu(buffer->place)) return false;
  const weir_mapping *mapping;
  LIST_FOREACH (mapping, &buffer->mappings, link)
    if (weir_ranges_meet(mapping->range, access->range)) return true;
  return buffer->fenced_shares > 0;
}

weir_status weir_outside_find(weir_work *work, const weir_access *access) {
  const weir_buffer *buffer = access->buffer;
  if (!weir_is_gpu(buffer->place)) return WEIR_OK;
  weir_stream *stream =
      buffer->fenced_shares > 0 ? weir_device_get(buffer->place.device)->fence : buffer->home;
  work->claim->is_seen |= stream && access->writes;
  if (!stream || stream == work->stream) return WEIR_OK;
  WEIR_EACH (known, &work->claim->outside)
    if (*known == stream) return WEIR_OK;
  WEIR_TRY(WEIR_ARRAY_RESERVE(&work->claim->outside, 1));
  work->claim->outside.items[work->claim->outside.count++] = weir_stream_retain(stream);
  return WEIR_OK;
}

weir_status weir_outside_wait_for(weir_work *work, weir_stream *waiter) {
  WEIR_EACH (stream, &work->claim->outside) {
    weir_mark mark;
    WEIR_TRY(weir_stream_check(*stream));
    WEIR_TRY(weir_stream_mark(*stream, &mark));
    WEIR_TRY(weir_stream_wait_mark(waiter, mark));
    WEIR_TRY(weir_losses_add_source(work, mark));
  }
  return WEIR_OK;
}

weir_status weir_outside_begin(weir_work *work) {
  bool is_idle = true;
  WEIR_EACH (stream, &work->claim->outside)
    if (work->can_overlap && is_idle && (*stream)->kind != WEIR_STREAM_FENCE)
      WEIR_TRY(weir_stream_query(*stream, &is_idle));
  work->claim->outside_is_deferred = !is_idle;
  return is_idle ? weir_outside_wait_for(work, work->stream) : WEIR_OK;
}

/* Where outside code can't be made to wait for the work, the host waits in its place. */
void weir_outside_hold_until(const weir_work *work, weir_mark end) {
  WEIR_EACH (stream, &work->claim->outside)
    if (weir_stream_wait_mark(*stream, end) != WEIR_OK) weir_ignore(weir_mark_wait(end));
}
