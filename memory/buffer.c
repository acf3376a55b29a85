/* Makes and releases buffers, and runs the deleters of wrapped ones. */
#include "buffer.h"

#include <stdlib.h>

#include "share.h"

/* Wrapped buffers that were released with work pending. */
static TAILQ_HEAD(, weir_buffer) leaving = TAILQ_HEAD_INITIALIZER(leaving);
static atomic_int leaving_count;

weir_buffer *weir_buffer_new(weir_buffer_kind kind, weir_place place) {
  weir_buffer *buffer = calloc(1, sizeof *buffer);
  if (!buffer) return NULL;
  buffer->references = 1;
  buffer->kind = kind;
  buffer->place = place;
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
}

void weir_buffer_occupy(weir_buffer *buffer, weir_mark until) {
  weir_range all = {(uintptr_t)buffer->data, (uintptr_t)buffer->data + buffer->capacity};
  weir_pending_add(&buffer->pending, (weir_pending_entry){all, until, true, true});
}

bool weir_buffer_is_idle(const weir_buffer *buffer, const weir_timeline *except) {
  for (weir_mark mark; (mark = weir_pending_unfinished(&buffer->pending, except)).timeline;)
    if (weir_mark_poll(mark) == WEIR_PENDING) return false;
  return true;
}

static void give_back(weir_buffer *buffer) {
  weir_stream_release(buffer->home);
  if (buffer->deleter) weir_call_out(buffer->deleter, buffer->owner);
  weir_buffer_free(buffer);
}

void weir_buffer_release(weir_buffer *buffer) {
  if (!buffer || --buffer->references > 0) return;
  if (buffer->kind == WEIR_BUFFER_OWNED) {
    weir_buffer_recycle(buffer);
    return;
  }
  weir_lock();
  bool idle = !weir_kernel_stream && weir_buffer_is_idle(buffer, NULL);
  if (!idle) {
    TAILQ_INSERT_TAIL(&leaving, buffer, link);
    leaving_count++;
  }
  weir_unlock();
  if (idle) give_back(buffer);
}

void weir_buffers_collect(void) {
  if (weir_kernel_stream) return;
  weir_exports_retry();
  if (leaving_count == 0) return;
  TAILQ_HEAD(, weir_buffer) idle = TAILQ_HEAD_INITIALIZER(idle);
  weir_lock();
  for (weir_buffer *buffer = TAILQ_FIRST(&leaving), *next; buffer; buffer = next) {
    next = TAILQ_NEXT(buffer, link);
    if (!weir_buffer_is_idle(buffer, NULL)) continue;
    TAILQ_REMOVE(&leaving, buffer, link);
    leaving_count--;
    TAILQ_INSERT_TAIL(&idle, buffer, link);
  }
  weir_unlock();
  for (weir_buffer *buffer = TAILQ_FIRST(&idle), *next; buffer; buffer = next) {
    next = TAILQ_NEXT(buffer, link);
    give_back(buffer);
  }
}
