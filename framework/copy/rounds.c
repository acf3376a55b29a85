/* Places rounds in the scratch, and orders their passes with their transfers. */
#include "rounds.h"

#include "move.h"
#include "order/outside.h"

/* Beside a model each kernel waits its turn, so rounds are few. But the link idles during the last
 * pass of an upload and the first of a download, so a run of over ROUND_BYTES has several. */
#define ROUND_BYTES (16 * WEIR_MIB)
#define ROUNDS_IN_SCRATCH 4

/* Below this size, the hop to the helper stream takes a noticeable share of the time. */
#define HELPER_BYTES (2 * WEIR_MIB)

/* Cuts the run into rounds, and lays them end to end in the scratch, which is used as a ring. A run
 * that is too large for it has rounds of a quarter of its size. One that fits has about four, a
 * little over a quarter each so that no sliver is left. `offset` keeps growing when the ring wraps,
 * which tells whose bytes a round overwrites. */
static weir_status place_rounds(weir_rounds *self, const weir_plan *plans, size_t count,
                                int64_t bytes) {
  int64_t size = (int64_t)self->scratch.buffer->size & -WEIR_PIECE_ALIGNMENT, offset = 0;
  int64_t most = weir_min(size, bytes) / ROUNDS_IN_SCRATCH;
  if (bytes <= size) most = weir_max(most + most / 16, weir_min(ROUND_BYTES, size));
  weir_cutter cutter;
  weir_cutter_init(&cutter, plans, count, most & -WEIR_PIECE_ALIGNMENT, true);
  for (int reuses = -1; !weir_cutter_is_done(&cutter);) {
    WEIR_TRY(WEIR_ARRAY_RESERVE(&self->list, 1));
    weir_round *rounds = self->list.items, *round = &rounds[self->list.count++];
    weir_cutter_next(&cutter, &round->chunk);
    int64_t taken = weir_round_up(round->chunk.bytes, WEIR_PIECE_ALIGNMENT);
    if (offset % size + taken > size) offset = weir_round_up(offset, size);
    round->chunk.offset = offset;
    round->scratch = self->scratch.buffer->data + offset % size;
    offset += taken;
    while (rounds[reuses + 1].chunk.offset + size < offset) reuses++;
    round->reuses = reuses;
  }
  return WEIR_OK;
}

static weir_status use_scratch(weir_rounds *self, weir_plan *plans, size_t count, int64_t bytes) {
  weir_stream *stream = self->work->stream;
  if (!weir_route_is_staged(plans->route) && self->is_upload)
    for (size_t i = 0; i < count; i++) weir_loop_simplify(&plans[i].loop, WEIR_SRC);
  WEIR_TRY(place_rounds(self, plans, count, bytes));
  if (self->list.count == 1 && bytes < HELPER_BYTES && !self->runs_ahead) return WEIR_OK;
  return weir_stream_helper(stream, stream->place.device, &self->pass_stream);
}

static weir_status use_no_scratch(weir_rounds *self, const weir_plan *plans, size_t count) {
  weir_round *round = &self->list.items[self->list.count++];
  weir_chunk_whole(&round->chunk, plans, count);
  round->scratch = NULL;
  return weir_outside_is_deferred(self->work) ? weir_outside_wait_for(self->work, self->pass_stream)
                                              : WEIR_OK;
}

weir_status weir_rounds_first_stream(const weir_work *work, weir_stream **out) {
  const weir_plan *plans = work->state;
  *out = work->stream;
  if (plans->remote != WEIR_DST || !weir_outside_is_deferred(work)) return WEIR_OK;
  return weir_stream_helper(work->stream, work->stream->place.device, out);
}

