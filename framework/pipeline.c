/* The pipeline between pageable memory and a GPU. Each lane takes the next chunk, and copies it
 * between the tensor and a slot, while the context's stream moves other slots over the link.
 *
 * Lanes never wait for the stream. When it stops making progress they go home, and the caller waits
 * alone before it calls them again. */
#include <sched.h>
#include <weir/threads.h>

#include "move.h"
#include "staging.h"

enum { MAX_FLYING = WEIR_SLOTS / 2, PATIENCE_NS = 1000000 };

typedef struct parcel {
  weir_chunk chunk;
  weir_lease lease;
  weir_mark arrival;
} parcel;

typedef struct pipeline {
  weir_work *work;
  int lanes;
  bool streaming;

  /* The fields below, and driver calls, which would otherwise sleep on the driver's own lock. */
  atomic_bool locked;
  _Atomic int64_t progress_at;
  weir_cutter cutter;
  int64_t wanted, growth; /* the next chunk's size, and how much larger the one after is */
  bool has_next;
  weir_chunk next;
  weir_failure failure;
  int64_t sent, received; /* downloads, of which those in between are in `flying` */
  parcel flying[MAX_FLYING];
} pipeline;

static void lock(pipeline *self) {
  for (int64_t since = 0; self->locked || atomic_exchange(&self->locked, true);)
    weir_pause(since = since ? since : weir_now());
}

static void unlock(pipeline *self) { self->locked = false; }

static bool has_more(const pipeline *self) {
  return self->failure.status == WEIR_OK && (self->has_next || self->received < self->sent);
}

static void cut_next(pipeline *self) {
  self->has_next = weir_cutter_next(&self->cutter, self->wanted, &self->next);
  self->wanted += self->growth;
}

/* Pairs the next chunk with a slot. */
static bool pack(pipeline *self, bool may_wait, parcel *out) {
  weir_stream *stream = self->work->stream;
  if (!self->has_next || self->failure.status != WEIR_OK) return false;
  if (may_wait) {
    weir_failure_keep(&self->failure, weir_staging_take(stream, self->next.bytes, &out->lease));
    if (self->failure.status != WEIR_OK) return false;
  } else if (!weir_staging_try(stream, self->next.bytes, &out->lease)) {
    return false;
  }
  self->work->started = true;
  out->chunk = self->next;
  cut_next(self);
  return true;
}

static void copy_on_host(const pipeline *self, const parcel *item, int replaced) {
  char *slot = item->lease.data;
  for (size_t i = 0; i < item->chunk.count; i++) {
    const weir_loop *piece = weir_chunk_piece(&item->chunk, i);
    weir_loop leg;
    weir_plan_leg(piece, replaced, slot, item->chunk.plans[i].wire, &leg);
    weir_cpu_copy(&leg, self->streaming);
    slot += weir_piece_bytes(piece, item->chunk.plans[i].wire);
  }
}

static void send(pipeline *self, parcel *item, int replaced) {
  weir_work *work = self->work;
  weir_failure_keep(&self->failure,
                    weir_move_chunk(work->stream, &item->chunk, replaced, item->lease.data));
  weir_failure_keep(&self->failure, weir_stream_seal(work->stream, &item->arrival));
  work->mark = item->arrival;
}

/* A step is entered and left with the lock held. It returns false if it could do nothing. */
static bool upload_step(pipeline *self, bool may_wait) {
  parcel item;
  if (!pack(self, may_wait, &item)) return false;
  unlock(self);
  copy_on_host(self, &item, WEIR_DST);
  lock(self);
  send(self, &item, WEIR_SRC);
  weir_staging_return(item.lease, item.arrival);
  return true;
}

static bool download_step(pipeline *self, bool may_wait) {
  while (self->sent - self->received < weir_min(self->lanes + 1, MAX_FLYING)) {
    parcel *item = &self->flying[self->sent % MAX_FLYING];
    if (!pack(self, may_wait && self->sent == self->received, item)) break;
    send(self, item, WEIR_DST);
    self->sent++;
  }
  if (self->received == self->sent || self->failure.status != WEIR_OK) return false;
  parcel item = self->flying[self->received % MAX_FLYING];
  bool arrived = may_wait;
  weir_failure_keep(&self->failure, may_wait ? weir_mark_wait(item.arrival)
                                             : weir_mark_query(item.arrival, &arrived));
  if (!arrived || self->failure.status != WEIR_OK) return false;
  self->received++;
  unlock(self);
  copy_on_host(self, &item, WEIR_SRC);
  weir_staging_return(item.lease, (weir_mark){0});
  lock(self);
  return true;
}

static bool step(pipeline *self, bool may_wait) {
  bool is_upload = ((const weir_plan *)self->work->state)->remote == WEIR_SRC;
  return is_upload ? upload_step(self, may_wait) : download_step(self, may_wait);
}

static void run_lane(void *state, int64_t first, int64_t end) {
  (void)first, (void)end;
  pipeline *self = state;
  for (bool more = true; more && weir_now() - self->progress_at < PATIENCE_NS; sched_yield()) {
    if (self->locked || atomic_exchange(&self->locked, true)) continue;
    while (step(self, false)) self->progress_at = weir_now();
    more = has_more(self);
    unlock(self);
  }
}

static void tune(pipeline *self, const weir_plan *plans, size_t count) {
  int64_t link_bytes = 0, host_bytes = 0;
  for (const weir_plan *plan = plans; plan < plans + count; plan++) {
    link_bytes += weir_plan_link_bytes(plan);
    host_bytes +=
        weir_loop_numel(&plan->loop) * (int64_t)weir_dtype_size(plan->loop.dtype[plan->remote]);
  }
  int64_t lanes = host_bytes / (256 * WEIR_KIB);
  self->lanes = lanes < 2 ? 1 : (int)weir_min(weir_min(lanes, weir_num_threads()), MAX_FLYING);
  int64_t most = 128 * WEIR_KIB;
  while (most < 2048 * WEIR_KIB && most * 32 < link_bytes) most *= 2;
  weir_cutter_init(&self->cutter, plans, count, most);

  /* The link is idle until the first slot is full, so uploads begin with small chunks. */
  bool is_upload = plans->remote == WEIR_SRC;
  self->growth = is_upload ? most / 16 : 0;
  self->wanted = is_upload ? weir_max(self->growth, 64 * WEIR_KIB) : most;
  self->streaming = !is_upload && host_bytes >= 8 * WEIR_MIB;
}

weir_status weir_move_staged(weir_work *work, void *plans) {
  pipeline self; /* too large to clear for a small copy */
  self.work = work;
  atomic_init(&self.locked, true);
  self.failure.status = WEIR_OK;
  self.sent = self.received = 0;
  work->started = false;
  work->marked = true;
  tune(&self, plans, weir_work_plans(work));
  cut_next(&self);

  for (bool stalled = self.lanes == 1; has_more(&self); stalled = true) {
    if (stalled) step(&self, true);
    if (self.lanes == 1 || !has_more(&self)) continue;
    self.progress_at = weir_now();
    unlock(&self);
    weir_parallel_for(self.lanes, 1, run_lane, &self);
    lock(&self);
  }
  for (; self.received < self.sent; self.received++) {
    const parcel *item = &self.flying[self.received % MAX_FLYING];
    weir_staging_return(item->lease, item->arrival);
  }
  return weir_failure_raise(&self.failure);
}
