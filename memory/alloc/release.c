/* Takes released buffers through quarantine and their pending work, to the cache or their deleter.
 */
#include "blocks.h"
#include "heap.h"
#include "share/share.h"
#include "workspace.h"

/* These wrapped buffers are idle, and wait for a thread that may run their deleters. */
static weir_buffer_list deletable = TAILQ_HEAD_INITIALIZER(deletable);

/* Counts the released wrapped buffers whose deleters have yet to run. It is read without the lock.
 */
static atomic_int deleters_due;

static bool is_owned(const weir_buffer *buffer) { return buffer->kind == WEIR_BUFFER_OWNED; }

void weir_heap_reclaim(weir_heap *heap, weir_buffer *buffer) {
  weir_cache_remove(buffer);
  if (buffer->parked.until.timeline) {
    weir_unpark(&buffer->parked);
    heap->busy -= buffer->capacity;
    if (buffer->trims != heap->trims) heap->busy_before_trim -= buffer->capacity;
  } else {
    TAILQ_REMOVE(&heap->idle_blocks, buffer, link);
    heap->idle -= buffer->capacity;
    heap->idle_count--;
  }
}

static void make_idle(weir_heap *heap, weir_buffer *buffer) {
  if (!is_owned(buffer)) {
    if (buffer->is_counted) heap->leaving -= buffer->size;
    TAILQ_INSERT_TAIL(&deletable, buffer, link);
    return;
  }
  heap->busy -= buffer->capacity;
  if (buffer->trims != heap->trims) heap->busy_before_trim -= buffer->capacity;
  heap->idle += buffer->capacity;
  heap->idle_count++;
  weir_cache_add(buffer, NULL);
  /* A block that is on its way to the pool anyway shouldn't push the small ones out before it. */
  if (weir_blocks_are_pooled(heap->place) && buffer->capacity > WEIR_CACHE_BYTES / 2)
    TAILQ_INSERT_HEAD(&heap->idle_blocks, buffer, link);
  else
    TAILQ_INSERT_TAIL(&heap->idle_blocks, buffer, link);
}

/* Parks a busy buffer until its latest pending work is over, or makes it idle. A stream may reuse a
 * block at once if that stream alone is using it. */
static void advance(weir_heap *heap, weir_buffer *buffer) {
  weir_cache_remove(buffer);
  weir_mark until = buffer->parked.until = weir_pending_prune(&buffer->pending);
  if (!until.timeline) {
    make_idle(heap, buffer);
    return;
  }
  weir_park(&buffer->parked, until);
  bool is_reusable = is_owned(buffer) && until.timeline->device != WEIR_HOST;
  WEIR_EACH (entry, &buffer->pending) is_reusable &= entry->mark.timeline == until.timeline;
  if (is_reusable) weir_cache_add(buffer, until.timeline);
}

static void make_busy(weir_heap *heap, weir_buffer *buffer) {
  if (is_owned(buffer)) heap->busy += buffer->capacity;
  buffer->trims = heap->trims;
  advance(heap, buffer);
}

static void settle(weir_heap *heap) {
  weir_heap_tidy(heap);
  weir_janitor_notify(heap);
}

void weir_heaps_poll(int turns) {
  for (weir_parked *item; (item = weir_parked_take(&turns));) {
    weir_buffer *buffer = (weir_buffer *)((char *)item - offsetof(weir_buffer, parked));
    weir_heap *heap = weir_heap_get(buffer->place);
    advance(heap, buffer);
    settle(heap);
  }
}

static void end_quarantine(weir_heap *heap) {
  for (weir_buffer *buffer;
       (buffer = TAILQ_FIRST(&heap->quarantine)) && !weir_exports_may_linger(buffer);) {
    TAILQ_REMOVE(&heap->quarantine, buffer, link);
    heap->quarantine_count--;
    if (is_owned(buffer)) heap->quarantined -= buffer->capacity;
    make_busy(heap, buffer);
  }
  settle(heap);
}

