/* CopyFrom. A single copy is a batch of one, and `copy_batch` is the whole path of both. */
#include <stdlib.h>

#include "base/trace.h"
#include "dispatch.h"
#include "failure/guard.h"
#include "indexed.h"
#include "move.h"
#include "runs.h"
#include "threads/team.h"
#include "validate.h"

/* Preparing this many pairs takes about as long as waking the workers. */
#define LONG_BATCH 256

/* A batch plans this many pairs at a time, so that plans take no memory to speak of. */
#define WINDOW 1024

/* What a pair needs until the call ends. */
typedef struct entry {
  weir_decision decision;
  /* If `dst` overlaps `src`, this is the temporary between them. If `dst` needs other storage than
   * it has, this is first the new storage, and then the old. Otherwise it is NULL. */
  weir_storage *spare;
} entry;

/* A pair gives up to two moves, since an overlap goes through a temporary. Each move has a plan, a
 * context, and an access and indices for each side. */
typedef struct batch {
  const weir_copy_pair *pairs;
  size_t count;
  size_t prepared;  /* This many pairs have the memory that they need. */
  size_t installed; /* This many have given `dst` its new storage, if it gets any. */
  size_t moves;
  entry *entries;
  weir_storage *spares; /* This points at the next unused one. */
  weir_plan *plans;
  weir_context **contexts;
  weir_access *accesses;
  const weir_indices **indices;
  weir_copy_call call;
  int64_t bytes;
  bool names_pairs, started;
} batch;

static weir_status blame(const batch *self, size_t index, weir_status status) {
  if (status == WEIR_OK || !self->names_pairs) return status;
  return WEIR_FAIL(status, "pair %zu: %s", index, weir_last_error());
}

static weir_status validate(batch *self, size_t index) {
  return blame(
      self, index,
      weir_copy_validate(&self->pairs[index], &self->call, &self->entries[index].decision));
}

/* A long batch of small tensors spends much of its time on cache misses in their buffers. */
static void prefetch(const weir_tensor *later, const weir_tensor *sooner) {
  for (size_t at = 0; later && at < offsetof(weir_tensor, mapping); at += 64)
    __builtin_prefetch((const char *)later + at);
  const weir_buffer *buffer = sooner ? sooner->storage.buffer : NULL;
  for (size_t at = 0; buffer && at <= offsetof(weir_buffer, damage); at += 64)
    __builtin_prefetch((const char *)buffer + at);
}

static weir_status validate_all(batch *self) {
  for (size_t i = 0; i < self->count; i++) {
    if (i + 8 < self->count) {
      prefetch(self->pairs[i + 8].dst, self->pairs[i + 4].dst);
      prefetch(self->pairs[i + 8].src, self->pairs[i + 4].src);
    }
    WEIR_TRY(validate(self, i));
    weir_dispatch_count(&self->bytes, self->pairs[i].src);
  }
  /* A later pair may have revealed a capture that the first can't join. */
  return self->call.owner.is_capturing ? validate(self, 0) : WEIR_OK;
}

static weir_context *context_for(const batch *self, const weir_decision *decision) {
  if (self->call.ctx) return decision->context;
  return weir_dispatch_context(&self->call.owner, decision->context, self->bytes);
}

/* Hands a pair's new storage to `dst`, or takes it back. */
static void trade_storage(batch *self, size_t index, bool is_replaced) {
  entry *item = &self->entries[index];
  if (!item->decision.allocates) return;
  weir_tensor *dst = self->pairs[index].dst;
  dst->is_replaced = is_replaced;
  if (!item->spare) return;
  weir_storage other = dst->storage;
  dst->storage = *item->spare;
  *item->spare = other;
}

static void uninstall_all(batch *self) {
  while (self->installed > 0) trade_storage(self, --self->installed, false);
}

static weir_status prepare(batch *self, const weir_copy_pair *pair, entry *item) {
  WEIR_TRY(weir_copy_connect(pair, &item->decision));
  const weir_decision *decision = &item->decision;
  const weir_stream *stream =
      decision->route == WEIR_ROUTE_HOST ? NULL : context_for(self, decision)->stream;
  item->spare = NULL;
  if (!decision->allocates && !decision->overlaps) return WEIR_OK;
  weir_place place = decision->allocates || stream ? pair->place : weir_cpu();
  if (pair->dst->storage.buffer) item->spare = self->spares++;
  const weir_storage *like = &pair->src->storage;
  return weir_storage_allocate(decision->dtype, like->rank, weir_storage_shape(like), place, stream,
                               item->spare ? item->spare : &pair->dst->storage);
}

/* Allocates all that the batch needs before anything is written. A pair may use a tensor that an
 * earlier one gives new storage, so this rehearses those changes in order, and then undoes them. */
static weir_status prepare_all(batch *self) {
  for (size_t i = 0; i < self->count; i++) {
    const weir_copy_pair *pair = &self->pairs[i];
    if (pair->dst->is_replaced || pair->src->is_replaced) WEIR_TRY(validate(self, i));
    WEIR_TRY(blame(self, i, prepare(self, pair, &self->entries[i])));
    self->prepared++;
    trade_storage(self, self->installed++, true);
  }
  uninstall_all(self);
  return WEIR_OK;
}

