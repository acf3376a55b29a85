/* The pipeline between pageable memory and a GPU. The context's stream moves chunks between slots
 * and the device, while threads copy parts of other chunks between the tensor and their slots.
 * Chunks are large because each transfer has a fixed cost. Parts are small so that the link starts
 * early and the host ends soon after it.
 *
 * Worker threads never wait for the stream. When it stops making progress they leave, and the
 * caller waits alone before it calls them again. Nor do they queue work on it before it has reached
 * this copy, since the driver blocks whoever adds to a full stream. */
#include <sched.h>
#include <weir/threads.h>

#include "alloc/blocks.h"
#include "copy/move.h"
#include "staging.h"

enum { MAX_OPEN = WEIR_SLOTS / 2, PATIENCE_NS = 1000000 };

/* A transfer is a chunk that has a slot. */
typedef struct transfer {
  weir_chunk chunk;
  weir_lease lease; /* Its slot is NULL once the transfer is finished. */
  weir_mark moved;  /* The stream is done with the slot at this mark. */
  int parts, taken, unfinished;
} transfer;

typedef struct pipeline {
  weir_work *work;
  bool is_upload;
  weir_schedule schedule;
  weir_mark start,
      end; /* The stream reaches this copy at one, and has done all of it at the other. */

  /* This guards the fields below. It also keeps driver calls apart, or threads would sleep in them.
   */
  atomic_bool locked;
  _Atomic int64_t progress_at;
  weir_cutter cutter;
  bool has_next;
  weir_chunk next;
  weir_failure failure;
  /* The transfers before `closed` are finished, those before `begun` have had a part taken, and
   * those before `opened` have a slot. */
  int64_t closed, begun, opened;
  transfer ring[MAX_OPEN];
} pipeline;

static bool try_lock(pipeline *self) {
  return !self->locked && !atomic_exchange_explicit(&self->locked, true, memory_order_acquire);
}

static void lock(pipeline *self) {
  for (int64_t since = 0; !try_lock(self);) weir_pause(since = since ? since : weir_now());
}

static void unlock(pipeline *self) {
  atomic_store_explicit(&self->locked, false, memory_order_release);
}

static bool succeeds(pipeline *self, weir_status status) {
  weir_failure_keep(&self->failure, status);
  return self->failure.status == WEIR_OK;
}

static transfer *transfer_at(pipeline *self, int64_t index) {
  return &self->ring[index % MAX_OPEN];
}

static void send(pipeline *self, transfer *item) {
  weir_work *work = self->work;
  int slot_is = self->is_upload ? WEIR_SRC : WEIR_DST;
  succeeds(self,
           weir_move_chunk(work->stream, &item->chunk, slot_is, item->lease.data, &item->moved));
  self->end = item->moved;
}

static bool open_transfer(pipeline *self, bool may_wait) {
  if (!self->has_next || self->opened - self->closed == MAX_OPEN || !succeeds(self, WEIR_OK))
    return false;
  weir_stream *stream = self->work->stream;
  transfer *item = transfer_at(self, self->opened);
  bool rested = !self->is_upload && self->schedule.threads > 1;
  if (may_wait && self->opened == self->closed
          ? !succeeds(self, weir_staging_take(stream, self->next.bytes, &item->lease))
          : !weir_staging_try(stream, self->next.bytes, rested, &item->lease))
    return false;
  self->opened++;
  item->chunk = self->next;
  item->moved = (weir_mark){0};
  item->taken = 0;
  item->parts = item->unfinished = weir_chunk_parts(&item->chunk, self->schedule.part_bytes);
  self->has_next = weir_cutter_next(&self->cutter, &self->next);
  if (!self->is_upload) send(self, item);
  return true;
}

static bool may_queue(const pipeline *self, bool may_wait) {
  return may_wait || weir_mark_poll(self->start) != WEIR_PENDING;
}

static void close_transfers(pipeline *self, bool may_wait) {
  for (int64_t i = self->closed; i < self->begun; i++) {
    transfer *item = transfer_at(self, i);
    if (item->unfinished > 0 || !item->lease.slot) continue;
    if (self->is_upload && !may_queue(self, may_wait)) break;
    if (self->is_upload) send(self, item);
    weir_staging_return(item->lease, item->moved);
    item->lease.slot = NULL;
  }
  while (self->closed < self->begun && !transfer_at(self, self->closed)->lease.slot) self->closed++;
}

static transfer *oldest_with_parts(pipeline *self) {
  for (int64_t i = self->closed; i < self->begun; i++)
    if (transfer_at(self, i)->taken < transfer_at(self, i)->parts) return transfer_at(self, i);
  return NULL;
}

/* Threads fill one slot together, so that it leaves soon. They keep only a few slots ahead of the
 * link, so that those stay in the cache. */
