/* Puts the shifts of a run's indexed loops in reach of whatever runs them: a queued task must keep
 * them alive, and a GPU needs its own copy. Any route can then cut and move those loops. */
#include "indexed.h"

#include "capture.h"
#include "move.h"
#include "staging.h"

/* These are the entries of a side's shifts, from the lowest address on. */
typedef struct table {
  const char *data;
  int64_t bytes;
} table;

static table table_of(const weir_loop *loop, int side) {
  if (!loop->shifts[side].table) return (table){NULL, 0};
  const weir_axis *axis = &loop->axis[weir_indexed_axis(loop, side)];
  const int64_t *first =
      loop->shifts[side].table - (axis->entry_step[side] < 0 ? axis->size - 1 : 0);
  return (table){(const char *)first, axis->size * (int64_t)sizeof *first};
}

/* An upload packs tables end to end, and sends them a slot at a time. */
typedef struct upload {
  WEIR_ARRAY(table, 4) tables;
  int64_t bytes;
} upload;

/* Places one side's tables in the upload, and sets `to_gpu` as if that went to address 0. The
 * layers of a cache share their indices, so a table that equals the one before it is sent once. */
static weir_status place_tables(upload *self, weir_plan *plans, size_t count, int side) {
  table last = {NULL, 0};
  for (weir_plan *plan = plans; plan < plans + count; plan++) {
    table next = table_of(&plan->loop, side);
    if (!next.data) continue;
    if (!last.data || next.bytes != last.bytes ||
        memcmp(next.data, last.data, (size_t)next.bytes) != 0) {
      WEIR_TRY(WEIR_ARRAY_RESERVE(&self->tables, 1));
      self->tables.items[self->tables.count++] = last = next;
      self->bytes += next.bytes;
    }
    plan->loop.shifts[side].to_gpu = self->bytes - next.bytes - (intptr_t)next.data;
  }
  return WEIR_OK;
}

/* `end` is where the stream is done with `memory`, even after a failure. */
static weir_status send_tables(upload *self, weir_stream *stream, char *memory, weir_mark *end) {
  table *next = self->tables.items, *after = next + self->tables.count;
  for (int64_t sent = 0, bytes; sent < self->bytes; sent += bytes) {
    bytes = weir_min(self->bytes - sent, WEIR_SLOT_BYTES);
    weir_lease lease;
    WEIR_TRY(weir_staging_take(stream, bytes, &lease));
    for (int64_t at = 0, part; at < bytes && next < after; at += part) {
      part = weir_min(next->bytes, bytes - at);
      memcpy(lease.data + at, next->data, (size_t)part);
      next->data += part;
      if ((next->bytes -= part) == 0) next++;
    }
    weir_dma dma = {memory + sent, lease.data, (size_t)bytes, .rows = 1};
    weir_status status = weir_driver.copy(stream->place.device, stream->handle, &dma);
    status = weir_stream_seal(stream, status, end);
    weir_staging_return(lease, *end);
    WEIR_TRY(status);
  }
  return WEIR_OK;
}

/* Gives the shifts of the sides from `first` to `last` to a stream's GPU, for as long as the work
 * lasts. */
static weir_status upload_shifts(weir_work *work, weir_stream *stream, int first, int last,
                                 weir_mark *end) {
  weir_plan *plans = work->state;
  size_t count = weir_work_plans(work);
  upload self = {.bytes = 0};
  WEIR_ARRAY_INIT(&self.tables);
  weir_status status = WEIR_OK;
  for (int side = first; side <= last && status == WEIR_OK; side++)
    status = place_tables(&self, plans, count, side);
  void *memory = NULL;
  if (status == WEIR_OK && self.bytes > 0) {
    weir_work there = *work;
    there.stream = stream;
    status = weir_work_scratch(&there, (size_t)self.bytes, &memory);
    work->scratch = there.scratch;
  }
  if (status == WEIR_OK) status = send_tables(&self, stream, memory, end);
  WEIR_ARRAY_FREE(&self.tables);
  for (size_t i = 0; i < count; i++)
    for (int side = first; side <= last; side++)
      plans[i].loop.shifts[side].to_gpu += (intptr_t)memory;
  return status;
}

