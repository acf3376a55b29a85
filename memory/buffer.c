#include "buffer.h"

#include <stdlib.h>

#include "share.h"

/* Wrapped buffers that were released with work pending. */
static TAILQ_HEAD(, weir_buffer) leaving = TAILQ_HEAD_INITIALIZER(leaving);
static atomic_int leaving_count;

weir_buffer *weir_buffer_new(weir_place place) {
  weir_buffer *buffer = calloc(1, sizeof *buffer);
  if (!buffer) return NULL;
  buffer->references = 1;
  buffer->place = place;
  weir_pending_init(&buffer->pending);
  return buffer;
}

void weir_buffer_free(weir_buffer *buffer) {
  weir_pending_free(&buffer->pending);
  free(buffer);
}

static void give_back(weir_buffer *buffer) {
  weir_stream_release(buffer->home);
  if (buffer->deleter) weir_call_out(buffer->deleter, buffer->owner);
  weir_buffer_free(buffer);
}

void weir_buffer_release(weir_buffer *buffer) {
  if (!buffer || --buffer->references > 0) return;
  if (buffer->capacity > 0) {
    weir_buffer_recycle(buffer);
    return;
  }
  weir_stalls stalls = {.count = 0};
  weir_lock();
  bool idle = !weir_kernel_stream && weir_pending_is_idle(&buffer->pending, NULL, &stalls);
  if (!idle) {
    TAILQ_INSERT_TAIL(&leaving, buffer, link);
    leaving_count++;
    weir_after_wait_hook = weir_buffers_collect;
  }
  weir_unlock();
  if (idle) give_back(buffer);
}

void weir_buffers_collect(void) {
  if (weir_kernel_stream) return;
  weir_exports_retry();
  if (leaving_count == 0) return;
  TAILQ_HEAD(, weir_buffer) idle = TAILQ_HEAD_INITIALIZER(idle);
  weir_stalls stalls = {.count = 0};
  weir_lock();
  for (weir_buffer *buffer = TAILQ_FIRST(&leaving), *next; buffer; buffer = next) {
    next = TAILQ_NEXT(buffer, link);
    if (!weir_pending_is_idle(&buffer->pending, NULL, &stalls)) continue;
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
