/* Sources that no cache holds: pieces of pageable memory several times the size of the CPU's
 * caches, which are handed out in a circle. */
#ifndef BENCH_COLD_H
#define BENCH_COLD_H

#include "block.h"

typedef struct cold_memory {
  block memory;
  int64_t bytes, next;
} cold_memory;

/* Makes room for pieces of up to `largest` bytes, and fills it with `data`. Give the block back. */
WEIR_MUST_CHECK weir_status cold_create(values data, int64_t largest, cold_memory *out);

/* The `bytes` that have been unused for longest. */
char *cold_next(cold_memory *cold, int64_t bytes);

#endif
