/* One place's released blocks, by capacity. All of it needs the library's lock. */
#ifndef WEIR_CACHE_H
#define WEIR_CACHE_H

#include "buffer.h"

enum { WEIR_BINS_PER_DOUBLING = 8, WEIR_BINS = 64 * WEIR_BINS_PER_DOUBLING };

typedef TAILQ_HEAD(weir_buffer_list, weir_buffer) weir_buffer_list;

typedef struct weir_cache {
  size_t bytes;
  weir_buffer_list by_age;
  struct weir_bin {
    weir_buffer_list blocks; /* oldest first */
    size_t shed, last_shed;  /* bytes remembered, and the last one's capacity */
  } bins[WEIR_BINS];
} weir_cache;

void weir_cache_init(weir_cache *cache);
void weir_cache_add(weir_cache *cache, weir_buffer *buffer);
void weir_cache_remove(weir_cache *cache, weir_buffer *buffer);

/* The blocks that would suit a request, and what they are busy with. */
typedef struct weir_candidates {
  weir_buffer *usable; /* idle, or busy on the stream that will use it; ends the search */
  weir_buffer *oldest_on_gpu;
  size_t on_gpu, on_cpu;
  bool outgrown; /* a block of the same bin is too small */
} weir_candidates;

/* Looks among the capacities from `least` to `most`. `user` may be NULL. */
weir_candidates weir_cache_find(const weir_cache *cache, size_t least, size_t most,
                                const weir_timeline *user);

/* The capacity that suits every size in the bin of `capacity`, at most an eighth more than any. */
size_t weir_cache_bin_end(size_t capacity);

/* The oldest blocks are the likeliest to be useless. But where a loop's blocks don't all fit, the
 * oldest is the one needed next, and giving up the largest costs the fewest misses. */
typedef enum weir_order { WEIR_OLDEST_FIRST, WEIR_LARGEST_FIRST } weir_order;

/* Moves idle blocks released by `latest` to `taken`, until `wanted` bytes are there. Returns the
 * number of busy blocks that were passed over and could be waited for. */
int weir_cache_take_idle(weir_cache *cache, weir_order order, size_t wanted, int64_t latest,
                         weir_buffer_list *taken);

/* Notes blocks that are being freed on a guess. Recall tells how many of their bytes a request
 * shows to have been needed after all, and forgets those. */
void weir_cache_remember(weir_cache *cache, const weir_buffer_list *blocks);
size_t weir_cache_recall(weir_cache *cache, size_t least, size_t most);

#endif