weir_status weir_device_drain(int device, weir_status (*wait)(int device)) {
  weir_lock();
  uint64_t ended = weir_exports_ended;
  weir_unlock();
  weir_status status = wait(device);
  if (status != WEIR_OK && status != WEIR_ERROR_DEVICE_LOST) return status;
  weir_lock();
  weir_exports_settle(device, ended);
  end_quarantine(weir_heap_get(weir_cuda(device)));
  end_quarantine(weir_heap_get(weir_pinned()));
  weir_unlock();
  return status;
}

weir_status weir_heap_drain(weir_heap *heap) {
  uint64_t devices = weir_exports_gpus(heap->place);
  weir_unlock();
  weir_status status = WEIR_OK;
  for (; devices && status == WEIR_OK; devices &= devices - 1) {
    status = weir_device_drain(__builtin_ctzll(devices), weir_driver.drain);
    if (status == WEIR_ERROR_DEVICE_LOST) status = WEIR_OK; /* A lost GPU runs nothing any more. */
  }
  weir_lock();
  return status;
}

static void delete_wrapped(weir_buffer *buffer) {
  void (*deleter)(void *) = buffer->deleter;
  void *owner = buffer->owner;
  weir_buffer_free(buffer);
  if (deleter) weir_call_out(deleter, owner);
}

/* Asks the driver about the buffer's work, and tells whether all of it is over. */
static bool poll_until_pending(weir_buffer *buffer) {
  for (weir_mark mark; (mark = weir_pending_prune(&buffer->pending)).timeline;) {
    weir_unlock();
    bool is_pending = weir_mark_poll(mark) == WEIR_PENDING;
    weir_lock();
    if (is_pending) return false;
  }
  return true;
}

static void retire(void *argument) {
  weir_buffer *buffer = argument;
  weir_shares_free(&buffer->shares);
  weir_lock();
  weir_heap *heap = weir_heap_get(buffer->place);
  bool is_idle = poll_until_pending(buffer),
       may_linger = (is_owned(buffer) || buffer->is_counted) && weir_exports_may_linger(buffer);
  heap->live -= buffer->live_bytes;
  if (is_owned(buffer)) heap->in_use -= buffer->capacity;
  if (buffer->is_counted) heap->imported -= buffer->size;
  if (!is_owned(buffer) && is_idle && !may_linger && !weir_kernel_stream) {
    weir_unlock();
    delete_wrapped(buffer);
    return;
  }
  if (!is_owned(buffer)) deleters_due++;
  if (buffer->is_counted) heap->leaving += buffer->size;
  if (may_linger) {
    buffer->export_ended = weir_exports_ended; /* This keeps the quarantine in order. */
    TAILQ_INSERT_TAIL(&heap->quarantine, buffer, link);
    heap->quarantine_count++;
    if (is_owned(buffer)) heap->quarantined += buffer->capacity;
  } else {
    make_busy(heap, buffer);
  }
  settle(heap);
  weir_unlock();
}

void weir_buffer_release(weir_buffer *buffer) {
  if (!buffer || --buffer->references > 0) return;
  bool can_go = buffer->kind == WEIR_BUFFER_WRAPPED && !buffer->is_counted;
  if (!can_go || (buffer->deleter && weir_kernel_stream)) {
    weir_call_out(retire, buffer);
    return;
  }
  weir_shares_free(&buffer->shares);
  delete_wrapped(buffer);
}

static void run_deleters(void *turns) {
  weir_lock();
  weir_heaps_poll(*(const int *)turns);
  for (weir_buffer *buffer; (buffer = TAILQ_FIRST(&deletable));) {
    TAILQ_REMOVE(&deletable, buffer, link);
    deleters_due--;
    weir_unlock();
    delete_wrapped(buffer);
    weir_lock();
  }
  weir_unlock();
}

void weir_buffers_collect(void) {
  if (weir_kernel_stream) return;
  weir_workspaces_collect();
  if (deleters_due > 0) weir_call_out(run_deleters, &(int){WEIR_POLL_TURNS});
}

void weir_buffers_collect_after(weir_timeline *timeline) {
  if (weir_kernel_stream) return;
  weir_workspaces_collect();
  weir_lock();
  if (timeline) weir_parked_prefer(timeline);
  weir_unlock();
  weir_call_out(run_deleters, &(int){timeline ? WEIR_POLL_TURNS : INT32_MAX});
}
