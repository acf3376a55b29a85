#ifndef SOAK_H
#define SOAK_H

#include "gpu.h"
#include "plain.h"

#define MIB ((int64_t)1 << 20)

typedef enum soak_load { STEADY, BURSTY, CONTINUOUS } soak_load;

/* Many threads copy tensors of 4 to `largest` bytes. Memory must stay within the bound. */
void soak_mix(int64_t seconds, int64_t largest, soak_load kind);
/* A host that runs far ahead of a slow stream stays within the limits. */
void soak_run_ahead(void);
/* A full device gives an error, and work goes on after a release. */
void soak_fill_device(void);

static inline weir_memory_stats stats_at(weir_place place) {
  weir_memory_stats stats = {.size = sizeof stats};
  MUST(weir_memory_get_stats(place, &stats));
  return stats;
}

static inline int64_t held_at(weir_place place) {
  weir_memory_stats stats = stats_at(place);
  return (int64_t)(stats.in_use + stats.cached);
}

static inline double in_mib(int64_t bytes) { return (double)bytes / MIB; }

/* A new vector at a host place, holding the pattern of `seed`. */
weir_tensor *patterned(weir_place place, weir_dtype dtype, int64_t bytes, uint64_t seed);
/* Checks every byte of a host tensor. */
void verify(weir_tensor *tensor, int64_t bytes, uint64_t seed);
/* A new copy of `tensor` at `place`. Releases `tensor` at once. */
weir_tensor *moved(weir_tensor *tensor, weir_place place, weir_context *ctx);

#endif
