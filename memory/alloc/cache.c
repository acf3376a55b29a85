#include "cache.h"

static int doubling_of(size_t capacity) { return 63 - __builtin_clzll(capacity); }

static int bin_of(size_t capacity) {
  int doubling = doubling_of(capacity);
  return doubling * WEIR_BINS_PER_DOUBLING + (int)(capacity >> (doubling - 3) & 7);
}

size_t weir_cache_bin_end(size_t capacity) {
  int shift = doubling_of(capacity) - 3;
  return ((capacity >> shift) + 1) << shift;
}

void weir_cache_init(weir_cache *cache) {
  TAILQ_INIT(&cache->by_age);
  for (int i = 0; i < WEIR_BINS; i++) TAILQ_INIT(&cache->bins[i].blocks);
}

void weir_cache_add(weir_cache *cache, weir_buffer *buffer) {
  TAILQ_INSERT_TAIL(&cache->bins[bin_of(buffer->capacity)].blocks, buffer, link);
  TAILQ_INSERT_TAIL(&cache->by_age, buffer, by_age);
  buffer->released_at = weir_now();
  cache->bytes += buffer->capacity;
}

void weir_cache_remove(weir_cache *cache, weir_buffer *buffer) {
  TAILQ_REMOVE(&cache->bins[bin_of(buffer->capacity)].blocks, buffer, link);
  TAILQ_REMOVE(&cache->by_age, buffer, by_age);
  cache->bytes -= buffer->capacity;
}

weir_candidates weir_cache_find(const weir_cache *cache, size_t least, size_t most,
                                const weir_timeline *user) {
  weir_candidates found = {0};
  weir_buffer *buffer;
  for (int bin = bin_of(least); bin <= bin_of(most); bin++)
    TAILQ_FOREACH (buffer, &cache->bins[bin].blocks, link) {
      found.outgrown |= buffer->capacity < least;
      if (buffer->capacity < least || buffer->capacity > most) continue;
      if (weir_buffer_is_idle(buffer, user)) return (weir_candidates){.usable = buffer};
      if (weir_pending_on_cpu(&buffer->pending).timeline)
        found.on_cpu++;
      else if (found.on_gpu++ == 0)
        found.oldest_on_gpu = buffer;
    }
  return found;
}

static weir_buffer *first_from(const weir_cache *cache, int bin) {
  while (bin >= 0 && TAILQ_EMPTY(&cache->bins[bin].blocks)) bin--;
  return bin >= 0 ? TAILQ_FIRST(&cache->bins[bin].blocks) : NULL;
}

/* The first block if `buffer` is NULL. */
static weir_buffer *after(const weir_cache *cache, const weir_buffer *buffer, weir_order order) {
  if (order == WEIR_OLDEST_FIRST)
    return buffer ? TAILQ_NEXT(buffer, by_age) : TAILQ_FIRST(&cache->by_age);
  if (buffer && TAILQ_NEXT(buffer, link)) return TAILQ_NEXT(buffer, link);
  return first_from(cache, (buffer ? bin_of(buffer->capacity) : WEIR_BINS) - 1);
}

int weir_cache_take_idle(weir_cache *cache, weir_order order, size_t wanted, int64_t latest,
                         weir_buffer_list *taken) {
  size_t before = cache->bytes;
  int busy = 0;
  for (weir_buffer *buffer = after(cache, NULL, order), *next;
       buffer && before - cache->bytes < wanted; buffer = next) {
    next = after(cache, buffer, order);
    if (buffer->released_at > latest) continue;
    if (weir_buffer_is_idle(buffer, NULL)) {
      weir_cache_remove(cache, buffer);
      TAILQ_INSERT_TAIL(taken, buffer, link);
    } else {
      busy += !weir_kernel_stream || !weir_pending_on_cpu(&buffer->pending).timeline;
    }
  }
  return busy;
}

void weir_cache_remember(weir_cache *cache, const weir_buffer_list *blocks) {
  const weir_buffer *buffer;
  TAILQ_FOREACH (buffer, blocks, link) {
    struct weir_bin *bin = &cache->bins[bin_of(buffer->capacity)];
    bin->shed += buffer->capacity;
    bin->last_shed = buffer->capacity;
  }
}

size_t weir_cache_recall(weir_cache *cache, size_t least, size_t most) {
  size_t bytes = 0;
  for (int i = bin_of(least); i <= bin_of(most); i++) {
    struct weir_bin *bin = &cache->bins[i];
    if (bin->last_shed < least || bin->last_shed > most) continue;
    bytes += bin->shed;
    bin->shed = 0;
  }
  return bytes;
}