static transfer *find_upload(pipeline *self, bool may_wait) {
  transfer *item = oldest_with_parts(self);
  if (item) return item;
  int64_t behind = self->opened - self->schedule.ahead;
  if (!may_wait && behind >= 0 &&
      (!may_queue(self, false) || weir_mark_poll(transfer_at(self, behind)->moved) == WEIR_PENDING))
    return NULL;
  return open_transfer(self, may_wait) ? transfer_at(self, self->begun++) : NULL;
}

static void open_downloads(pipeline *self, bool may_wait) {
  while (self->opened - self->begun < self->schedule.ahead && open_transfer(self, may_wait))
    continue;
}

/* A thread keeps to its own slot, and joins another only if no new one has arrived. When the host
 * is the slower side, as with fresh memory, threads then fault on different huge pages. */
static transfer *find_download(pipeline *self, transfer *own, bool may_wait) {
  if (may_queue(self, may_wait)) open_downloads(self, may_wait);
  if (own) return own;
  bool arrived = may_wait && self->begun < self->opened;
  if (self->begun < self->opened) {
    weir_mark moved = transfer_at(self, self->begun)->moved;
    succeeds(self, may_wait ? weir_mark_wait(moved) : weir_mark_query(moved, &arrived));
  }
  return arrived ? transfer_at(self, self->begun++) : oldest_with_parts(self);
}

static bool has_more(pipeline *self) {
  return succeeds(self, WEIR_OK) &&
         (self->has_next || self->begun < self->opened || oldest_with_parts(self));
}

/* Copies one part, with the lock released meanwhile. Returns false if there was none to copy. */
static bool step(pipeline *self, transfer **own, bool may_wait) {
  transfer *item =
      self->is_upload ? find_upload(self, may_wait) : find_download(self, *own, may_wait);
  if (!item || !succeeds(self, WEIR_OK)) return false;
  int part = item->taken++;
  unlock(self);
  weir_chunk_copy(&item->chunk, part, item->parts, self->is_upload ? WEIR_DST : WEIR_SRC,
                  item->lease.data, self->schedule.stores);
  lock(self);
  if (--item->unfinished == 0) close_transfers(self, may_wait);
  *own = item->taken < item->parts ? item : NULL;
  return true;
}

static void run_thread(void *state, int64_t first, int64_t end) {
  (void)first, (void)end;
  pipeline *self = state;
  for (; weir_now() - self->progress_at < PATIENCE_NS; sched_yield()) {
    if (!try_lock(self)) continue;
    for (transfer *own = NULL; step(self, &own, false);) self->progress_at = weir_now();
    close_transfers(self, false);
    bool more = has_more(self);
    unlock(self);
    if (!more) return;
  }
}

static weir_host survey_host(const weir_plan *plan) {
  weir_host host = {weir_num_threads(), weir_cpu_can_demote(), false};
  int64_t bytes = weir_plan_link_bytes(plan);
  if (plan->remote == WEIR_DST && bytes >= 4 * WEIR_MIB) /* Less doesn't pay for a system call. */
    host.is_fresh = weir_page_is_absent(plan->loop.data[WEIR_DST] + bytes - 1);
  return host;
}

weir_outcome weir_move_staged(weir_work *work, void *plans) {
  pipeline self; /* Its ring is large, and is left unset. */
  self.work = work;
  self.is_upload = ((const weir_plan *)plans)->remote == WEIR_SRC;
  self.schedule = weir_plan_schedule(plans, weir_work_plans(work), survey_host(plans));
  self.start = self.end = (weir_mark){0};
  atomic_init(&self.locked, true);
  self.failure.status = WEIR_OK;
  self.closed = self.begun = self.opened = 0;
  weir_cutter_init(&self.cutter, plans, weir_work_plans(work), self.schedule.chunk_bytes);
  self.has_next = weir_cutter_next(&self.cutter, &self.next);
  if (self.schedule.threads > 1) succeeds(&self, weir_stream_mark(work->stream, &self.start));
  if (!self.is_upload) open_downloads(&self, false);

  for (bool stalled = self.schedule.threads == 1; has_more(&self); stalled = true) {
    if (stalled) step(&self, &(transfer *){NULL}, true);
    if (self.schedule.threads == 1 || !has_more(&self)) continue;
    self.progress_at = weir_now();
    unlock(&self);
    weir_parallel_for(self.schedule.threads, 1, run_thread, &self);
    lock(&self);
    close_transfers(&self, true);
  }
  for (int64_t i = self.closed; i < self.opened; i++) /* A failure may have left some open. */
    if (transfer_at(&self, i)->lease.slot)
      weir_staging_return(transfer_at(&self, i)->lease, transfer_at(&self, i)->moved);
  return (weir_outcome){weir_failure_raise(&self.failure),
                        self.opened > 0 ? WEIR_SEALED : WEIR_REFUSED, .end = self.end};
}
