/* The pipeline between pageable memory and a GPU. The context's stream moves chunks between slots
 * and the device, while threads copy parts of other chunks between the tensor and their slots.
 * Chunks are large because each transfer has a fixed cost. Parts are small so that the link starts
 * early and the host ends soon after it.
 *
 * Only the caller takes slots and calls the driver, and it copies parts in between. Workers only
 * copy parts. They leave when there are none, so a stalled stream holds none of them. */
#include "base/pages.h"
#include "copy/move.h"
#include "copy/rounds.h"
#include "staging.h"
#include "threads/team.h"

/* A worker waits this long for a part. New pages take longer, and come in bursts. */
#define PATIENCE_NS 400000
#define FRESH_PATIENCE_NS 1000000

/* A stream that has moved no chunk for this long is busy with something else. */
#define STALL_NS 200000

/* Waiting for a new page keeps the caller from the stream, which a team this large can't afford. */
#define FAULTING_THREADS 8

/* A team is judged by whether the link had to wait for over a quarter of this many chunks. */
#define JUDGED_CHUNKS 32

/* Each piece costs the host about as much time as copying this many bytes. */
#define PIECE_COST 512

enum { RING = WEIR_SLOTS, MAX_PARTS = 64 };

/* A transfer is a chunk that has a slot. */
typedef struct transfer {
  weir_chunk chunk;
  int round;
  bool ends_round;
  weir_lease lease; /* Its slot is NULL once it has been given back. */
  weir_mark moved;  /* The stream is done with the slot at this mark. */
  atomic_int parts, unfinished;
} transfer;

typedef struct pipeline {
  weir_stream *stream;
  bool is_upload, is_fresh;
  int threads;
  weir_schedule schedule;
  weir_team team;
  weir_rounds rounds;
  weir_failure failure;

  weir_cutter cutter; /* It cuts `next`, from round number `round`. */
  int round, entered;
  bool has_next;
  weir_chunk next;

  /* These count the transfers that have got a slot, been queued, been seen to cross the link, and
   * given their slot back. */
  int64_t opened, sent, crossed, closed;
  int64_t crossed_at;
  int late; /* The link had to wait for this many of the chunks since the team was last judged. */

  /* Threads may copy the parts of the transfers before `ready`. The next part to be taken is number
   * `ticket % MAX_PARTS` of transfer `ticket / MAX_PARTS`. */
  char apart[64]; /* It keeps the caller's counts off the cache line that workers poll. */
  _Atomic int64_t ready, ticket;
  transfer ring[RING];
} pipeline;

static transfer *transfer_at(pipeline *self, int64_t index) { return &self->ring[index % RING]; }

/* This is all that a worker does. Returns false if there was no part to copy. */
static bool copy_part(void *state) {
  pipeline *self = state;
  for (int64_t ticket = self->ticket; ticket / MAX_PARTS < self->ready;) {
    transfer *item = transfer_at(self, ticket / MAX_PARTS);
    int part = (int)(ticket % MAX_PARTS);
    int64_t next = part + 1 < item->parts ? ticket + 1 : ticket - part + MAX_PARTS;
    if (!atomic_compare_exchange_weak(&self->ticket, &ticket, next)) continue;
    weir_chunk_copy(&item->chunk, part, self->schedule.part_bytes, item->lease.data,
                    self->schedule.stores);
    item->unfinished--;
    return true;
  }
  return false;
}

static bool succeeds(pipeline *self, weir_status status) {
  weir_failure_keep(&self->failure, status);
  return self->failure.status == WEIR_OK;
}

static void cut_next(pipeline *self) {
  if (weir_cutter_is_done(&self->cutter) && self->round + 1 < self->rounds.list.count) {
    const weir_round *round = &self->rounds.list.items[++self->round];
    weir_cutter_init(&self->cutter, weir_chunk_pieces(&round->chunk), round->chunk.count,
                     self->schedule.chunk_bytes, !round->scratch);
    self->cutter.on_pages = self->is_fresh;
  }
  self->has_next = weir_cutter_next(&self->cutter, &self->next);
}

