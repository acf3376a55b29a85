/* Keeps a context for each CUDA stream that another library has named as its current one, so that a
 * call on such a stream makes nothing. */
#include <stdlib.h>

#include "stream.h"

enum { BUCKETS = 61 };

typedef struct entry {
  weir_context context;
  _Atomic uint64_t id;
  struct entry *next;
} entry;

/* Entries are only ever added, at the head, so they are read without a lock. */
static _Atomic(entry *) buckets[BUCKETS];

static weir_status find(int device, void *handle, entry **out) {
  _Atomic(entry *) *bucket = &buckets[(uintptr_t)handle % BUCKETS];
  for (;;) {
    entry *head = *bucket;
    for (*out = head; *out; *out = (*out)->next)
      if ((*out)->context.stream->handle == handle &&
          (*out)->context.stream->place.device == device)
        return WEIR_OK;
    weir_stream *stream;
    WEIR_TRY(weir_stream_borrow(weir_cuda(device), handle, &stream));
    entry *fresh = malloc(sizeof *fresh);
    if (fresh) *fresh = (entry){{1, stream}, 0, head};
    if (fresh && atomic_compare_exchange_strong(bucket, &head, fresh)) continue;
    weir_stream_release(stream);
    if (!fresh) return WEIR_OUT_OF_MEMORY("a stream");
    free(fresh);
  }
}

weir_status weir_context_foreign(int device, void *handle, weir_context **out, bool *is_capturing) {
  if ((uintptr_t)handle == 1) handle = NULL; /* Both name the legacy default stream. */
  entry *found;
  WEIR_TRY(find(device, handle, &found));
  if (!handle) WEIR_TRY(weir_driver.stream_check(device, handle));
  WEIR_TRY(weir_driver.stream_capturing(device, handle, is_capturing));
  *out = &found->context;
  if (*is_capturing || !handle) return WEIR_OK;
  /* The handle of a destroyed stream can come back. The steps of its timeline must stay in order.
   */
  uint64_t id;
  WEIR_TRY(weir_driver.stream_identify(device, handle, &id));
  if (id == found->id) return WEIR_OK;
  WEIR_TRY(
      weir_mark_wait_on_gpu(weir_timeline_end(found->context.stream->timeline), device, handle));
  found->id = id;
  return WEIR_OK;
}
