/* Finds repeated and shared indices, in time and memory that grow with their count alone. */
#include "indices.h"

#include <inttypes.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15u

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
  uint64_t at = ++key * GOLDEN_RATIO >> (64 - set->hash_bits);
  while (words[at] != 0 && words[at] != key) at = (at + 1) & (((uint64_t)1 << set->hash_bits) - 1);
  bool has = words[at] != 0;
  if (adds) words[at] = key;
  return has;
}

static inline uint64_t mix(uint64_t value) {
  value *= GOLDEN_RATIO;
  return (value ^ value >> 29) * GOLDEN_RATIO;
}

void weir_indices_free(weir_indices *indices) {
  if (indices) weir_buffer_release(indices->shifts);
  free(indices);
}

static weir_view slice(const weir_view *view, int axis, int64_t low, int64_t high) {
  weir_view part = *view;
  part.data = (char *)view->data + low * view->strides[axis] * weir_width(view->dtype);
  part.shape[axis] = high - low + 1;
  return part;
}

weir_view weir_indices_hull(const weir_indices *indices, const weir_view *view) {
  return indices ? slice(view, indices->axis, indices->low, indices->high) : *view;
}

/* `positions` is a sum over the indices, so the same ones in another order give the same hash.
 * Indices that leave out no position write just what their hull does. */
static uint64_t layout_hash(const weir_indices *indices, const weir_view *view,
                            uint64_t positions) {
  if (indices->count == indices->high - indices->low + 1) {
    weir_view hull = weir_indices_hull(indices, view);
    return weir_view_layout_hash(&hull);
  }
  weir_view row = slice(view, indices->axis, 0, 0);
  int64_t bytes = weir_view_numel(&row) * weir_width(row.dtype);
  int64_t stride = view->strides[indices->axis] * weir_width(row.dtype);
  uint64_t hash = mix(weir_view_layout_hash(&row) + (uint64_t)bytes);
  return mix(mix(hash + (uint64_t)stride) + positions) | 1;
}

weir_status weir_indices_check_distinct(weir_indices *indices, const weir_view *view,
                                        const char *name) {
  if (indices->are_distinct) return WEIR_OK;
  position_set seen;
  if (!set_init(&seen, indices)) return WEIR_OUT_OF_MEMORY("a check of the indices");
  const int64_t *shifts = weir_indices_shifts(indices);
  int64_t i = 0, count = indices->count;
  uint64_t positions = 0;
  for (; i < count && !set_has(&seen, shifts[i] + i, true); i++)
    positions += mix((uint64_t)(shifts[i] + i - seen.low));
  free(seen.words);
  WEIR_REQUIRE(i == count,
               "%s overlaps itself: index %" PRId64 " is repeated, at position %" PRId64, name,
               shifts[i] + i, i);
  indices->layout_hash = layout_hash(indices, view, positions);
  indices->are_distinct = true;
  return WEIR_OK;
}

/* Without the memory to tell, it says that they do. */
static bool share_an_index(const weir_indices *a, const weir_indices *b) {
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

bool weir_indexed_views_overlap(const weir_view *a, const weir_indices *a_indices,
                                const weir_view *b, const weir_indices *b_indices) {
  weir_view a_hull = weir_indices_hull(a_indices, a), b_hull = weir_indices_hull(b_indices, b);
  if (!weir_views_overlap(&a_hull, &b_hull)) return false;
  if (!a_indices || !b_indices || a_indices->axis != b_indices->axis || !weir_views_identical(a, b))
    return true;
  weir_view both = slice(a, a_indices->axis, weir_min(a_indices->low, b_indices->low),
                         weir_max(a_indices->high, b_indices->high));
  return weir_view_overlaps_itself(&both) || share_an_index(a_indices, b_indices);
}