/* The host walks the pageable side of a staged copy, and each GPU its own side of a relay. */
static weir_status upload_all(weir_work *work, weir_mark *ends) {
  const weir_plan *plans = work->state;
  weir_stream *stream = work->stream;
  /* A graph keeps the work's memory, so the shifts go there once, now, outside the capture. */
  bool is_captured = !work->claim;
  if (is_captured) WEIR_TRY(weir_stream_helper(work->stream, stream->place.device, &stream));
  if (!weir_route_is_staged(plans->route)) {
    WEIR_TRY(upload_shifts(work, stream, WEIR_DST, WEIR_SRC, &ends[0]));
    bool must_wait = is_captured && ends[0].timeline;
    return must_wait ? weir_driver.stream_synchronize(stream->place.device, stream->handle)
                     : WEIR_OK;
  }
  WEIR_TRY(upload_shifts(work, stream, weir_plan_near(plans), weir_plan_near(plans), &ends[0]));
  if (plans->route != WEIR_ROUTE_RELAY) return WEIR_OK;
  int far = plans->remote;
  WEIR_TRY(weir_stream_helper(stream, work->accesses.items[far].buffer->place.device, &stream));
  return upload_shifts(work, stream, far, far, &ends[1]);
}

static weir_outcome move_with_shifts(weir_work *work, void *plans) {
  weir_mark ends[2] = {{0}};
  weir_outcome outcome = weir_refused(upload_all(work, ends));
  if (outcome.status == WEIR_OK)
    outcome = weir_move_work(work->stream, plans, NULL, weir_work_plans(work)).body(work, plans);
  if (outcome.status == WEIR_OK) return outcome;
  /* Work that failed may have no end that covers the uploads. */
  weir_failure failure = {WEIR_OK, ""};
  weir_failure_keep(&failure, outcome.status);
  for (int i = 0; i < 2; i++) weir_ignore(weir_mark_wait(ends[i]));
  for (weir_buffer *next; outcome.effect == WEIR_REFUSED && work->scratch; work->scratch = next) {
    next = work->scratch->next_scratch;
    weir_buffer_release(work->scratch);
  }
  outcome.status = weir_failure_raise(&failure);
  return outcome;
}

/* Work on the host may be queued. Reading the shifts keeps their memory until it has run. */
static weir_outcome dispatch_on_host(weir_work work, const weir_indices *const *indices) {
  size_t count = work.accesses.count;
  weir_access *accesses = malloc(2 * count * sizeof *accesses);
  if (!accesses) return weir_refused(WEIR_OUT_OF_MEMORY("an indexed copy"));
  work.accesses.items = memcpy(accesses, work.accesses.items, count * sizeof *accesses);
  for (size_t i = 0; i < count; i++)
    if (indices[i])
      accesses[work.accesses.count++] =
          (weir_access){indices[i]->shifts, .range = weir_buffer_range(indices[i]->shifts)};
  weir_outcome outcome = weir_dispatch(&work);
  free(accesses);
  return outcome;
}

weir_outcome weir_indexed_dispatch(weir_work *work, const weir_indices *const *indices) {
  size_t plain = 0;
  while (plain < work->accesses.count && !indices[plain]) plain++;
  if (plain == work->accesses.count) return weir_dispatch(work);

  weir_plan_list plans;
  weir_status status = weir_indexed_split(work->state, weir_work_plans(work), &plans);
  if (status != WEIR_OK) return weir_refused(status);
  weir_work split = weir_move_work(work->stream, plans.items, NULL, (size_t)plans.count);
  split.accesses = work->accesses;
  split.owner = work->owner;
  bool is_on_host = plans.items->route == WEIR_ROUTE_HOST;
  if (!is_on_host) split.body = move_with_shifts;
  weir_outcome outcome = is_on_host ? dispatch_on_host(split, indices) : weir_dispatch(&split);
  WEIR_ARRAY_FREE(&plans);
  return outcome;
}
