/* Memory that doesn't come from weir: malloc, cudaHostAlloc or cudaMalloc. A few returned blocks
 * are kept, since faulting or pinning pages takes longer than the copies being timed. */
#ifndef BENCH_BLOCK_H
#define BENCH_BLOCK_H

#include "values.h"

typedef struct block {
  char *data;
  int64_t bytes;
  weir_place place;
} block;

/* At least `bytes` at `place`, with undefined contents. */
WEIR_MUST_CHECK weir_status block_take(weir_place place, int64_t bytes, block *out);

/* Writes the first `count` elements of `data`, and waits for that. */
WEIR_MUST_CHECK weir_status block_fill(const block *memory, values data, int64_t count);

/* Returns an idle block and empties `*taken`. An empty one is ignored. */
void block_give(block *taken);

/* Frees the blocks that were kept. */
void block_trim(void);

/* Fails unless the host can back `bytes` more. malloc would succeed, and the kernel kill us. */
WEIR_MUST_CHECK weir_status host_has_room(int64_t bytes);

#endif
