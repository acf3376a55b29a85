/* The steps on tensors, contexts and memory. */
#include <inttypes.h>

#include "gpu.h"
#include "world.h"

enum { BURST = 36, PROBES = 6 };

static tensor allocate(const int64_t shape[2], weir_dtype dtype) {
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
  return fresh;
}

void step_allocate(void) {
  weir_dtype dtype = world.dtypes[below(2)];
  if (chance(90)) {
    put_in_slot(allocate((int64_t[]){2 + below(2), world.scale / 3}, dtype));
    return;
  }
  tensor bare = {.given = chance(50) ? dtype : WEIR_DTYPE_NONE};
  MUST(weir_tensor_create(bare.given, &bare.handle));
  put_in_slot(bare);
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

static tensor element_of(const tensor *vector, int64_t index) {
  tensor view = model_dense(vector->buffer, 1, 1);
  view.offset = index;
  return make_view(vector, view);
}

/* More copies from and to one buffer than its record keeps apart. Then other calls meet the oldest.
 */
void step_burst(void) {
  int64_t shape[] = {1, BURST};
  tensor hub = allocate(shape, world.dtypes[0]), rim = allocate(shape, world.dtypes[0]);
  weir_place at = hub.buffer->place, far = rim.buffer->place;
  weir_context *usual = any_context(at, far, false);
  for (int i = 0, strays = chance(50) ? 0 : 50; i < BURST; i++) {
    bool inward = chance(50);
    action call = {COPY, element_of(inward ? &hub : &rim, i), element_of(inward ? &rim : &hub, i),
                   .ctx = chance(strays) ? any_context(at, far, false) : usual};
    action_run(&call);
  }
  for (int i = 0; i < PROBES; i++) {
    action probe = {chance(70) ? READ : WRITE, .ctx = any_context(at, at, false), .seed = 1 + i};
    *(probe.verb == READ ? &probe.src : &probe.dst) = element_of(&hub, 2 * i + below(2));
    action_run(&probe);
  }
  drop(&hub);
  put_in_slot(rim);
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
  room += 9 * (world.scale + BURST);
  NOTE("limit %s to %" PRId64 " more bytes", weir_place_name(place).text, room);
  MUST(weir_memory_set_limit(place, before.in_use + (size_t)room));
  action call;
  world.is_at_limit = true;
  for (int i = 0; i < 4 && action_draw(COPY, &call); i++) copy_by_way_of(place, &call);
  world.is_at_limit = false;
  weir_tensor *excess;
  REQUIRE(weir_tensor_empty(WEIR_INT16, 1, &room, place, &excess) == WEIR_ERROR_NO_MEMORY,
          "an allocation passed the limit");
  MUST(weir_memory_set_limit(place, before.limit));
}
