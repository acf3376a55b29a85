/* The steps on tensors, contexts and memory. */
#include <inttypes.h>

#include "gpu.h"
#include "world.h"

void step_allocate(void) {
  weir_dtype dtype = world.dtypes[below(2)];
  if (chance(10)) {
    tensor bare = {.given = chance(50) ? dtype : WEIR_DTYPE_NONE};
    MUST(weir_tensor_create(bare.given, &bare.handle));
    put_in_slot(bare);
    return;
  }
  int64_t shape[] = {2 + below(2), world.scale / 3};
  weir_place place = any_place();
  tensor fresh = model_dense(model_allocate(place, dtype, shape[0] * shape[1]), shape[0], shape[1]);
  fresh.given = dtype;
  NOTE("allocate %s", name(&fresh).text);
  MUST(weir_tensor_empty(dtype, 2, shape, place, &fresh.handle));
  if (chance(90)) {
    bool fills = weir_dtype_size(dtype) >= 4 && chance(30);
    action first = {fills ? FILL : WRITE, whole_of(&fresh), .seed = rng_next(&world.random)};
    first.ctx = any_context(place, place, fills);
    action_run(&first);
  }
  put_in_slot(fresh);
}

void step_view(void) {
  const tensor *base = any_tensor(false);
  if (!base) return;
  tensor view = *base;
  int axis = (int)below(2);
  int64_t size = view.shape[axis], start = below(size), step = 1 + below(2);
  switch (below(4)) {
  case 0:
    MUST(weir_tensor_slice(base->handle, axis, start, size, step, &view.handle));
    view.offset += start * view.strides[axis];
    view.shape[axis] = (size - start + step - 1) / step;
    view.strides[axis] *= step;
    break;
  case 1:
    MUST(weir_tensor_flip(base->handle, axis, &view.handle));
    view.offset += (size - 1) * view.strides[axis];
    view.strides[axis] *= -1;
    break;
  case 2:
    MUST(weir_tensor_permute(base->handle, 2, (int[]){1, 0}, &view.handle));
    for (int i = 0; i < 2; i++) {
      view.shape[i] = base->shape[!i];
      view.strides[i] = base->strides[!i];
    }
    break;
  default:
    view.strides[axis] = 0;
    MUST(weir_tensor_as_strided(base->handle, 2, view.shape, view.strides, 0, &view.handle));
  }
  view.is_view = true;
  view.buffer->references++;
  NOTE("view %s", name(&view).text);
  put_in_slot(view);
}

void step_release(void) {
  tensor *t = any_tensor(false);
  if (!t) return;
  NOTE("release %s", name(t).text);
  drop(t);
}

static void run_drawn(verb what) {
  action call;
  if (action_draw(what, &call)) action_run(&call);
}

void step_action(void) {
  static const verb verbs[] = {COPY, COPY, COPY, COPY, COPY, WRITE, FILL, ADD, ADD, PASS, PASS};
  run_drawn(world.may_fail_ops && chance(15) ? FAIL : verbs[below(LENGTH(verbs))]);
}

void step_read(void) { run_drawn(READ); }

/* More small copies than a buffer's record keeps apart. */
void step_burst(void) {
  const tensor *dst = any_tensor(true), *src = any_tensor(false);
  for (int i = 0; i < 40 && dst; i++) {
    int64_t shape[] = {1, 1};
    action call = {COPY, .dst = view_of(dst, shape, true, false)};
    call.src = view_of(src, shape, true, false);
    call.ctx = any_context(dst->buffer->place, src->buffer->place, false);
    action_run(&call);
  }
}