static weir_status queue_transfer(pipeline *self, const transfer *item) {
  weir_rounds *rounds = &self->rounds;
  weir_stream *stream = self->stream;
  if (self->entered == item->round) WEIR_TRY(weir_rounds_enter(rounds, self->entered++));
  char *scratch = rounds->list.items[item->round].scratch, *slot = item->lease.data;
  if (!scratch)
    return weir_move_slot(stream, &item->chunk, self->is_upload ? WEIR_SRC : WEIR_DST, slot,
                          !rounds->is_direct);
  scratch += item->chunk.offset;
  weir_dma dma = {self->is_upload ? scratch : slot, self->is_upload ? slot : scratch,
                  (size_t)item->chunk.bytes, .rows = 1};
  WEIR_TRY(weir_driver.copy(stream->place.device, stream->handle, &dma));
  return item->ends_round ? weir_rounds_leave(rounds, item->round) : WEIR_OK;
}

static void send(pipeline *self) {
  transfer *item = transfer_at(self, self->sent++);
  succeeds(self, weir_stream_seal(self->stream, queue_transfer(self, item), &item->moved));
}

static bool open_transfer(pipeline *self, bool may_wait) {
  transfer *item = transfer_at(self, self->opened);
  bool rested = !self->is_upload && self->threads > 2;
  if (may_wait ? !succeeds(self, weir_staging_take(self->stream, self->next.bytes, &item->lease))
               : !weir_staging_try(self->stream, self->next.bytes, rested, &item->lease))
    return false;
  item->chunk = self->next;
  item->round = self->round;
  item->ends_round = weir_cutter_is_done(&self->cutter);
  item->moved = (weir_mark){0};
  item->parts = item->unfinished = (int)weir_ceil_div(item->chunk.bytes, self->schedule.part_bytes);
  self->opened++;
  if (self->is_upload)
    self->ready = self->opened;
  else
    send(self);
  cut_next(self);
  return true;
}

static void give_slot_back(transfer *item) {
  if (item->lease.slot) weir_staging_return(item->lease, item->moved);
  item->lease.slot = NULL;
}

/* The host can be slower than the plan assumed: a mapped file takes faults, and other programs
 * compete for the memory. */
static void grow_if_behind(pipeline *self) {
  if (self->sent == 0 || self->threads == 1 || self->threads == WEIR_LINK_THREADS) return;
  self->late += weir_mark_poll(transfer_at(self, self->sent - 1)->moved) == WEIR_DONE;
  if (self->sent % JUDGED_CHUNKS != JUDGED_CHUNKS - 1) return;
  if (4 * self->late > JUDGED_CHUNKS)
    self->threads = (int)weir_min(WEIR_LINK_THREADS, weir_num_threads());
  self->late = 0;
}

/* Uploads are sent in order. A download's slot comes free even if an earlier one is slow. */
static void close_transfers(pipeline *self) {
  int64_t end = self->ticket / MAX_PARTS;
  for (int64_t i = self->closed; i < end && succeeds(self, WEIR_OK); i++) {
    transfer *item = transfer_at(self, i);
    if (item->unfinished > 0 && self->is_upload) return;
    if (item->unfinished > 0) continue;
    if (self->is_upload) {
      grow_if_behind(self);
      send(self);
    }
    give_slot_back(item);
    if (i == self->closed) self->closed++;
  }
}

/* Slots are opened only a little ahead of their use, so that they stay in the cache. But an upload
 * behind a stalled stream fills all that it can get, since the caller may then go on. */
static bool may_open(const pipeline *self) {
  int64_t open = self->opened - self->closed, ahead = self->schedule.ahead;
  if (!self->has_next || open == RING || self->failure.status != WEIR_OK) return false;
  if (!self->is_upload) return self->opened - self->ticket / MAX_PARTS < ahead;
  return open < (self->threads == 1 ? 1 : ahead) &&
         (self->opened - self->crossed < ahead || weir_now() - self->crossed_at > STALL_NS);
}

static void note_crossings(pipeline *self) {
  self->crossed = weir_max(self->crossed, self->opened - RING); /* A long stall can lap the ring. */
  for (bool done = true; done && self->crossed < self->sent;) {
    if (!succeeds(self, weir_mark_query(transfer_at(self, self->crossed)->moved, &done))) return;
    if (done) self->crossed++, self->crossed_at = weir_now();
  }
  if (!self->is_upload) self->ready = self->crossed;
}

