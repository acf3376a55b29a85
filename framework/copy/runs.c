/* Finds how many copies of a batch are independent, by keeping sets of the ranges that they touch.
 */
#include "runs.h"

#include <string.h>

/* This limit keeps insertion cheap and the sets on the stack. A longer run is cut in two. */
enum { LONGEST_RUN = 1024 };

/* Disjoint ranges in rising order. Ranges are compared by address, since two buffers can wrap the
 * same memory. */
typedef struct range_set {
  size_t count;
  weir_range ranges[LONGEST_RUN];
} range_set;

static size_t first_ending_after(const range_set *set, uintptr_t address) {
  size_t low = 0, high = set->count;
  if (high == 0 || set->ranges[high - 1].end <= address) return high;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (set->ranges[middle].end > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

static bool meets(const range_set *set, weir_range range) {
  size_t at = first_ending_after(set, range.begin);
  return at < set->count && set->ranges[at].begin < range.end;
}

static void insert(range_set *set, weir_range range) {
  size_t at = first_ending_after(set, range.begin), end = at;
  while (end < set->count && set->ranges[end].begin < range.end)
    range = weir_range_join(range, set->ranges[end++]);
  memmove(set->ranges + at + 1, set->ranges + end, (set->count - end) * sizeof range);
  set->ranges[at] = range;
  set->count = set->count + 1 - (end - at);
}

size_t weir_run_length(const weir_access *accesses, size_t count, bool same_side) {
  range_set written, read;
  written.count = read.count = 0;
  size_t length = 0;
  for (; length < count && length < LONGEST_RUN; length++) {
    weir_range dst = accesses[2 * length].range, src = accesses[2 * length + 1].range;
    if (meets(&written, dst) || (same_side && (meets(&written, src) || meets(&read, dst)))) break;
    insert(&written, dst);
    if (same_side) insert(&read, src);
  }
  return length;
}
