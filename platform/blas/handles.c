/* Keeps cuBLAS handles. They are slow to make, and destroying one would invalidate any capture on
 * its GPU, so they stay. A handle serves one timeline, and passes to another once that one is
 * closed and its work is done. */
#include <stdlib.h>

#include "blas.h"
#include "stream/stream.h"

#define WORKSPACE_BYTES ((size_t)(32 * WEIR_MIB))

typedef struct entry {
  weir_timeline *timeline;
  void *handle, *workspace;
  struct entry *next;
} entry;

/* Each GPU's handles. The library's lock guards the lists. */
static entry *entries[WEIR_MAX_DEVICES];

static bool is_spare(const entry *item) {
  return item->timeline->stream_id == 0 &&
         weir_mark_progress(weir_timeline_end(item->timeline)) == WEIR_DONE;
}

/* Asks the driver about the work of closed timelines, which it can't do under the lock. */
static void poll_closed(int device) {
  weir_mark ends[16];
  int count = 0;
  weir_lock();
  for (const entry *item = entries[device]; item && count < 16; item = item->next)
    if (item->timeline->stream_id == 0) ends[count++] = weir_timeline_end(item->timeline);
  weir_unlock();
  while (count > 0) weir_mark_poll(ends[--count]);
}

/* Unlinks the timeline's own entry, or a spare one if `timeline` is NULL. */
static entry *take(int device, const weir_timeline *timeline) {
  if (!timeline) poll_closed(device);
  weir_lock();
  entry **link = &entries[device];
  while (*link && !(timeline ? (*link)->timeline == timeline : is_spare(*link)))
    link = &(*link)->next;
  entry *item = *link;
  if (item) *link = item->next;
  weir_unlock();
  return item;
}

static void keep(int device, entry *item) {
  weir_lock();
  item->next = entries[device];
  entries[device] = item;
  weir_unlock();
}

static weir_status equip(int device, entry *item) {
  WEIR_TRY(weir_cublas_load());
  if (!item->workspace)
    WEIR_TRY(weir_driver.allocate(device, WEIR_PLACE_CUDA, WORKSPACE_BYTES, &item->workspace));
  return item->handle ? WEIR_OK : weir_cublas_create(device, &item->handle);
}

weir_status weir_blas_handle(const weir_stream *stream, void **handle) {
  int device = stream->place.device;
  entry *item = take(device, stream->timeline);
  if (!item) item = take(device, NULL);
  if (!item) item = calloc(1, sizeof *item);
  if (!item) return WEIR_OUT_OF_MEMORY("a cuBLAS handle");
  weir_status status = equip(device, item);
  item->timeline = stream->timeline;
  keep(device, item);
  WEIR_TRY(status);
  *handle = item->handle;
  return weir_cublas_bind(item->handle, stream->handle, item->workspace, WORKSPACE_BYTES);
}

void weir_blas_trim(int device) {
  entry *spares = NULL;
  for (entry *item; (item = take(device, NULL)); spares = item) {
    if (item->workspace) weir_ignore(weir_driver.free(device, WEIR_PLACE_CUDA, item->workspace));
    item->workspace = NULL;
    item->next = spares;
  }
  for (entry *next; spares; spares = next) {
    next = spares->next;
    keep(device, spares);
  }
}
