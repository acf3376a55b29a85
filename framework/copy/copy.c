/* CopyFrom. A single copy is a batch of one, and `copy_batch` is the whole path of both. */
#include <stdlib.h>

#include "base/trace.h"
#include "capture.h"
#include "failure/guard.h"
#include "move.h"
#include "runs.h"
#include "threads/team.h"
#include "validate.h"

/* Preparing this many pairs takes about as long as waking the workers. */
#define LONG_BATCH 256

/* What a pair needs until the call ends. */
typedef struct entry {
  weir_decision decision;
  bool replaced;
  weir_storage spare; /* This is `dst`'s old storage if it was replaced, or else any temporary. */
} entry;

/* A pair gives up to two moves, since an overlap goes through a temporary. Each move has a plan, a
 * context, and two accesses. */
typedef struct batch {
  const weir_copy_pair *pairs;
  size_t count, prepared, moves;
  entry *entries;
  weir_plan *plans;
  weir_context **contexts;
  weir_access *accesses;
  bool names_pairs, started;
} batch;

static weir_status blame(const batch *self, size_t index, weir_status status) {
  if (status == WEIR_OK || !self->names_pairs) return status;
  return WEIR_FAIL(status, "pair %zu: %s", index, weir_last_error());
}

static weir_status validate(batch *self, size_t index, weir_context *ctx) {
  const weir_context *checked = index > 0 ? self->entries[index - 1].decision.context : NULL;
  return weir_copy_validate(&self->pairs[index], ctx, checked, &self->entries[index].decision);
}

/* A long batch of small tensors spends much of its time on cache misses in their buffers. */
static void prefetch(const weir_tensor *far, const weir_tensor *near) {
  for (size_t at = 0; far && at < offsetof(weir_tensor, storage.view.strides[1]); at += 64)
    __builtin_prefetch((const char *)far + at);
  const weir_buffer *buffer = near ? near->storage.buffer : NULL;
  if (!buffer) return;
  for (size_t at = 0; at < offsetof(weir_buffer, pending.first[1]); at += 64)
    __builtin_prefetch((const char *)buffer + at);
  __builtin_prefetch(&buffer->damage.count);
}

static weir_status validate_all(batch *self, weir_context *ctx) {
  for (size_t i = 0; i < self->count; i++) {
    if (i + 8 < self->count) {
      prefetch(self->pairs[i + 8].dst, self->pairs[i + 4].dst);
      prefetch(self->pairs[i + 8].src, self->pairs[i + 4].src);
    }
    WEIR_TRY(blame(self, i, validate(self, i, ctx)));
  }
  return WEIR_OK;
}

static void add_move(batch *self, const weir_decision *decision, const weir_storage *dst,
                     const weir_storage *src) {
  size_t move = self->moves++;
  weir_plan *plan = &self->plans[move];
  plan->route = decision->route;
  plan->remote = decision->remote;
  weir_plan_layout(plan, &dst->view, &src->view, self->count > 1);
  self->contexts[move] = decision->context;
  self->accesses[2 * move + WEIR_DST] = weir_storage_access(dst, true);
  self->accesses[2 * move + WEIR_SRC] = weir_storage_access(src, false);
  self->accesses[2 * move + WEIR_SRC].same_operation = true;
}

/* Allocates what a pair needs, and plans its moves. */
static weir_status prepare(batch *self, const weir_copy_pair *pair, entry *item) {
  const weir_decision *decision = &item->decision;
  const weir_storage *src = &pair->src->storage;
  weir_storage *dst = &pair->dst->storage;
  const weir_stream *stream = decision->route == WEIR_ROUTE_HOST ? NULL : decision->context->stream;
  item->replaced = false;
  item->spare.buffer = NULL;
  if (decision->route == WEIR_ROUTE_PEER) {
    weir_place far = decision->remote == WEIR_SRC ? src->buffer->place : pair->place;
    WEIR_TRY(weir_device_connect(stream->place.device, far.device));
  }
  if (decision->allocates) {
    weir_storage fresh;
    WEIR_TRY(weir_storage_allocate(decision->dtype, &src->view, pair->place, stream, &fresh));
    if (!decision->is_void) add_move(self, decision, &fresh, src);
    item->spare = *dst;
    item->replaced = true;
    *dst = fresh;
  } else if (decision->overlaps) {
    weir_place place = stream ? pair->place : weir_cpu();
    WEIR_TRY(weir_storage_allocate(decision->dtype, &src->view, place, stream, &item->spare));
    add_move(self, decision, &item->spare, src);
    add_move(self, decision, dst, &item->spare);
  } else if (!decision->is_void) {
    add_move(self, decision, dst, src);
  }
  return WEIR_OK;
}

