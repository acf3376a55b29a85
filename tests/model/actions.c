/* Copies and ops on existing storage: drawing them, making them, and checking what they return. */
#include <inttypes.h>
#include <time.h>

#include "gpu.h"
#include "world.h"

static void move_bytes(const weir_op_call *call, void *dst, const void *src, size_t bytes) {
  int delay = *(const int *)call->args;
  weir_place at = weir_context_place(call->context);
  void *stream = weir_stream_handle(weir_context_stream(call->context));
  if (on_gpu(at)) {
    if (delay) gpu_delay(at.device, stream, delay);
    gpu_copy(at.device, stream, dst, src, bytes);
  } else {
    if (delay) nanosleep(&(struct timespec){.tv_nsec = 1000L * delay}, NULL);
    memcpy(dst, src, bytes);
  }
}

static weir_status pass_through_scratch(const weir_op_call *call) {
  size_t bytes = (size_t)weir_view_numel(call->inputs) * weir_dtype_size(call->inputs->dtype);
  void *scratch;
  weir_status status = weir_op_scratch(call, bytes, &scratch);
  if (status != WEIR_OK || bytes == 0) return status;
  move_bytes(call, scratch, call->inputs->data, bytes);
  move_bytes(call, call->outputs->data, scratch, bytes);
  return WEIR_OK;
}

static weir_status give_up(const weir_op_call *call) {
  (void)call;
  return weir_fail(WEIR_ERROR_KERNEL, "it was meant to fail");
}

static const weir_op pass_op = {sizeof pass_op,          "pass", pass_through_scratch,
                                pass_through_scratch,    1,      1,
                                .args_size = sizeof(int)};
static const weir_op fail_op = {sizeof fail_op, "fail", give_up, give_up, 0, .output_count = 1};

/* A tensor that one op can take together with `first`. */
static const tensor *partner_of(const tensor *first) {
  const buffer *a = first->buffer;
  for (int i = 0; i < 4; i++) {
    const tensor *t = any_tensor(false);
    const buffer *b = t->buffer;
    if (a->dtype == b->dtype &&
        (on_gpu(a->place) ? weir_place_equal(a->place, b->place) : !on_gpu(b->place)))
      return t;
  }
  return first;
}

/* An op's input is apart from its output, or is that very view. */
static tensor input_for(const tensor *dst, const tensor *base, bool dense) {
  tensor view = view_of(base, dst->shape, dense, true);
  if (!ranges_meet(&view, dst)) return view;
  drop(&view);
  return retained(dst);
}

bool action_draw(verb what, action *out) {
  const tensor *first = any_tensor(what != READ), *second = first;
  if (!first) return false;
  if ((what == FILL || what == ADD) && weir_dtype_size(first->buffer->dtype) < 4) what = PASS;
  if (what == COPY) second = any_tensor(false);
  if (what == ADD || what == PASS) second = partner_of(first);
  int64_t counts[] = {first->buffer->count, second->buffer->count}, shape[2];
  draw_shape(counts[counts[1] < counts[0]], shape);
  if (chance(3)) shape[1] = 0;

  *out = (action){what, .seed = rng_next(&world.random), .delay = chance(25) ? 20 : 0};
  out->ctx = any_context(first->buffer->place, second->buffer->place, what >= FILL);
  *(what == READ ? &out->src : &out->dst) = what <= READ
                                                ? copy_operand(first, shape, what == READ)
                                                : view_of(first, shape, what == PASS, false);
  if (what == COPY) out->src = copy_operand(second, shape, true);
  if (what == ADD || what == PASS) out->src = input_for(&out->dst, second, what == PASS);
  if (what == ADD)
    out->other = chance(50) ? retained(&out->dst) : input_for(&out->dst, first, false);
  world.has_cpu_scratch |= what == PASS && !on_gpu(first->buffer->place);
  return true;
}

void action_note(const char *prefix, const action *call) {
  if (!world.verbose) return;
  static const char *const verbs[] = {"copy", "write", "read", "fill", "add", "pass", "fail"};
  printf("  %s%s", prefix, verbs[call->verb]);
  if (call->dst.buffer) printf(" %s", name(&call->dst).text);
  if (call->src.buffer) printf(" from %s", name(&call->src).text);
  if (call->other.buffer) printf(" and %s", name(&call->other).text);
  printf(" on %s\n", context_name(call->ctx).text);
}

void check_cell(const cell *expected, int64_t actual, int64_t index) {
  REQUIRE(expected->state != FAILED, "element %" PRId64 " of a failed write read as a success",
          index);
  REQUIRE(expected->state == UNDEFINED || actual == expected->value,
          "element %" PRId64 " is %" PRId64 ", but the model has %" PRId64, index, actual,
          expected->value);
}

static weir_status read_array(const action *call) {
  int64_t count = numel(&call->src);
  int64_t *array = must_allocate((size_t)count * sizeof *array);
  weir_dtype dtype = call->seed % 4 ? call->src.buffer->dtype : WEIR_INT64;
  weir_status status = weir_tensor_to_array(call->src.handle, array, dtype, count, call->ctx);
  for (int64_t i = 0; i < count && status == WEIR_OK; i++)
    check_cell(&call->expected[i], load(array, dtype, i), i);
  free(array);
  return status;
}

static weir_status write_array(const action *call) {
  const tensor *dst = &call->dst;
  int64_t count = numel(dst), *array = must_allocate((size_t)count * sizeof *array);
  weir_dtype dtype = call->seed % 4 ? dst->buffer->dtype : WEIR_INT64;
  rng values = {call->seed};
  for (int64_t i = 0; i < count; i++) store(array, dtype, i, (int64_t)rng_next(&values));
  weir_status status = weir_tensor_from_array(dst->handle, array, dtype, 2, dst->shape,
                                              dst->buffer->place, call->ctx);
  explicit_bzero(array, (size_t)count * sizeof *array);
  free(array);
  return status;
}

weir_status action_issue(const action *call) {
  weir_tensor *dst = call->dst.handle;
  const weir_tensor *src = call->src.handle;
  switch (call->verb) {
  case COPY: return weir_tensor_copy_from(dst, src, call->dst.buffer->place, call->ctx);
  case WRITE: return write_array(call);
  case READ: return read_array(call);
  case FILL: return weir_fill(dst, &call->seed, WEIR_INT64, call->ctx);
  case ADD: return weir_add(dst, src, call->other.handle, call->ctx);
  case PASS: return weir_op_run(call->ctx, &pass_op, &src, &dst, &call->delay);
  default: return weir_op_run(call->ctx, &fail_op, NULL, &dst, NULL);
  }
}

void action_drop(action *call) {
  drop(&call->dst);
  drop(&call->src);
  drop(&call->other);
  free(call->expected);
}

void check_status(weir_status status, bool may_fail) {
  REQUIRE(status == WEIR_OK || (may_fail && status == WEIR_ERROR_KERNEL), "the call gave %s: %s",
          weir_status_name(status), weir_last_error());
}

void action_run(action *call) {
  action_note("", call);
  model_apply(call);
  weir_status status = action_issue(call);
  check_status(status, call->may_fail);
  if (call->verb == FAIL) {
    REQUIRE(status != WEIR_OK || !on_gpu(call->dst.buffer->place), "a launcher's failure was lost");
    world.has_failed = true;
    for (context *c = world.contexts; c < world.contexts + CONTEXTS; c++)
      c->owes_report |= call->ctx && c->handle == call->ctx;
  }
  action_drop(call);
}
