/* Finds repeated and shared indices, in time and memory that grow with their count alone. */
#include "indices.h"

#include <inttypes.h>

/* A set has a bit for each position if that takes at most this many bits for each member. */
enum { MOST_BITS = 512 };

/* This is a set of positions from `low` on: a bitmap, or else a hash table of each position plus 1.
 */
typedef struct position_set {
  uint64_t *words;
  int64_t low;
  int hash_bits; /* This is 0 for a bitmap. */
} position_set;

static bool set_init(position_set *set, const weir_indices *indices) {
  int64_t words = (indices->high - indices->low) / 64 + 1;
  *set = (position_set){.low = indices->low};
  if (words > indices->count * (MOST_BITS / 64)) {
    set->hash_bits = 66 - __builtin_clzll((uint64_t)indices->count);
    words = (int64_t)1 << set->hash_bits;
  }
  set->words = calloc((size_t)words, sizeof *set->words);
  return set->words;
}

/* Tells whether a position is in the set, and adds it if `adds`. */
static inline bool set_has(const position_set *set, int64_t position, bool adds) {
  uint64_t key = (uint64_t)(position - set->low), *words = set->words;
  if (set->hash_bits == 0) {
    uint64_t word = words[key / 64], bit = (uint64_t)1 << key % 64;
    if (adds) words[key / 64] = word | bit;
    return word & bit;
  }
  uint64_t at = weir_mix(++key) >> (64 - set->hash_bits);
  while (words[at] != 0 && words[at] != key) at = (at + 1) & (((uint64_t)1 << set->hash_bits) - 1);
  bool has = words[at] != 0;
  if (adds) words[at] = key;
  return has;
}

weir_status weir_indices_check_distinct(weir_indices *indices, const char *name) {
  if (indices->hash != 0) return WEIR_OK;
  position_set seen;
  if (!set_init(&seen, indices)) return WEIR_OUT_OF_MEMORY("a check of the indices");
  const int64_t *shifts = weir_indices_shifts(indices);
  int64_t i = 0, count = indices->count;
  uint64_t positions = 0; /* It is a sum, so that the order of the indices makes no difference. */
  for (; i < count && !set_has(&seen, shifts[i] + i, true); i++)
    positions += weir_mix((uint64_t)(shifts[i] + i - seen.low));
  free(seen.words);
  WEIR_REQUIRE(i == count,
               "%s overlaps itself: index %" PRId64 " is repeated, at position %" PRId64, name,
               shifts[i] + i, i);
  indices->hash = positions | 1;
  return WEIR_OK;
}

bool weir_indices_meet(const weir_indices *a, const weir_indices *b) {
  position_set set;
  if (!set_init(&set, a)) return true;
  for (int64_t i = 0; i < a->count; i++) set_has(&set, weir_indices_shifts(a)[i] + i, true);
  bool found = false;
  for (int64_t i = 0; i < b->count && !found; i++) {
    int64_t position = weir_indices_shifts(b)[i] + i;
    found = position >= a->low && position <= a->high && set_has(&set, position, false);
  }
  free(set.words);
  return found;
}