static weir_status prepare_all(batch *self, weir_context *ctx) {
  for (bool changed = false; self->prepared < self->count; self->prepared++) {
    size_t i = self->prepared;
    if (changed)
      WEIR_TRY(blame(
          self, i,
          validate(self, i,
                   ctx))); /* An earlier pair may have given one of its tensors new storage. */
    WEIR_TRY(blame(self, i, prepare(self, &self->pairs[i], &self->entries[i])));
    changed |= self->entries[i].replaced;
  }
  return WEIR_OK;
}

static bool same_way(const batch *self, size_t a, size_t b) {
  const weir_plan *plans = self->plans;
  int far = plans[a].remote;
  return self->contexts[a] == self->contexts[b] && plans[a].route == plans[b].route &&
         far == plans[b].remote &&
         (far < 0 || weir_place_equal(self->accesses[2 * a + (size_t)far].buffer->place,
                                      self->accesses[2 * b + (size_t)far].buffer->place));
}

/* Once something has been written the batch goes on to its end, and marks what it can't write. */
static weir_status move_all(batch *self) {
  weir_failure failure;
  failure.status = WEIR_OK;
  for (size_t first = 0, end = 0, count; first < self->moves; first += count) {
    while (end < self->moves && (end == first || same_way(self, first, end))) end++;
    count = end - first;
    if (count > 1)
      count = weir_run_length(&self->accesses[2 * first], count, self->plans[first].remote < 0);
    weir_work work = weir_move_work(self->contexts[first]->stream, &self->plans[first],
                                    &self->accesses[2 * first], count);
    weir_outcome outcome = weir_dispatch(&work);
    if (outcome.effect == WEIR_REFUSED && !self->started) return outcome.status;
    if (outcome.effect == WEIR_REFUSED) weir_guard_abandon(&work, outcome.status);
    self->started = true;
    weir_failure_keep(&failure, outcome.status);
  }
  return weir_failure_raise(&failure);
}

static void clean_up(batch *self, bool undo) {
  while (self->prepared > 0) {
    entry *item = &self->entries[--self->prepared];
    weir_buffer *unused = item->spare.buffer;
    if (undo && item->replaced) {
      weir_storage *dst = &self->pairs[self->prepared].dst->storage;
      unused = dst->buffer;
      *dst = item->spare;
    }
    weir_buffer_release(unused);
  }
}

static weir_status copy_batch(batch *self, weir_context *ctx) {
  WEIR_TRY(validate_all(self, ctx));
  weir_trace_begin(self->names_pairs ? "weir_tensor_copy_many" : "weir_tensor_copy_from");
  if (self->count >= LONG_BATCH && weir_route_is_staged(self->entries->decision.route))
    weir_workers_rouse();
  weir_status status = prepare_all(self, ctx);
  if (status == WEIR_OK) status = move_all(self);
  clean_up(self, status != WEIR_OK && !self->started);
  weir_trace_end();
  weir_buffers_collect();
  return status;
}

weir_status weir_tensor_copy_from(weir_tensor *dst, const weir_tensor *src, weir_place place,
                                  weir_context *ctx) {
  weir_copy_pair pair = {dst, src, place};
  entry item;
  weir_plan plans[2];
  weir_context *contexts[2];
  weir_access accesses[4];
  batch self = {&pair, 1, .entries = &item, .plans = plans, .contexts = contexts, accesses};
  return copy_batch(&self, ctx);
}

weir_status weir_tensor_copy_many(const weir_copy_pair *pairs, size_t count, weir_context *ctx) {
  if (count == 0) return WEIR_OK;
  WEIR_NOT_NULL(pairs);
  WEIR_REQUIRE(count <= WEIR_MAX_PAIRS, "%zu pairs are too many: a batch has at most %d", count,
               WEIR_MAX_PAIRS);
  size_t per_move = sizeof(weir_plan) + sizeof(weir_context *) + 2 * sizeof(weir_access);
  batch self = {pairs, count, .names_pairs = true};
  self.entries = malloc(count * (sizeof(entry) + 2 * per_move));
  if (!self.entries) return WEIR_OUT_OF_MEMORY("a batch");
  self.plans = (weir_plan *)(self.entries + count);
  self.contexts = (weir_context **)(self.plans + 2 * count);
  self.accesses = (weir_access *)(self.contexts + 2 * count);
  weir_status status = copy_batch(&self, ctx);
  free(self.entries);
  return status;
}