static void add_move(batch *self, const weir_decision *decision, const weir_storage *dst,
                     const weir_storage *src) {
  size_t move = self->moves++;
  weir_plan *plan = &self->plans[move];
  plan->route = decision->route;
  plan->remote = decision->remote;
  weir_storages_loop(dst, src, &plan->loop);
  weir_plan_layout(plan);
  self->indices[2 * move + WEIR_DST] = dst->indices;
  self->indices[2 * move + WEIR_SRC] = src->indices;
  self->contexts[move] = context_for(self, decision);
  self->accesses[2 * move + WEIR_DST] = weir_storage_access(dst, true);
  self->accesses[2 * move + WEIR_SRC] = weir_storage_access(src, false);
  self->accesses[2 * move + WEIR_SRC].same_operation = true;
}

static void plan_next_pair(batch *self) {
  const weir_copy_pair *pair = &self->pairs[self->installed];
  const entry *item = &self->entries[self->installed];
  const weir_decision *decision = &item->decision;
  const weir_storage *target = item->spare ? item->spare : &pair->dst->storage;
  if (!decision->is_void) add_move(self, decision, target, &pair->src->storage);
  if (decision->overlaps) add_move(self, decision, &pair->dst->storage, target);
  trade_storage(self, self->installed++, false);
}

static bool same_way(const batch *self, size_t a, size_t b) {
  const weir_plan *plans = self->plans;
  int remote = plans[a].remote;
  return self->contexts[a] == self->contexts[b] && plans[a].route == plans[b].route &&
         remote == plans[b].remote &&
         (remote < 0 || weir_place_equal(self->accesses[2 * a + (size_t)remote].buffer->place,
                                         self->accesses[2 * b + (size_t)remote].buffer->place));
}

/* Moves what has been planned, a run at a time. Once something has been written the batch goes on
 * to its end, and damages what it can't write. */
static void move_planned(batch *self, weir_failure *failure) {
  for (size_t first = 0, end = 0, count; first < self->moves; first += count) {
    while (end < self->moves && (end == first || same_way(self, first, end))) end++;
    count = end - first;
    if (count > 1)
      count = weir_run_length(&self->accesses[2 * first], count, self->plans[first].remote < 0);
    weir_work work = weir_move_work(self->contexts[first]->stream, &self->plans[first],
                                    &self->accesses[2 * first], count);
    work.owner = &self->call.owner;
    weir_outcome outcome = weir_indexed_dispatch(&work, &self->indices[2 * first]);
    if (outcome.effect == WEIR_REFUSED && self->started) weir_guard_abandon(&work, outcome.status);
    weir_failure_keep(failure, outcome.status);
    if (outcome.effect == WEIR_REFUSED && !self->started) return;
    self->started = true;
  }
}

static weir_status move_all(batch *self) {
  weir_failure failure;
  failure.status = WEIR_OK;
  while (self->installed < self->count && (self->started || failure.status == WEIR_OK)) {
    self->moves = 0;
    for (int i = 0; i < WINDOW && self->installed < self->count; i++) plan_next_pair(self);
    move_planned(self, &failure);
  }
  return weir_failure_raise(&failure);
}

static void clean_up(batch *self, bool undo) {
  if (undo) uninstall_all(self);
  for (size_t i = 0; i < self->prepared; i++) {
    const entry *item = &self->entries[i];
    if (item->spare) weir_storage_release(item->spare);
    if (undo && !item->spare && item->decision.allocates)
      weir_tensor_drop_storage(self->pairs[i].dst);
  }
}

static weir_status copy_batch(batch *self) {
  WEIR_TRY(validate_all(self));
  weir_trace_begin(self->names_pairs ? "weir_tensor_copy_many" : "weir_tensor_copy_from");
  if (self->count >= LONG_BATCH && weir_route_is_staged(self->entries->decision.route))
    weir_workers_rouse();
  weir_status status = prepare_all(self);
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
  weir_storage spare;
  weir_plan plans[2];
  weir_context *contexts[2];
  weir_access accesses[4];
  const weir_indices *indices[4];
  batch self = {&pair,    1,        .entries = &item, &spare,      plans,
                contexts, accesses, indices,          {.ctx = ctx}};
  return copy_batch(&self);
}

weir_status weir_tensor_copy_many(const weir_copy_pair *pairs, size_t count, weir_context *ctx) {
  if (count == 0) return WEIR_OK;
  WEIR_NOT_NULL(pairs);
  WEIR_REQUIRE(count <= WEIR_MAX_PAIRS, "%zu pairs are too many: a batch has at most %d", count,
               WEIR_MAX_PAIRS);
  size_t moves = 2 * (count < WINDOW ? count : WINDOW);
  size_t per_move = sizeof(weir_plan) + sizeof(weir_context *) +
                    2 * (sizeof(weir_access) + sizeof(weir_indices *));
  batch self = {pairs, count, .call = {.ctx = ctx}, .names_pairs = true};
  self.entries = malloc(count * (sizeof(entry) + sizeof(weir_storage)) + moves * per_move);
  if (!self.entries) return WEIR_OUT_OF_MEMORY("a batch");
  self.spares = (weir_storage *)(self.entries + count);
  self.plans = (weir_plan *)(self.spares + count);
  self.contexts = (weir_context **)(self.plans + moves);
  self.accesses = (weir_access *)(self.contexts + moves);
  self.indices = (const weir_indices **)(self.accesses + 2 * moves);
  weir_status status = copy_batch(&self);
  free(self.entries);
  return status;
}
