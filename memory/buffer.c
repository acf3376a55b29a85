/* Makes and frees the headers of buffers. */
#include "buffer.h"

#include "base/trimming.h"

weir_buffer *weir_buffer_new(weir_buffer_kind kind, weir_place place) {
  weir_buffer *buffer = malloc(sizeof *buffer);
  if (!buffer) return NULL;
  weir_note_malloc(sizeof *buffer);
  *buffer = (weir_buffer){1, kind, .place = place};
  WEIR_ARRAY_INIT(&buffer->pending);
  return buffer;
}

void weir_buffer_forget_failures(weir_buffer *buffer) {
  weir_pending_list *sources = buffer->far_sources;
  if (sources) {
    buffer->far_sources = NULL;
    WEIR_ARRAY_FREE(sources);
    free(sources);
  }
  if (!buffer->damage.details && buffer->damage.count == 0) return;
  free(buffer->damage.details);
  buffer->damage = (weir_damage){.count = 0};
}

void weir_buffer_free(weir_buffer *buffer) {
  weir_buffer_forget_failures(buffer);
  WEIR_ARRAY_FREE(&buffer->pending);
  free(buffer);
  weir_note_free(sizeof *buffer);
}

void weir_buffer_occupy(weir_buffer *buffer, weir_mark until) {
  weir_range all = {(uintptr_t)buffer->data, (uintptr_t)buffer->data + buffer->capacity};
  weir_pending_add(&buffer->pending, (weir_pending_entry){all, until, true, true});
}

weir_status weir_buffer_await(weir_buffer *buffer, weir_stream *stream) {
  WEIR_EACH (entry, &buffer->pending) WEIR_TRY(weir_stream_wait_mark(stream, entry->mark));
  return WEIR_ARRAY_RESERVE(&buffer->pending, 1);
}

weir_status weir_buffer_enter_outside_work(weir_buffer *buffer, weir_mark end) {
  WEIR_TRY(WEIR_ARRAY_RESERVE(&buffer->pending, buffer->claim_count + 1));
  weir_pending_add(&buffer->pending,
                   (weir_pending_entry){weir_buffer_range(buffer), end, .writes = true});
  return WEIR_OK;
}
