/* Checks a caller's indices, and keeps them as shifts. */
#include "indices.h"

#include <inttypes.h>

#include "threads/team.h"

/* A thread checks this many indices at a time. One takes as long as copying INDEX_COST bytes. */
enum { SHARE = 8192, INDEX_COST = 24, MOST_THREADS = 16 };

/* The layers of a cache are indexed alike, one after another. Finding their indices among this many
 * of the newest spares checking them again, and sending them to a GPU again. */
enum { RECENT = 8 };

static LIST_HEAD(, weir_indices) live;

weir_status weir_indices_create(int64_t count, weir_indices **out) {
  weir_indices *self = malloc(sizeof *self);
  if (!self) return WEIR_OUT_OF_MEMORY("an indexed view");
  *self = (weir_indices){count, INT64_MAX, .references = 1};
  weir_status status =
      weir_buffer_allocate(weir_cpu(), (size_t)count * sizeof(int64_t), NULL, &self->shifts);
  if (status == WEIR_OK)
    *out = self;
  else
    free(self);
  return status;
}

void weir_indices_release(weir_indices *indices) {
  if (!indices) return;
  weir_lock();
  bool is_last = --indices->references == 0;
  if (is_last && indices->link.le_prev) LIST_REMOVE(indices, link);
  weir_unlock();
  if (!is_last) return;
  weir_buffer_release(indices->shifts);
  free(indices);
}

static bool holds(const weir_indices *self, const int64_t *values, int64_t first, int64_t end) {
  const int64_t *shifts = weir_indices_shifts(self);
  int64_t differences = 0;
  for (int64_t i = first; i < end; i++) differences |= (shifts[i] + i) ^ values[i];
  return differences == 0;
}

/* Returns a reference to recent indices that equal `values` and suit the axis, or NULL. */
static weir_indices *find_equal(const int64_t *values, int64_t count, int64_t size) {
  weir_lock();
  weir_indices *found = LIST_FIRST(&live);
  for (int left = RECENT; found; found = --left > 0 ? LIST_NEXT(found, link) : NULL)
    if (found->count == count && found->high < size && holds(found, values, 0, weir_min(count, 4)))
      break;
  if (found) found->references++;
  weir_unlock();
  if (!found || holds(found, values, 0, count)) return found;
  weir_indices_release(found);
  return NULL;
}

typedef struct check {
  weir_indices *indices;
  const int64_t *values;
  int64_t size, wrap; /* A negative value has `wrap` added to it. */
  int64_t bad_at,
      bad_value; /* This is the first that is out of range, unless it is at the count. */
} check;

/* Each value is read once, since outside code could be changing it. */
static void check_shares(void *state, int64_t first, int64_t end) {
  check *self = state;
  weir_indices *indices = self->indices;
  const int64_t *values = self->values, size = self->size, wrap = self->wrap;
  int64_t *shifts = (int64_t *)indices->shifts->data, low = size, high = 0, value = 0;
  int64_t i = first * SHARE, stop = weir_min(end * SHARE, indices->count);
  for (; i < stop; i++) {
    value = values[i];
    int64_t index = value < 0 ? value + wrap : value;
    if ((uint64_t)index >= (uint64_t)size) break;
    low = weir_min(low, index);
    high = weir_max(high, index);
    shifts[i] = index - i;
  }
  weir_lock();
  indices->low = weir_min(indices->low, low);
  indices->high = weir_max(indices->high, high);
  if (i < stop && i < self->bad_at) {
    self->bad_at = i;
    self->bad_value = value;
  }
  weir_unlock();
}

weir_status weir_indices_fill(weir_indices **self, const int64_t *values, bool is_signed,
                              int64_t size) {
  int64_t count = (*self)->count;
  weir_indices *equal = find_equal(values, count, size);
  if (equal) {
    weir_indices_release(*self);
    *self = equal;
    return WEIR_OK;
  }
  check job = {*self, values, size, is_signed ? size : 0, .bad_at = count};
  weir_team team;
  int threads = weir_team_begin(&team, count * INDEX_COST, MOST_THREADS);
  weir_team_share(&team, threads, weir_ceil_div(count, SHARE), check_shares, &job);
  bool is_negative = is_signed && job.bad_value < 0;
  WEIR_REQUIRE(job.bad_at == count,
               "index %s%" PRIu64 ", at position %" PRId64
               ", is out of range for an axis of size %" PRId64,
               is_negative ? "-" : "",
               is_negative ? -(uint64_t)job.bad_value : (uint64_t)job.bad_value, job.bad_at, size);
  weir_lock();
  LIST_INSERT_HEAD(&live, *self, link);
  weir_unlock();
  return WEIR_OK;
}
