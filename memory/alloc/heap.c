/* Allocates within a place's bound and limit: reuses a block, obtains one, frees some or waits. */
#include "heap.h"

#include <unistd.h>

#include "base/cgroup.h"
#include "blas/blas.h"
#include "blocks.h"

/* Each block has a header on the host, which the bound doesn't count, so their number is capped
 * too. */
enum { MAX_IDLE_BLOCKS = 1 << 14, MAX_QUARANTINED_BLOCKS = 1 << 16 };

static weir_heap heaps[2 + WEIR_MAX_DEVICES];

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t larger(size_t a, size_t b) { return a > b ? a : b; }
static size_t minus(size_t a, size_t b) { return a > b ? a - b : 0; }

static size_t default_limit(weir_place place) {
  if (weir_is_gpu(place)) return weir_device_get(place.device)->info.memory;
  size_t ram = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  ram = smaller(ram, (size_t)weir_cgroup_limit("", WEIR_MEMORY_BYTES));
  return place.kind == WEIR_PLACE_PINNED ? ram / 2 : ram;
}

weir_heap *weir_heap_get(weir_place place) {
  weir_heap *heap = &heaps[(int)place.kind + place.device];
  if (heap->default_limit > 0) return heap;
  heap->place = place;
  heap->limit = heap->default_limit = default_limit(place);
  TAILQ_INIT(&heap->idle_blocks);
  TAILQ_INIT(&heap->quarantine);
  return heap;
}

/* The threads that were freeing blocks stay in the parent. */
static void enter_child(void) {
  for (size_t i = 0; i < sizeof heaps / sizeof *heaps; i++) heaps[i].freeing = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, enter_child);
}

static bool is_fenced(const weir_heap *heap) {
  weir_mark until = weir_blocks_fenced_until(heap->place);
  if (weir_mark_progress(until) != WEIR_PENDING) return false;
  weir_unlock();
  bool is_pending = weir_mark_poll(until) == WEIR_PENDING;
  weir_lock();
  return is_pending;
}

/* Frees the oldest idle block, and tells whether it could. */
static bool evict_oldest(weir_heap *heap) {
  /* is_fenced gives up the lock, and another thread may take the last block meanwhile. */
  if (heap->idle == 0 || is_fenced(heap) || heap->idle == 0) return false;
  weir_buffer *buffer = TAILQ_FIRST(&heap->idle_blocks);
  size_t capacity = buffer->capacity;
  weir_heap_reclaim(heap, buffer);
  heap->freeing += capacity;
  weir_unlock();
  weir_block_discard(heap->place, buffer->data, capacity);
  weir_buffer_free(buffer);
  weir_lock();
  heap->freeing -= capacity;
  if (weir_blocks_are_pooled(heap->place)) heap->pooled += capacity;
  return true;
}

void weir_heap_evict(weir_heap *heap, size_t keep) {
  while (heap->idle > keep && evict_oldest(heap)) continue;
}

void weir_heap_tidy(weir_heap *heap) {
  bool is_pooled = weir_blocks_are_pooled(heap->place);
  if (is_pooled) weir_heap_evict(heap, WEIR_CACHE_BYTES);
  if (is_pooled || heap->place.kind == WEIR_PLACE_CPU)
    while (heap->idle_count > MAX_IDLE_BLOCKS && evict_oldest(heap)) continue;
}

/* What a new buffer adds to the memory that is held, and to that which counts as live. */
typedef struct demand {
  size_t held, live;
} demand;

/* These give the room that is left for weir's own released memory. */
static size_t room_in_bound(const weir_heap *heap, demand more) {
  size_t bound = 2 * larger(heap->most_live, heap->live + more.live) + WEIR_SPARE_BYTES;
  return minus(bound, heap->in_use + heap->imported + heap->leaving + more.held);
}

static size_t room(const weir_heap *heap, demand more) {
  return smaller(room_in_bound(heap, more), minus(heap->limit, heap->in_use + more.held));
}

static size_t unavailable(const weir_heap *heap) {
  return heap->quarantined + heap->busy + heap->freeing;
}

/* Frees the idle blocks that don't fit beside a new buffer. The system kills a process that
 * holds too much RAM instead of refusing it, so a small machine keeps fewer. */
static void make_room(weir_heap *heap, demand more) {
  size_t keep = room(heap, more);
  if (!weir_is_gpu(heap->place))
    keep = smaller(keep, minus(heap->most_live, heap->live + more.live) + heap->default_limit / 4);
  weir_heap_evict(heap, minus(keep, unavailable(heap)));
}

