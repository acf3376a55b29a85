#include "random.h"

#include <string.h>

/* SplitMix64. */
uint64_t rng_next(rng *random) {
  uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

int64_t rng_between(rng *random, int64_t low, int64_t high) {
  return low + (int64_t)(rng_next(random) % (uint64_t)(high - low + 1));
}

bool rng_chance(rng *random, int percent) { return rng_between(random, 0, 99) < percent; }

void pattern_fill(void *data, size_t bytes, uint64_t seed) {
  rng random = {seed};
  size_t at = 0;
  uint64_t word = rng_next(&random);
  for (; at + sizeof word <= bytes; at += sizeof word, word = rng_next(&random))
    memcpy((char *)data + at, &word, sizeof word);
  if (at < bytes) memcpy((char *)data + at, &word, bytes - at);
}

int64_t pattern_mismatch(const void *data, size_t bytes, uint64_t seed) {
  rng random = {seed};
  const unsigned char *actual = data;
  for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    uint64_t word = rng_next(&random);
    if (at + sizeof word <= bytes && memcmp(actual + at, &word, sizeof word) == 0) continue;
    for (size_t i = 0; i < sizeof word && at + i < bytes; i++)
      if (actual[at + i] != ((const unsigned char *)&word)[i]) return (int64_t)(at + i);
  }
  return -1;
}