/* Replaces a context, whatever is pending on it. Some borrow a stream that outside code uses. */
void step_context(void) {
  int index = (int)below(CONTEXTS);
  for (int i = 0; i < CONTEXTS && world.contexts[index].handle; i++) index = (index + 1) % CONTEXTS;
  context *c = &world.contexts[index];
  weir_place place = any_place();
  bool borrows = on_gpu(place) && chance(20);
  NOTE("c%d = a new context of %s%s", index, weir_place_name(place).text,
       borrows ? " on a raw stream" : "");
  weir_context_release(c->handle);
  *c = (context){0};
  weir_stream *stream;
  MUST(borrows ? weir_stream_borrow(place, raw_stream(place.device, below(2)), &stream)
               : weir_stream_create(place, (weir_priority)below(2), &stream));
  MUST(weir_context_create_on(stream, &c->handle));
  weir_stream_release(stream);
}

void step_delay(void) {
  weir_place place = any_place();
  if (!on_gpu(place)) return;
  weir_context *ctx = any_context(place, place, true);
  NOTE("delay %s of %s", context_name(ctx).text, weir_place_name(place).text);
  if (!ctx) MUST(weir_context_default(place, &ctx));
  gpu_delay(place.device, weir_stream_handle(weir_context_stream(ctx)), 20 + (int)below(200));
}

static void synchronize_device(weir_place place) {
  NOTE("synchronize %s", weir_place_name(place).text);
  weir_status status = weir_device_synchronize(place);
  check_status(status, world.has_failed);
  for (context *c = world.contexts; c < world.contexts + CONTEXTS; c++) {
    weir_place at = weir_context_place(c->handle);
    if (on_gpu(place) ? !weir_place_equal(at, place) : on_gpu(at)) continue;
    REQUIRE(!c->owes_report || status != WEIR_OK, "synchronize reported no failure");
    c->owes_report = false;
  }
}

void step_synchronize(void) {
  context *c = &world.contexts[below(CONTEXTS)];
  if (!c->handle) {
    synchronize_device(any_place());
    return;
  }
  NOTE("synchronize %s", context_name(c->handle).text);
  weir_status status = weir_context_synchronize(c->handle);
  check_status(status, world.has_failed);
  REQUIRE(!c->owes_report || status != WEIR_OK, "synchronize reported no failure");
  c->owes_report = false;
}

void step_trim(void) {
  weir_place place = any_place();
  NOTE("trim %s", weir_place_name(place).text);
  MUST(weir_memory_trim(place));
}

static void copy_by_way_of(weir_place place, action *call) {
  weir_tensor *stop;
  weir_place to = call->dst.buffer->place, from = call->src.buffer->place;
  action_note("by way of a new tensor, ", call);
  model_apply(call);
  MUST(weir_tensor_create(WEIR_DTYPE_NONE, &stop));
  check_status(
      weir_tensor_copy_from(stop, call->src.handle, place, any_context(place, from, false)),
      call->may_fail);
  check_status(weir_tensor_copy_from(call->dst.handle, stop, to, any_context(to, place, false)),
               call->may_fail);
  weir_tensor_release(stop);
  action_drop(call);
}

/* Leaves room for little more than one tensor, so that new ones take memory that was just busy. */
void step_limit(void) {
  weir_place place = any_place();
  if (place.kind == WEIR_PLACE_CPU && world.has_cpu_scratch) synchronize_device(place);
  weir_memory_stats before = {.size = sizeof before};
  MUST(weir_memory_get_stats(place, &before));
  int64_t room = place.kind == WEIR_PLACE_PINNED ? sysconf(_SC_PAGESIZE) : 256;
  room += 9 * world.scale;
  NOTE("limit %s to %" PRId64 " more bytes", weir_place_name(place).text, room);
  MUST(weir_memory_set_limit(place, before.in_use + (size_t)room));
  action call;
  for (int i = 0; i < 4 && action_draw(COPY, &call); i++) copy_by_way_of(place, &call);
  weir_tensor *excess;
  REQUIRE(weir_tensor_empty(WEIR_INT16, 1, &room, place, &excess) == WEIR_ERROR_NO_MEMORY,
          "an allocation passed the limit");
  MUST(weir_memory_set_limit(place, before.limit));
}
