/* A heap is the memory that weir holds at one place, under one rule: it is at most twice the most
 * that was ever live there, plus 1 GiB. A released block goes through these states:
 *
 *   quarantined  it was exported, and outside work on any stream may still use it
 *   busy         weir's own work on it is pending
 *   idle         it waits in the cache for a request of its size
 *   pooled       it is back in CUDA's pool, which splits it up or hands it to a neighbour
 *
 * Unless noted, these functions need the library's lock, and may drop it for a while. */
#ifndef WEIR_ALLOC_HEAP_H
#define WEIR_ALLOC_HEAP_H

#include "buffer.h"

#define WEIR_SPARE_BYTES ((size_t)1 << 30)

/* A place with a pool keeps this much idle memory out of it, so that small tensors cost no driver
 * call. */
#define WEIR_CACHE_BYTES ((size_t)64 << 20)

/* A call that doesn't wait asks about the released memory of this many streams at most. */
#define WEIR_POLL_TURNS 8

/* An allocation waits this long at most for a block that another thread is giving to the pool. */
#define WEIR_REFILL_NS 5000000

typedef TAILQ_HEAD(weir_buffer_list, weir_buffer) weir_buffer_list;

typedef struct weir_heap {
  weir_place place;
  size_t limit, default_limit, peak;
  size_t in_use, quarantined, busy, idle, freeing, pooled; /* These count weir's own bytes. */
  size_t imported,
      leaving; /* These count wrapped bytes that are live, or that wait for their deleter. */
  size_t live,
      most_live; /* The size of live tensors, now and at its highest since the last trim. */
  weir_buffer_list idle_blocks, quarantine; /* The oldest comes first. */
  int idle_count, quarantine_count;
  unsigned trims;
  size_t busy_before_trim;
  int64_t allocations;
} weir_heap;

static inline size_t weir_heap_cached(const weir_heap *heap) {
  return heap->quarantined + heap->busy + heap->idle + heap->freeing + heap->pooled;
}

/* heap.c decides when to reuse, obtain, free or wait. */

weir_heap *weir_heap_get(weir_place place);

/* Frees idle blocks, the oldest first, until at most `keep` bytes are left or a fence is in the
 * way. */
void weir_heap_evict(weir_heap *heap, size_t keep);

/* Frees the idle blocks that the cache has no room for, if that takes no wait. */
void weir_heap_tidy(weir_heap *heap);

/* cache.c finds released blocks by their size. Each is filed under the one GPU timeline on which it
 * is still busy, or under NULL if it is idle. */
void weir_cache_add(weir_buffer *buffer, const weir_timeline *timeline);
void weir_cache_remove(weir_buffer *buffer);
weir_buffer *weir_cache_find(weir_place place, size_t capacity, const weir_timeline *timeline);
size_t weir_cache_class_end(size_t capacity);

/* release.c takes released buffers from state to state. */

/* Takes a block that the cache found out of its state, for a new user. */
void weir_heap_reclaim(weir_heap *heap, weir_buffer *buffer);

/* Moves on the busy buffers, of any heap, whose work is over. It asks about `turns` streams. */
void weir_heaps_poll(int turns);

/* Waits for whole GPUs, which ends the quarantine of all that is in it. */
weir_status weir_heap_drain(weir_heap *heap);

/* janitor.c returns a GPU's memory while no call comes. This wakes it if the heap needs that. */
void weir_janitor_notify(weir_heap *heap);

#endif
