/* Drawing and naming tensors, views and contexts. */
#include <inttypes.h>

#include "world.h"

label name(const tensor *t) {
  label out = {"(no storage)"};
  if (t->buffer)
    snprintf(out.text, sizeof out.text,
             "b%d@%s:%s[%" PRId64 " + %" PRId64 "x%" PRId64 " by %" PRId64 ",%" PRId64 "]",
             t->buffer->id, weir_place_name(t->buffer->place).text,
             weir_dtype_name(t->buffer->dtype), t->offset, t->shape[0], t->shape[1], t->strides[0],
             t->strides[1]);
  size_t used = strlen(out.text);
  if (t->taken.size > 0)
    snprintf(out.text + used, sizeof out.text - used,
             " at (%" PRId64 " + %" PRId64 "i) %% %" PRId64 " of axis %d", t->taken.first,
             t->taken.step, t->taken.size, t->taken.axis);
  return out;
}

label context_name(const weir_context *ctx) {
  label out = {"the default context"};
  for (int i = 0; i < CONTEXTS; i++)
    if (ctx && world.contexts[i].handle == ctx) snprintf(out.text, sizeof out.text, "c%d", i);
  return out;
}

weir_place any_place(void) { return world.places[below(LENGTH(world.places))]; }

void draw_shape(int64_t most, int64_t shape[2]) {
  shape[0] = 1 + below(most < 6 ? most : 6);
  shape[1] = most / shape[0];
  if (chance(60)) shape[1] = 1 + below(shape[1]);
}

tensor *any_tensor(bool writable) {
  for (int64_t i = 0, first = below(SLOTS); i < SLOTS; i++) {
    tensor *t = &world.slots[(first + i) % SLOTS];
    if (t->buffer && !(writable && t->read_only)) return t;
  }
  return NULL;
}

tensor make_view(const tensor *base, tensor view) {
  view.is_view = true;
  view.read_only = base->read_only;
  view.buffer->references++;
  MUST(weir_tensor_as_strided(base->handle, 2, view.shape, view.strides, view.offset - base->offset,
                              &view.handle));
  return view;
}

static int64_t span(const tensor *t) { return numel(t) == 0 ? 0 : distance(t, numel(t) - 1) + 1; }

tensor view_of(const tensor *base, const int64_t shape[2], bool dense, bool may_repeat) {
  tensor view = model_dense(base->buffer, shape[0], shape[1]), spread = view;
  int inner = chance(70);
  spread.strides[inner] = chance(70) ? 1 : 2;
  spread.strides[!inner] = spread.strides[inner] * shape[inner] + below(3);
  if (may_repeat && chance(10)) spread.strides[below(2)] = 0;
  if (!dense && span(&spread) <= base->buffer->count) view = spread;
  view.offset = chance(30) ? 0 : below(base->buffer->count - span(&view) + 1);
  for (int axis = 0; axis < 2 && !dense && numel(&view) > 0; axis++)
    if (chance(15)) {
      view.offset += (shape[axis] - 1) * view.strides[axis];
      view.strides[axis] *= -1;
    }
  return make_view(base, view);
}

static bool are_coprime(int64_t a, int64_t b) { return b == 0 ? a == 1 : are_coprime(b, a % b); }

tensor copy_operand(const tensor *base, const int64_t shape[2], bool may_repeat) {
  if (world.is_at_limit || shape[1] == 0 || chance(75))
    return view_of(base, shape, false, may_repeat);
  int axis = chance(70);
  int64_t larger[] = {shape[0], shape[1]}, count = shape[axis];
  if (chance(70)) larger[axis] += below(base->buffer->count / shape[!axis] - count + 1);
  tensor view = view_of(base, larger, false, may_repeat);
  int64_t size = larger[axis], step = 1 + below(size);
  while (!may_repeat && !are_coprime(step, size)) step++;
  view.shape[axis] = count;
  view.taken = (__typeof__(view.taken)){axis, below(size), step, size};
  int64_t *values = must_allocate((size_t)count * sizeof *values);
  for (int64_t i = 0; i < count; i++) values[i] = position(&view, axis, i) - (i % 3 ? 0 : size);
  weir_tensor *indices, *pool = view.handle;
  MUST(weir_tensor_wrap(values, WEIR_INT64, 1, &count, NULL, weir_cpu(), NULL, &indices));
  MUST(weir_tensor_take(pool, axis, indices, &view.handle));
  weir_tensor_release(indices);
  weir_tensor_release(pool);
  free(values);
  return view;
}

tensor whole_of(const tensor *base) {
  return make_view(base, model_dense(base->buffer, 1, base->buffer->count));
}

tensor retained(const tensor *t) {
  t->buffer->references++;
  weir_tensor_retain(t->handle);
  return *t;
}

void drop(tensor *t) {
  if (t->buffer) t->buffer->references--;
  weir_tensor_release(t->handle);
  *t = (tensor){0};
}

void put_in_slot(tensor t) {
  int64_t slot = below(SLOTS);
  for (int i = 0; i < SLOTS && world.slots[slot].handle; i++) slot = (slot + 1) % SLOTS;
  if (world.slots[slot].handle) NOTE("release %s", name(&world.slots[slot]).text);
  drop(&world.slots[slot]);
  world.slots[slot] = t;
}

bool context_suits(const weir_context *ctx, weir_place dst, weir_place src) {
  weir_place at = weir_context_place(ctx);
  if (!ctx || (!on_gpu(dst) && !on_gpu(src))) return true;
  return on_gpu(at) && (weir_place_equal(at, dst) || weir_place_equal(at, src));
}

weir_context *any_context(weir_place dst, weir_place src, bool for_op) {
  for (int64_t i = 0, first = below(CONTEXTS), tries = chance(15) ? 0 : CONTEXTS; i < tries; i++) {
    weir_context *ctx = world.contexts[(first + i) % CONTEXTS].handle;
    if (ctx && context_suits(ctx, dst, src) &&
        (!for_op || on_gpu(weir_context_place(ctx)) == on_gpu(dst)))
      return ctx;
  }
  return NULL;
}