weir_status weir_rounds_begin(weir_rounds *self, weir_work *work, weir_plan *plans, size_t count) {
  WEIR_ARRAY_INIT(&self->list);
  self->work = work;
  self->is_upload = plans->remote == WEIR_SRC;
  self->pass_stream = work->stream;
  self->passes = 0;
  self->scratch.buffer = NULL;
  bool is_deferred = weir_outside_is_deferred(work);
  int64_t bytes = weir_plan_scratch(plans, count, is_deferred);
  self->is_direct = bytes == 0;
  if (bytes == 0 || !work->claim) return use_no_scratch(self, plans, count);
  bytes = 0;
  for (size_t i = 0; i < count; i++) bytes += weir_piece_bytes(&plans[i]);
  weir_stream *first;
  WEIR_TRY(weir_rounds_first_stream(work, &first));
  self->runs_ahead = first != work->stream;
  self->scratch = weir_scratch_take(work->stream, first, bytes, is_deferred);
  if (!self->scratch.buffer) return use_no_scratch(self, plans, count);
  weir_status status = use_scratch(self, plans, count, bytes);
  if (status == WEIR_OK) return WEIR_OK;
  weir_scratch_return(self->scratch, (weir_mark){0});
  WEIR_ARRAY_FREE(&self->list);
  return status;
}

/* Queues the next round's pass, to run after a mark of the work's stream. */
static weir_status queue_pass(weir_rounds *self, weir_mark after) {
  weir_round *round = &self->list.items[self->passes++];
  WEIR_TRY(weir_stream_wait_mark(self->pass_stream, after));
  if (self->passes == 1 && weir_outside_is_deferred(self->work))
    WEIR_TRY(weir_outside_wait_for(self->work, self->pass_stream));
  WEIR_TRY(weir_move_pass(self->pass_stream, &round->chunk, round->scratch));
  return weir_stream_mark(self->pass_stream, &round->passed);
}

/* Makes a download's passes wait for what comes before the work. */
static weir_status await_earlier_work(const weir_rounds *self) {
  weir_stream *stream = self->work->stream;
  if (self->runs_ahead) {
    WEIR_TRY(weir_work_await_device_conflicts(self->work, self->pass_stream));
    return weir_stream_lead(stream, self->pass_stream);
  }
  weir_mark start;
  WEIR_TRY(weir_stream_mark(stream, &start));
  return weir_stream_wait_mark(self->pass_stream, start);
}

weir_status weir_rounds_enter(weir_rounds *self, int index) {
  weir_stream *stream = self->work->stream;
  const weir_round *rounds = self->list.items;
  if (!rounds[index].scratch) return WEIR_OK;
  if (self->is_upload) {
    int reuses = rounds[index].reuses;
    return reuses < 0 ? WEIR_OK : weir_stream_wait_mark(stream, rounds[reuses].passed);
  }
  /* A download takes every pass that has room, so that it frees the tensors as soon as it can. */
  if (index == 0) WEIR_TRY(await_earlier_work(self));
  while (self->passes < self->list.count && rounds[self->passes].reuses < index) {
    int reuses = rounds[self->passes].reuses;
    WEIR_TRY(queue_pass(self, reuses >= 0 ? rounds[reuses].crossed : (weir_mark){0}));
  }
  return weir_stream_wait_mark(stream, rounds[index].passed);
}

weir_status weir_rounds_leave(weir_rounds *self, int index) {
  weir_round *round = &self->list.items[index];
  if (!round->scratch) return WEIR_OK;
  WEIR_TRY(weir_stream_mark(self->work->stream, &round->crossed));
  return self->is_upload ? queue_pass(self, round->crossed) : WEIR_OK;
}

weir_outcome weir_rounds_end(weir_rounds *self, weir_status status) {
  weir_outcome outcome = weir_ran(status);
  if (self->scratch.buffer) {
    weir_stream *stream = self->work->stream;
    weir_mark passed = {0};
    if (status == WEIR_OK)
      passed = self->list.items[self->passes - 1].passed;
    else if (self->passes > 0)
      status = weir_stream_seal(self->pass_stream, status, &passed);
    if (self->is_upload || status != WEIR_OK)
      status = weir_first_error(status, weir_move_join(stream, passed));
    outcome.effect = WEIR_SEALED;
    outcome.status = weir_stream_seal(stream, status, &outcome.end);
    if (weir_outside_is_deferred(self->work)) outcome.released = passed;
    weir_scratch_return(self->scratch, outcome.end);
  }
  WEIR_ARRAY_FREE(&self->list);
  return outcome;
}
