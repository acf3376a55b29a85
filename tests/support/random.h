/* Seeded random numbers and data patterns. */
#ifndef SUPPORT_RANDOM_H
#define SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Any value is a good seed: `rng random = {42};`. */
typedef struct rng {
  uint64_t state;
} rng;

uint64_t rng_next(rng *random);
/* From `low` to `high`, both included. */
int64_t rng_between(rng *random, int64_t low, int64_t high);
bool rng_chance(rng *random, int percent);

/* Bytes that depend on the seed and on their position, so shifted or stale data never matches. */
void pattern_fill(void *data, size_t bytes, uint64_t seed);
/* The offset of the first byte that differs from the pattern, or -1. */
int64_t pattern_mismatch(const void *data, size_t bytes, uint64_t seed);

#endif