/* Does all that needs no waiting, apart from copying. */
static void advance(pipeline *self) {
  close_transfers(self);
  if (!self->is_upload || self->opened - self->crossed >= self->schedule.ahead)
    note_crossings(self);
  while (may_open(self) && open_transfer(self, false)) continue;
  if (self->ready > self->ticket / MAX_PARTS) weir_team_hire(&self->team, self->threads);
}

/* Waits for what is in the way when there is no part to copy, which has been so since `since`. */
static void await_progress(pipeline *self, int64_t since) {
  if (self->closed < self->ready) {
    weir_pause(since); /* A worker has a part. */
  } else if (self->closed < self->opened) {
    succeeds(self, weir_mark_wait(transfer_at(self, self->closed)->moved));
  } else if (may_open(self)) {
    open_transfer(self, true);
  }
}

static bool is_done(pipeline *self) {
  return !succeeds(self, WEIR_OK) || (!self->has_next && self->closed == self->opened);
}

static void run(pipeline *self) {
  int64_t ticket = 0, taken_at = self->crossed_at = weir_now();
  cut_next(self);
  if (may_open(self)) open_transfer(self, false); /* Waking workers takes a while. */
  weir_team_hire(&self->team, self->threads);
  for (advance(self); !is_done(self); advance(self)) {
    /* A caller that would rather not copy does so all the same if no worker comes. */
    bool may_copy = !self->is_fresh || self->threads < FAULTING_THREADS ||
                    (self->team.workers == 0 && weir_now() - taken_at > STALL_NS);
    if (may_copy && copy_part(self)) continue;
    if (self->ticket != ticket) taken_at = weir_now();
    ticket = self->ticket;
    await_progress(self, taken_at);
  }
}

static weir_host survey_host(const weir_plan *plans, size_t count) {
  weir_host host = {.can_demote = weir_cpu_can_demote()};
  int64_t fresh_bytes = 0;
  for (const weir_plan *plan = plans; plan < plans + count; plan++) {
    const weir_loop *loop = &plan->loop;
    int64_t bytes = weir_loop_numel(loop) * weir_element_size(loop, plan->remote);
    host.bytes += bytes;
    host.link_bytes += plan->link_bytes;
    if (plan->remote == WEIR_DST && bytes >= WEIR_SLOT_BYTES &&
        weir_loop_is_dense(loop, WEIR_DST) &&
        weir_pages_prepare(loop->data[WEIR_DST], (size_t)bytes))
      fresh_bytes += bytes;
  }
  host.is_fresh = fresh_bytes > host.bytes / 4;
  return host;
}

weir_outcome weir_move_staged(weir_work *work, void *plans) {
  size_t count = weir_plan_count(work);
  pipeline self;
  memset(&self, 0, offsetof(pipeline, ring)); /* The ring is large, and is left unset. */
  weir_status status = weir_rounds_begin(&self.rounds, work, plans, count);
  if (status != WEIR_OK) return weir_refused(status);
  weir_host host = survey_host(plans, count);
  int64_t cost = host.bytes * (host.is_fresh ? 2 : 1) + (int64_t)count * PIECE_COST;
  for (const weir_plan *plan = plans; plan < (weir_plan *)plans + count; plan++)
    if (plan->loop.shifts[plan->remote].table) cost += weir_cpu_index_cost(&plan->loop);
  host.threads = weir_team_begin(&self.team, cost, weir_plan_threads(plans, host));
  self.team.step = copy_part;
  self.team.state = &self;
  self.team.patience_ns = host.is_fresh ? FRESH_PATIENCE_NS : PATIENCE_NS;
  self.stream = work->stream;
  self.is_upload = self.rounds.is_upload;
  self.is_fresh = host.is_fresh;
  self.threads = host.threads;
  self.schedule = weir_plan_schedule(self.is_upload, host);
  self.round = -1;

  run(&self);
  weir_team_end(&self.team);
  for (int64_t i = self.closed; i < self.opened; i++) /* A failure may have left some open. */
    give_slot_back(transfer_at(&self, i));
  weir_outcome outcome = weir_rounds_end(&self.rounds, weir_failure_raise(&self.failure));
  if (self.sent == 0) return weir_refused(outcome.status);
  if (outcome.effect != WEIR_SEALED && outcome.status == WEIR_OK)
    outcome = (weir_outcome){WEIR_OK, WEIR_SEALED, .end = transfer_at(&self, self.sent - 1)->moved};
  return outcome;
}
