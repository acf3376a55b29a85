/* The public statistics, limit and trim of each place. */
#include "base/trimming.h"
#include "blas/blas.h"
#include "blocks.h"
#include "heap.h"
#include "staging.h"

weir_status weir_memory_get_stats(weir_place place, weir_memory_stats *stats) {
  WEIR_NOT_NULL(stats);
  WEIR_TRY(weir_blocks_start(place));
  weir_buffers_collect();
  weir_lock();
  weir_heap *heap = weir_heap_get(place);
  size_t pooled_before = heap->pooled;
  weir_unlock();
  size_t pooled = weir_blocks_pooled(place); /* A neighbour may have taken some. */
  weir_lock();
  if (heap->pooled == pooled_before && pooled < heap->pooled) heap->pooled = pooled;
  size_t staging = place.kind == WEIR_PLACE_PINNED ? weir_staging_bytes() : 0;
  weir_memory_stats now = {sizeof now, heap->in_use, weir_heap_cached(heap),
                           heap->peak, heap->limit,  staging};
  weir_unlock();
  return weir_struct_write("weir_memory_stats", &now, WEIR_SIZE_THROUGH(weir_memory_stats, staging),
                           sizeof now, stats);
}

weir_status weir_memory_set_limit(weir_place place, size_t bytes) {
  WEIR_TRY(weir_blocks_start(place));
  weir_lock();
  weir_heap_get(place)->limit = bytes;
  weir_unlock();
  return WEIR_OK;
}

/* Frees what was released before the call. What other threads release meanwhile isn't waited for.
 */
static weir_status free_released(weir_heap *heap) {
  if (heap->quarantine_count > 0) WEIR_TRY(weir_heap_drain(heap));
  heap->trims++;
  heap->busy_before_trim = heap->busy;
  weir_mark fence = weir_blocks_fenced_until(heap->place);
  weir_unlock();
  weir_ignore(weir_mark_wait(fence));
  weir_lock();
  for (int64_t since = weir_now();; weir_lock()) {
    weir_heaps_poll(INT32_MAX);
    weir_heap_evict(heap, 0);
    if (heap->busy_before_trim == 0 && heap->freeing == 0) break;
    weir_unlock();
    weir_pause(since);
  }
  heap->pooled = 0;
  heap->peak = heap->in_use + weir_heap_cached(heap);
  heap->most_live = heap->live;
  return WEIR_OK;
}

weir_status weir_memory_trim(weir_place place) {
  WEIR_TRY(weir_blocks_start(place));
  WEIR_TRY(weir_may_wait_for("the work on cached memory"));
  weir_buffers_collect();
  weir_lock();
  weir_status status = free_released(weir_heap_get(place));
  weir_unlock();
  weir_buffers_collect();
  if (place.kind == WEIR_PLACE_CPU) weir_trim_malloc();
  if (place.kind == WEIR_PLACE_PINNED) weir_staging_trim();
  if (weir_is_gpu(place)) weir_blas_trim(place.device);
  return weir_first_error(status, weir_blocks_trim(place, 0));
}