static bool is_over_bound(const weir_heap *heap, demand more) {
  size_t left = room_in_bound(heap, more);
  return left == 0 || unavailable(heap) + heap->idle > left ||
         heap->quarantine_count > MAX_QUARANTINED_BLOCKS;
}

/* Lets other threads go on, in a polling loop. `*since` is 0 before its first turn. */
static void pause_polling(int64_t *since) {
  if (*since == 0) *since = weir_now();
  weir_unlock();
  weir_pause(*since);
  weir_lock();
}

/* Tells whether the pool would have to grow now, but won't once other threads' frees have returned.
 * A free that takes long isn't waited for, since its thread may have lost its core. */
static bool is_pool_refilling(const weir_heap *heap, size_t capacity, int64_t since) {
  return heap->pooled < capacity && heap->pooled + heap->freeing >= capacity &&
         weir_blocks_are_pooled(heap->place) && (since == 0 || weir_now() - since < WEIR_REFILL_NS);
}

/* Waits a little for released memory to come free, and tells whether there was any to wait for. It
 * polls, since a wait for any one block could be a wait for a stalled stream. A kernel waits for
 * GPUs only, because the work of a CPU stream may be waiting for that kernel. */
static bool await_memory(weir_heap *heap, int64_t *since) {
  bool is_stuck = weir_kernel_stream && !weir_is_gpu(heap->place);
  if (is_stuck || unavailable(heap) + heap->idle + heap->leaving == 0) return false;
  if (heap->quarantine_count > 0 &&
      (heap->quarantined >= heap->busy || heap->quarantine_count > MAX_QUARANTINED_BLOCKS)) {
    if (weir_heap_drain(heap) != WEIR_OK) return false;
  } else {
    pause_polling(since);
  }
  weir_heaps_poll(INT32_MAX);
  weir_unlock();
  weir_buffers_collect();
  weir_lock();
  return true;
}

/* The pool serves a new block from what it holds, and gives up whatever then exceeds the room. */
static weir_status obtain(weir_heap *heap, demand more, weir_buffer **out) {
  size_t capacity = more.held, taken = smaller(heap->pooled, capacity);
  size_t keep = minus(room(heap, more), unavailable(heap) + heap->idle);
  heap->in_use += capacity;
  heap->pooled -= taken;
  weir_unlock();
  weir_buffer *buffer = weir_buffer_new(WEIR_BUFFER_OWNED, heap->place);
  weir_status status = buffer ? weir_block_obtain(heap->place, capacity, &buffer->data)
                              : WEIR_OUT_OF_MEMORY("a buffer");
  if (status == WEIR_OK && weir_blocks_pooled(heap->place) > larger(keep, WEIR_CACHE_BYTES))
    weir_ignore(weir_blocks_trim(heap->place, larger(keep, 1)));
  weir_lock();
  if (status != WEIR_OK) {
    heap->in_use -= capacity;
    heap->pooled += taken;
    if (buffer) weir_buffer_free(buffer);
    return status;
  }
  heap->pooled = smaller(heap->pooled, keep);
  buffer->capacity = capacity;
  *out = buffer;
  return WEIR_OK;
}

static bool reuse(weir_heap *heap, size_t capacity, const weir_timeline *user, weir_buffer **out) {
  weir_buffer *buffer = user ? weir_cache_find(heap->place, capacity, user) : NULL;
  if (!buffer) buffer = weir_cache_find(heap->place, capacity, NULL);
  if (!buffer || heap->in_use + buffer->capacity > heap->limit) return false;
  weir_heap_reclaim(heap, buffer);
  heap->in_use += buffer->capacity;
  weir_buffer_forget_failures(buffer);
  buffer->references = 1;
  *out = buffer;
  return true;
}

/* Gives back all that takes no wait, after the system has refused a block. */
static void free_spare_memory(weir_heap *heap) {
  weir_heap_evict(heap, 0);
  heap->pooled = 0;
  weir_unlock();
  if (weir_is_gpu(heap->place)) weir_blas_trim(heap->place.device);
  weir_ignore(weir_blocks_trim(heap->place, 0));
  weir_lock();
}

static weir_status exhausted(const weir_heap *heap, size_t size, const char *cause) {
  return WEIR_FAIL(WEIR_ERROR_NO_MEMORY,
                   "out of %s memory: %zu bytes asked for, with %zu in use and a limit of %zu (%s)",
                   weir_place_name(heap->place).text, size, heap->in_use, heap->limit, cause);
}

/* Untouched pages cost nothing, so a large CPU block is made to suit its whole class, unless the
 * limit may be an exact fit. */
