/* Puts the shifts of a run's indexed loops in reach of whatever runs them: a queued task must keep
 * them alive, and a GPU needs its own copy. Any route can then cut and move those loops. */
#include "indexed.h"

#include "dispatch.h"
#include "move.h"
#include "rounds.h"
#include "workspace.h"

/* Plans the upload of a side's shifts, all but its destination. Returns false if
 * the side is plain. */
static bool plan_table(const weir_loop *loop, int side, weir_plan *table) {
  if (!loop->shifts[side].table) return false;
  const weir_axis *axis = &loop->axis[weir_indexed_axis(loop, side)];
  const int64_t *first =
      loop->shifts[side].table - (axis->entry_step[side] < 0 ? axis->size - 1 : 0);
  weir_view entries = {(void *)first, WEIR_INT64, 1, {axis->size}, .strides = {1}};
  table->route = WEIR_ROUTE_STAGED_UP;
  table->remote = WEIR_SRC;
  weir_loop_describe(&table->loop, (const weir_view *[]){&entries, &entries}, 2);
  weir_plan_layout(table);
  return true;
}

/* The shifts that one GPU needs go there in a run of their own, which packs them end to end. */
typedef struct upload {
  weir_stream *stream;
  int first_side, last_side;
  weir_plan_list tables;
  int64_t bytes;
} upload;

/* Lists the tables, and sets each `to_gpu` as if they went to address 0. Neighbours often share
 * one. */
static weir_status list_tables(upload *self, weir_plan *plans, size_t count) {
  for (int side = self->first_side; side <= self->last_side; side++) {
    for (weir_plan *plan = plans, table; plan < plans + count; plan++) {
      if (!plan_table(&plan->loop, side, &table)) continue;
      const char *data = table.loop.data[WEIR_SRC];
      const weir_plan *last =
          self->tables.count > 0 ? &self->tables.items[self->tables.count - 1] : NULL;
      if (!last || last->loop.data[WEIR_SRC] != data || last->link_bytes != table.link_bytes) {
        WEIR_TRY(WEIR_ARRAY_RESERVE(&self->tables, 1));
        self->tables.items[self->tables.count++] = table;
        self->bytes += weir_piece_bytes(&table);
      }
      plan->loop.shifts[side].to_gpu = self->bytes - weir_piece_bytes(&table) - (intptr_t)data;
    }
  }
  return WEIR_OK;
}

/* A lone copy's short tables travel in the arguments of its kernels. */
static bool are_carried(const upload *self, const weir_plan *plans, size_t count) {
  if (count > 1) return false;
  int64_t entries = 0;
  for (int side = self->first_side; side <= self->last_side; side++)
    if (plans->loop.shifts[side].table)
      entries += plans->loop.axis[weir_indexed_axis(&plans->loop, side)].size;
  return entries * (int64_t)sizeof(int64_t) <= WEIR_CARRIED_SHIFT_BYTES;
}

static weir_status send_tables(upload *self, weir_work *work) {
  weir_plan *plans = work->state;
  size_t count = weir_plan_count(work);
  if (are_carried(self, plans, count)) return WEIR_OK;
  WEIR_TRY(list_tables(self, plans, count));
  if (self->bytes == 0) return WEIR_OK;
  void *memory;
  WEIR_TRY(weir_workspace_take(work, self->stream, (size_t)self->bytes, &memory));
  for (weir_plan *plan = plans; plan < plans + count; plan++)
    for (int side = self->first_side; side <= self->last_side; side++)
      plan->loop.shifts[side].to_gpu += (intptr_t)memory;
  char *next = memory;
  WEIR_EACH (table, &self->tables) {
    table->loop.data[WEIR_DST] = next;
    next += weir_piece_bytes(table);
  }
  weir_work there =
      weir_move_work(self->stream, self->tables.items, NULL, (size_t)self->tables.count);
  return there.body(&there, there.state).status;
}

/* Gives the shifts of some sides to a stream's GPU, for as long as the work lasts. */
static weir_status upload_shifts(weir_work *work, weir_stream *stream, int first_side,
                                 int last_side) {
  upload self = {stream, first_side, last_side, .bytes = 0};
  WEIR_ARRAY_INIT(&self.tables);
  weir_status status = send_tables(&self, work);
  WEIR_ARRAY_FREE(&self.tables);
  return status;
}

static weir_status finish(const weir_stream *stream) {
  return weir_driver.stream_synchronize(stream->place.device, stream->handle);
}

/* The host walks the pageable side of a staged copy, and each GPU its own side of a relay. This
 * sets the streams that it has used. */
static weir_status upload_all(weir_work *work, weir_stream *streams[2]) {
  const weir_plan *plans = work->state;
  if (!work->claim) { /* A graph keeps the work's memory, so the shifts go there once, right now. */
    WEIR_TRY(weir_stream_helper(work->stream, work->stream->place.device, &streams[0]));
    WEIR_TRY(upload_shifts(work, streams[0], WEIR_DST, WEIR_SRC));
    return work->workspace ? finish(streams[0]) : WEIR_OK;
  }
  WEIR_TRY(weir_rounds_first_stream(work, &streams[0]));
  int near = weir_plan_near(plans), remote = plans->remote;
  WEIR_TRY(weir_route_is_staged(plans->route)
               ? upload_shifts(work, streams[0], near, near)
               : upload_shifts(work, streams[0], WEIR_DST, WEIR_SRC));
  if (work->workspace && streams[0] != work->stream) {
    weir_mark uploaded;
    WEIR_TRY(weir_stream_mark(streams[0], &uploaded));
    WEIR_TRY(weir_stream_wait_mark(work->stream, uploaded));
  }
  if (plans->route != WEIR_ROUTE_RELAY) return WEIR_OK;
  WEIR_TRY(weir_stream_helper(work->stream, work->accesses.items[remote].buffer->place.device,
                              &streams[1]));
  return upload_shifts(work, streams[1], remote, remote);
}

static weir_outcome move_with_shifts(weir_work *work, void *plans) {
  weir_stream *streams[2] = {NULL, NULL};
  weir_outcome outcome = weir_refused(upload_all(work, streams));
  if (outcome.status == WEIR_OK)
    outcome = weir_move_work(work->stream, plans, NULL, weir_plan_count(work)).body(work, plans);
  if (outcome.status == WEIR_OK || !work->workspace) return outcome;
  /* Work that failed may have no end that covers the uploads, and a refusal releases nothing. */
  weir_failure failure = {WEIR_OK, ""};
  weir_failure_keep(&failure, outcome.status);
  for (int i = 0; i < 2 && streams[i]; i++) weir_ignore(finish(streams[i]));
  if (outcome.effect == WEIR_REFUSED) weir_workspaces_release(&work->workspace);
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
  weir_status status = weir_indexed_split(work->state, weir_plan_count(work), &plans);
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
