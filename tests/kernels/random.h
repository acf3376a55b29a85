/* A seeded generator for the kernel tests. */
#ifndef WEIR_TEST_KERNELS_RANDOM_H
#define WEIR_TEST_KERNELS_RANDOM_H

#include <stdint.h>

static inline uint64_t random_bits(uint64_t *state) {
  uint64_t x = *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
  x = (x ^ x >> 32) * 0x9e3779b97f4a7c15ULL;
  return x ^ x >> 29;
}

static inline int64_t random_below(uint64_t *state, int64_t end) {
  return (int64_t)(random_bits(state) % (uint64_t)end);
}

#endif