static size_t new_capacity(const weir_heap *heap, size_t capacity) {
  bool has_slack = heap->limit >= heap->default_limit && heap->in_use + capacity < heap->limit / 2;
  return heap->place.kind == WEIR_PLACE_CPU && capacity >= 4 * WEIR_MIB && has_slack
             ? weir_cache_class_end(capacity)
             : capacity;
}

typedef struct request {
  size_t size, live_bytes;
  const weir_timeline *user;
  bool may_wait;
} request;

static weir_status allocate(weir_heap *heap, request ask, weir_buffer **out) {
  size_t capacity = weir_block_capacity(heap->place, ask.size);
  if (reuse(heap, capacity, ask.user, out)) return WEIR_OK;
  weir_heaps_poll(WEIR_POLL_TURNS);
  demand more = {new_capacity(heap, capacity), ask.live_bytes};
  int64_t since = 0;
  for (bool was_refused = false; !reuse(heap, capacity, ask.user, out);) {
    if (heap->in_use + more.held > heap->limit) return exhausted(heap, ask.size, "over the limit");
    if (ask.may_wait || weir_blocks_are_pooled(heap->place)) make_room(heap, more);
    if (ask.may_wait && is_pool_refilling(heap, more.held, since)) {
      pause_polling(&since);
      continue;
    }
    bool is_over_limit = heap->in_use + more.held + unavailable(heap) + heap->idle > heap->limit;
    if (is_over_limit || is_over_bound(heap, more)) {
      if (ask.may_wait && await_memory(heap, &since)) continue;
      if (is_over_limit || !ask.may_wait)
        return exhausted(heap, ask.size, "the rest is still busy");
    }
    weir_status status = obtain(heap, more, out);
    if (status != WEIR_ERROR_NO_MEMORY) return status;
    /* The system has refused. It is asked again for as long as released memory comes free. */
    if (!ask.may_wait || (was_refused && !await_memory(heap, &since)))
      return exhausted(heap, ask.size, weir_last_error());
    free_spare_memory(heap);
    was_refused = true;
  }
  return WEIR_OK;
}

static void note_peaks(weir_heap *heap) {
  heap->most_live = larger(heap->most_live, heap->live);
  heap->peak = larger(heap->peak, heap->in_use + weir_heap_cached(heap));
}

static weir_status allocate_buffer(weir_place place, size_t size, const weir_stream *first_user,
                                   bool may_wait, weir_buffer **out) {
  WEIR_TRY(weir_blocks_start(place));
  /* Work on a CPU stream changes a buffer's damage as it runs, so its buffers must be idle. */
  const weir_timeline *user = weir_is_cuda_stream(first_user) ? first_user->timeline : NULL;
  weir_buffer *buffer = NULL;
  weir_lock();
  weir_heap *heap = weir_heap_get(place);
  /* Small tensors count with their rounding, or enough of them would be over the bound by
   * themselves. */
  size_t live_bytes = !may_wait ? 0 : size < 4 * WEIR_KIB ? weir_block_capacity(place, size) : size;
  heap->allocations++;
  weir_status status = allocate(heap, (request){size, live_bytes, user, may_wait}, &buffer);
  if (status == WEIR_OK) heap->live += live_bytes;
  note_peaks(heap);
  weir_unlock();
  WEIR_TRY(status);
  buffer->size = size;
  buffer->live_bytes = live_bytes;
  *out = buffer;
  return WEIR_OK;
}

weir_status weir_buffer_allocate(weir_place place, size_t size, const weir_stream *first_user,
                                 weir_buffer **out) {
  weir_buffers_collect();
  return allocate_buffer(place, size, first_user, true, out);
}

weir_status weir_buffer_try_allocate(weir_place place, size_t size, const weir_stream *first_user,
                                     weir_buffer **out) {
  return allocate_buffer(place, size, first_user, false, out);
}

void weir_buffer_count_import(weir_buffer *buffer) {
  weir_lock();
  weir_heap *heap = weir_heap_get(buffer->place);
  size_t size = buffer->is_counted ? 0 : buffer->size;
  buffer->is_counted = true;
  buffer->live_bytes = buffer->size;
  demand more = {size, size};
  for (int64_t since = 0; heap->leaving > 0 && is_over_bound(heap, more);) {
    make_room(heap, more);
    if (is_over_bound(heap, more) && !await_memory(heap, &since)) break;
  }
  heap->imported += size;
  heap->live += size;
  note_peaks(heap);
  weir_unlock();
}

void weir_device_free_spare_memory(int device) {
  weir_lock();
  weir_heaps_poll(INT32_MAX);
  free_spare_memory(weir_heap_get(weir_cuda(device)));
  weir_unlock();
}
