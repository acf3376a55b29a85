/* Blocks are raw memory from the system or the driver, for each kind of place. */
#ifndef WEIR_ALLOC_BLOCKS_H
#define WEIR_ALLOC_BLOCKS_H

#include "stream/timeline.h"

/* Checks a place and readies it for allocations. The functions below need that done. */
weir_status weir_blocks_start(weir_place place);

/* Tells whether the place's blocks come from one of CUDA's pools, which caches them too. */
bool weir_blocks_are_pooled(weir_place place);

/* Returns the mark until which a fence keeps the place's pool from taking blocks back. Needs the
 * library's lock. */
weir_mark weir_blocks_fenced_until(weir_place place);

/* Returns what to allocate for `size` bytes, which is at most an eighth more once past a page. */
size_t weir_block_capacity(weir_place place, size_t size);

/* Gives memory that is aligned to 256, or to 64 if it is smaller than that. */
weir_status weir_block_obtain(weir_place place, size_t capacity, char **data);

/* Frees idle memory. Without a pool, freeing device or pinned memory waits for the device. */
void weir_block_discard(weir_place place, char *data, size_t capacity);

/* The first tells how many unused bytes the place's pool holds. The second frees all but `keep`. */
size_t weir_blocks_pooled(weir_place place);
weir_status weir_blocks_trim(weir_place place, size_t keep);

/* These give and free pinned memory for a staging slot, near a GPU. A forked child doesn't get it.
 */
weir_status weir_block_pin(int device, size_t capacity, char **data);
void weir_block_unpin(char *data, size_t capacity);

#endif
