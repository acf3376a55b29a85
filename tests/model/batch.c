/* CopyFrom with every kind of destination, alone and in batches. */
#include "world.h"

enum { MAX_PAIRS = 8 };

typedef struct pair {
  int dst, src; /* in the pool */
  weir_place place;
} pair;

typedef struct batch {
  weir_context *ctx;
  int count, pooled;
  pair pairs[MAX_PAIRS];
  tensor pool[SLOTS + 2 * MAX_PAIRS]; /* the slots, then views made for this batch */
} batch;

typedef enum decision { REFUSED, IN_PLACE, NEW_STORAGE } decision;

static decision judge(const batch *self, const tensor *pool, const pair *p) {
  const tensor *dst = &pool[p->dst], *src = &pool[p->src];
  if (!src->buffer || !context_suits(self->ctx, p->place, src->buffer->place)) return REFUSED;
  if (!dst->buffer) return NEW_STORAGE;
  if (dst->read_only || overlaps_itself(dst)) return REFUSED;
  if (weir_place_equal(dst->buffer->place, p->place) && dst->shape[0] == src->shape[0] &&
      dst->shape[1] == src->shape[1])
    return IN_PLACE;
  bool attached = dst->is_view || dst->buffer->outside || dst->buffer->references > 1;
  return attached ? REFUSED : NEW_STORAGE;
}

static bool draw_from_slots(batch *self, pair *p) {
  *p = (pair){(int)below(SLOTS), 0, any_place()};
  p->src = chance(20) ? p->dst : (int)below(SLOTS);
  const tensor *dst = &self->pool[p->dst];
  if (dst->buffer && chance(40)) p->place = dst->buffer->place;
  return dst->handle && self->pool[p->src].handle;
}

static bool draw_from_views(batch *self, pair *p) {
  action call;
  if (!action_draw(COPY, &call)) return false;
  if (!context_suits(self->ctx, call.dst.buffer->place, call.src.buffer->place)) {
    action_drop(&call);
    return false;
  }
  *p = (pair){self->pooled, self->pooled + 1, call.dst.buffer->place};
  self->pool[self->pooled++] = call.dst;
  self->pool[self->pooled++] = call.src;
  return true;
}

/* Finds each pair's copy, and the tensors afterwards. False if the batch is refused. */
static bool foresee(const batch *self, tensor *after, action *copies) {
  for (int i = 0; i < self->count; i++) {
    const pair *p = &self->pairs[i];
    decision outcome = judge(self, after, p);
    if (outcome == REFUSED || judge(self, self->pool, p) == REFUSED) return false;
    tensor src = after[p->src], *dst = &after[p->dst];
    if (outcome == NEW_STORAGE) {
      weir_dtype dtype = dst->given ? dst->given : src.buffer->dtype;
      tensor fresh =
          model_dense(model_allocate(p->place, dtype, numel(&src)), src.shape[0], src.shape[1]);
      fresh.handle = dst->handle;
      fresh.given = dst->given;
      *dst = fresh;
    }
    copies[i] = (action){COPY, *dst, .src = src};
  }
  return true;
}

static weir_status issue(const batch *self) {
  weir_copy_pair pairs[MAX_PAIRS];
  NOTE("a batch of %d on %s", self->count, context_name(self->ctx).text);
  for (int i = 0; i < self->count; i++) {
    const pair *p = &self->pairs[i];
    pairs[i] = (weir_copy_pair){self->pool[p->dst].handle, self->pool[p->src].handle, p->place};
    NOTE("  %s at %s from %s", name(&self->pool[p->dst]).text, weir_place_name(p->place).text,
         name(&self->pool[p->src]).text);
  }
  if (self->count == 1)
    return weir_tensor_copy_from(pairs->dst, pairs->src, pairs->place, self->ctx);
  return weir_tensor_copy_many(pairs, (size_t)self->count, self->ctx);
}

static void check_metadata(const tensor *t) {
  REQUIRE(weir_tensor_has_storage(t->handle) == (t->buffer != NULL), "storage came or went");
  REQUIRE(!t->buffer || (weir_place_equal(weir_tensor_place(t->handle), t->buffer->place) &&
                         weir_tensor_dtype(t->handle) == t->buffer->dtype &&
                         memcmp(weir_tensor_shape(t->handle), t->shape, sizeof t->shape) == 0),
          "%s has another place, dtype or shape in weir", name(t).text);
}

static void run(int wanted, int percent_from_slots) {
  batch self = {chance(30) ? NULL : world.contexts[below(CONTEXTS)].handle, .pooled = SLOTS};
  memcpy(self.pool, world.slots, sizeof world.slots);
  for (int tries = 0; tries < 3 * wanted && self.count < wanted; tries++) {
    pair *p = &self.pairs[self.count];
    self.count += chance(percent_from_slots)
                      ? draw_from_slots(&self, p) && (judge(&self, self.pool, p) || chance(10))
                      : draw_from_views(&self, p);
  }
  tensor after[LENGTH(self.pool)];
  action copies[MAX_PAIRS];
  memcpy(after, self.pool, sizeof after);
  bool accepted = foresee(&self, after, copies), may_fail = false;
  for (int i = 0; i < self.count && accepted; i++) {
    model_apply(&copies[i]);
    may_fail |= copies[i].may_fail;
  }
  weir_status status = issue(&self);
  if (accepted) {
    check_status(status, may_fail);
    memcpy(world.slots, after, sizeof world.slots);
  } else {
    REQUIRE(status == WEIR_ERROR_INVALID, "a bad pair gave \"%s\"", weir_status_name(status));
  }
  for (int i = 0; i < SLOTS; i++) check_metadata(&world.slots[i]);
  for (int i = SLOTS; i < self.pooled; i++) drop(&self.pool[i]);
}

void step_copy(void) { run(1, 100); }
void step_batch(void) { run(2 + (int)below(MAX_PAIRS - 1), 30); }
