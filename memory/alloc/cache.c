/* A hash table of released blocks. Each doubling of size has eight classes, and a block serves any
 * request of its class that fits, so it is at most an eighth too large. */
#include "heap.h"

/* A search gives up after a few blocks, which keeps its cost flat. A miss costs only an allocation.
 */
enum { BUCKET_BITS = 12, SEARCH_LENGTH = 16 };

static LIST_HEAD(bucket, weir_buffer) buckets[1 << BUCKET_BITS];

size_t weir_cache_class_end(size_t capacity) {
  return (size_t)weir_round_up((int64_t)capacity, (int64_t)1 << (60 - __builtin_clzll(capacity)));
}

static struct bucket *bucket_of(weir_place place, size_t capacity, const weir_timeline *timeline) {
  uint64_t key = weir_cache_class_end(capacity) * 131 + (uintptr_t)timeline + place.kind +
                 (unsigned)place.device;
  return &buckets[key * 0x9e3779b97f4a7c15u >> (64 - BUCKET_BITS)];
}

void weir_cache_add(weir_buffer *buffer, const weir_timeline *timeline) {
  buffer->is_cached = true;
  LIST_INSERT_HEAD(bucket_of(buffer->place, buffer->capacity, timeline), buffer, cache_link);
}

void weir_cache_remove(weir_buffer *buffer) {
  if (buffer->is_cached) LIST_REMOVE(buffer, cache_link);
  buffer->is_cached = false;
}

weir_buffer *weir_cache_find(weir_place place, size_t capacity, const weir_timeline *timeline) {
  weir_buffer *buffer = LIST_FIRST(bucket_of(place, capacity, timeline));
  for (int i = 0; buffer && i < SEARCH_LENGTH; i++, buffer = LIST_NEXT(buffer, cache_link))
    if (buffer->capacity >= capacity && buffer->capacity <= weir_cache_class_end(capacity) &&
        buffer->parked.until.timeline == timeline && weir_place_equal(buffer->place, place))
      return buffer;
  return NULL;
}
