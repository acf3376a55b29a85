/* Tests weir_op_run, and what a kernel is given. */
#include "cublas_state.h"
#include "operand.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

TestSuite(op, .timeout = TIMEOUT);

#define BYTES (2 * MIB) /* too much for a CPU stream to run inline */
#define INPUTS(...) ((const weir_tensor *[]){__VA_ARGS__})
#define OUTPUTS(...) ((weir_tensor *[]){__VA_ARGS__})

static weir_op op_of(const char *name, weir_kernel kernel, int inputs, int outputs, size_t args) {
  return (weir_op){sizeof(weir_op), name, kernel, kernel, inputs, outputs, .args_size = args};
}

/* Copies bytes as a user's kernel would: at once on the CPU, or on the raw stream. */
static void move_bytes(const weir_op_call *call, void *dst, const void *src, int64_t bytes) {
  weir_place place = weir_context_place(call->context);
  void *stream = weir_stream_handle(weir_tensor_stream(&call->outputs[0]));
  if (place.kind == WEIR_PLACE_CUDA)
    gpu_copy(place.device, stream, dst, src, (size_t)bytes);
  else
    memcpy(dst, src, (size_t)bytes);
}

/* Copies the input's first bytes through scratch memory, as many as the argument says. */
static weir_status relay_kernel(const weir_op_call *call) {
  int64_t bytes = *(const int64_t *)call->args;
  void *scratch;
  weir_status status = weir_op_scratch(call, (size_t)bytes, &scratch);
  if (status != WEIR_OK) return status;
  if ((uintptr_t)scratch % 256 != 0) return weir_fail(WEIR_ERROR_KERNEL, "unaligned scratch");
  move_bytes(call, scratch, call->inputs[0].data, bytes);
  move_bytes(call, call->outputs[0].data, scratch, bytes);
  return WEIR_OK;
}

static weir_status relay(weir_tensor *out, const weir_tensor *in, weir_context *ctx) {
  weir_op op = op_of("relay", relay_kernel, 1, 1, sizeof(int64_t));
  return weir_op_run(ctx, &op, &in, &out, &(int64_t){weir_tensor_numel(out)});
}

/* A launcher's failure comes from the call, and a queued CPU kernel's from synchronize. */
static weir_status finish(weir_status status, weir_context *ctx) {
  return status != WEIR_OK ? status : weir_context_synchronize(ctx);
}

typedef struct sighting {
  weir_context *context;
  weir_view input, output;
  weir_stream *stream;
} sighting;

static weir_status look(const weir_op_call *call) {
  **(sighting *const *)call->args = (sighting){call->context, call->inputs[0], call->outputs[0],
                                               weir_tensor_stream(&call->inputs[0])};
  return WEIR_OK;
}

TEST_ON_BOTH(op, a_kernel_sees_plain_views_and_the_stream) {
  weir_tensor *matrix = new_tensor(WEIR_INT16, place, SHAPE(4, 6));
  weir_tensor *left = new_slice(matrix, 0, 0, 2, 1), *lower = new_slice(matrix, 0, 2, 4, 1);
  weir_tensor *in = new_slice(lower, 1, 5, 0, -2);
  sighting seen = {0}, *address = &seen;
  weir_op op = op_of("look", look, 1, 1, sizeof(sighting *));
  OK(weir_context_set_current(place, ctx));
  OK(finish(weir_op_run(NULL, &op, INPUTS(in), &left, (const void *)&address), ctx));
  OK(weir_context_set_current(place, NULL));
  CHECK(seen.context == ctx && seen.stream == weir_context_stream(ctx));
  CHECK(seen.input.dtype == WEIR_INT16 && seen.input.rank == 2);
  CHECK(seen.input.shape[0] == 2 && seen.input.shape[1] == 3);
  CHECK(seen.input.strides[0] == 6 && seen.input.strides[1] == -2);
  CHECK((int16_t *)seen.input.data - (int16_t *)seen.output.data == 17);
  CHECK(weir_view_is_contiguous(&seen.output) && !weir_view_is_contiguous(&seen.input));
  CHECK(weir_view_numel(&seen.output) == 12);
  RELEASE(matrix, left, lower, in);
}

TEST_ON_BOTH(op, a_queued_op_outlives_its_struct_arguments_and_input) {
  weir_tensor *in = new_pattern(place, BYTES, 1), *out = new_pattern(place, BYTES, 2);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  weir_op op = op_of("relay", relay_kernel, 1, 1, sizeof(int64_t));
  int64_t bytes = BYTES;
  OK(weir_op_run(ctx, &op, INPUTS(in), &out, &bytes));
  explicit_bzero(&op, sizeof op);
  explicit_bzero(&bytes, sizeof bytes);
  RELEASE(in);
  weir_tensor *reuse = new_pattern(place, BYTES, 3);
  CHECK_HELD(held);
  hold_release(held);
  CHECK_PATTERN(out, 1, ctx);
  RELEASE(out, reuse);
}

static weir_status sulk(const weir_op_call *call) {
  return weir_fail(WEIR_ERROR_KERNEL, "the answer isn't %d", *(const int *)call->args);
}

TEST_ON_BOTH(op, a_failure_has_its_own_message_and_marks_the_output_until_overwritten) {
  weir_tensor *out = new_pattern(place, BYTES, 1), *derived = new_pattern(place, BYTES, 2);
  weir_tensor *host = new_unallocated(WEIR_DTYPE_NONE), *corner = new_slice(out, 0, 0, 1, 1);
  char name[] = "sulk", byte;
  weir_op op = op_of(name, sulk, 0, 1, sizeof(int));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  weir_status status = weir_op_run(ctx, &op, NULL, &out, &(int){41});
  explicit_bzero(name, sizeof name);
  CHECK((status == WEIR_OK) == (place.kind == WEIR_PLACE_CPU));
  hold_release(held);
  FAILS(finish(status, ctx), WEIR_ERROR_KERNEL, "sulk", "the answer isn't 41");
  FAILS(weir_tensor_item(corner, &byte, WEIR_UINT8, ctx), WEIR_ERROR_KERNEL, "isn't 41");

  status = relay(derived, out, ctx);
  if (status == WEIR_OK) status = weir_tensor_copy_from(host, derived, weir_cpu(), ctx);
  void *data;
  if (status == WEIR_OK) status = weir_tensor_map(host, WEIR_MAP_READ, &data);
  FAILS(status, WEIR_ERROR_KERNEL, "isn't 41");

  status = weir_context_synchronize(ctx);
  CHECK(status == WEIR_OK || status == WEIR_ERROR_KERNEL);
  write_pattern(out, 3, ctx);
  OK(relay(derived, out, ctx));
  CHECK_PATTERN(derived, 3, ctx);
  RELEASE(out, derived, host, corner);
}

TestOnGpu(op, a_wrong_place_or_a_missing_kernel_is_named) {
  weir_context *gpu = new_context(weir_cuda(0)), *cpu = new_context(weir_cpu());
  weir_tensor *on_gpu = new_pattern(weir_cuda(0), 64, 1), *on_cpu = new_pattern(weir_cpu(), 64, 2);
  weir_tensor *pinned = new_pattern(weir_pinned(), 64, 3);
  FAILS(relay(on_gpu, on_cpu, gpu), WEIR_ERROR_INVALID, "relay", "input 0", "cpu", "cuda:0");
  FAILS(relay(pinned, on_gpu, gpu), WEIR_ERROR_INVALID, "relay", "output 0", "pinned");
  FAILS(relay(on_cpu, on_gpu, cpu), WEIR_ERROR_INVALID, "relay", "input 0", "cuda:0");
  weir_op op = {sizeof op, "homebody", sulk, NULL, 0, 1, .args_size = sizeof(int)};
  FAILS(weir_op_run(gpu, &op, NULL, &on_gpu, &(int){0}), WEIR_ERROR_UNSUPPORTED, "homebody",
        "CUDA");
  op = (weir_op){sizeof op, "traveller", NULL, sulk, 0, 1, .args_size = sizeof(int)};
  FAILS(weir_op_run(cpu, &op, NULL, &on_cpu, &(int){0}), WEIR_ERROR_UNSUPPORTED, "traveller",
        "CPU");
  CHECK_PATTERN(on_gpu, 1, gpu);
  CHECK_PATTERN(on_cpu, 2, cpu);
  OK(relay(on_cpu, pinned, cpu));
  CHECK_PATTERN(on_cpu, 3, cpu);
  RELEASE(on_gpu, on_cpu, pinned);
  weir_context_release(gpu);
  weir_context_release(cpu);
}

TEST_ON_BOTH(op, a_malformed_op_is_refused) {
  weir_tensor *out = new_pattern(place, 64, 1), *bare = new_unallocated(WEIR_UINT8);
  const weir_op good = op_of("sulk", sulk, 0, 1, sizeof(int));
  weir_op bad[] = {good, good, good, good};
  bad[0].size = 0;
  bad[1].input_count = -1;
  bad[2].output_count = WEIR_MAX_OPERANDS + 1;
  bad[3].args_size = WEIR_MAX_ARGS_SIZE + 1;
  for (int i = 0; i < COUNT(bad); i++)
    FAILS(weir_op_run(ctx, &bad[i], NULL, &out, &i), WEIR_ERROR_INVALID, "");
  FAILS(weir_op_run(ctx, NULL, NULL, &out, &(int){0}), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_op_run(ctx, &good, NULL, NULL, &(int){0}), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_op_run(ctx, &good, NULL, &out, NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_op_run(ctx, &good, NULL, OUTPUTS(NULL), &(int){0}), WEIR_ERROR_INVALID, "output 0");
  FAILS(weir_op_run(ctx, &good, NULL, &bare, &(int){0}), WEIR_ERROR_INVALID, "storage");
  CHECK_PATTERN(out, 1, ctx);
  RELEASE(out, bare);
}

TEST_ON_BOTH(op, in_place_works_and_any_other_overlap_is_refused) {
  weir_tensor *all = new_pattern(place, 96, 1), *repeated = NULL;
  weir_tensor *low = new_slice(all, 0, 0, 64, 1), *high = new_slice(all, 0, 32, 96, 1);
  weir_tensor *low_again = new_slice(all, 0, 0, 64, 1);
  OK(weir_tensor_as_strided(all, SHAPE(4), (int64_t[]){0}, 0, &repeated));
  OK(relay(all, all, ctx));
  OK(relay(low, low_again, ctx));
  FAILS(relay(low, high, ctx), WEIR_ERROR_INVALID, "relay", "overlap");
  weir_op pair = op_of("pair", sulk, 0, 2, sizeof(int)),
          one = op_of("one", sulk, 0, 1, sizeof(int));
  FAILS(weir_op_run(ctx, &pair, NULL, OUTPUTS(low, high), &(int){0}), WEIR_ERROR_INVALID,
        "overlap");
  FAILS(weir_op_run(ctx, &one, NULL, &repeated, &(int){0}), WEIR_ERROR_INVALID, "overlap");
  CHECK_PATTERN(all, 1, ctx);
  RELEASE(all, repeated, low, high, low_again);
}

TEST_ON_BOTH(op, scratch_is_not_shared_by_contexts_and_is_reclaimed) {
  weir_context *other = new_context(place);
  weir_tensor *in[] = {new_pattern(place, BYTES, 1), new_pattern(place, BYTES, 2)};
  weir_tensor *out[] = {new_pattern(place, BYTES, 3), new_pattern(place, BYTES, 4)};
  size_t in_use = stats_of(place).in_use;
  for (int i = 0; i < 20; i++) OK(relay(out[i % 2], in[i % 2], i % 2 ? other : ctx));
  CHECK_PATTERN(out[0], 1, ctx);
  CHECK_PATTERN(out[1], 2, ctx);
  OK(weir_context_synchronize(other));
  OK(weir_context_synchronize(ctx));
  CHECK(stats_of(place).in_use == in_use);

  weir_op op = op_of("relay", relay_kernel, 1, 1, sizeof(int64_t));
  FAILS(finish(weir_op_run(other, &op, INPUTS(in[0]), out, &(int64_t){MIB * MIB * KIB}), other),
        WEIR_ERROR_NO_MEMORY, "relay");
  OK(relay(out[0], in[1], ctx));
  CHECK_PATTERN(out[0], 2, ctx);
  RELEASE(in[0], in[1], out[0], out[1]);
  weir_context_release(other);
}

/* Checks the handle's settings, reports the handle, and leaves the settings spoiled. */
static weir_status use_cublas(const weir_op_call *call) {
  void **handle = *(void **const *)call->args;
  weir_status status = weir_op_cublas(call, handle);
  if (status != WEIR_OK) return status;
  cublas_state state = cublas_get_state(*handle);
  CHECK(state.stream == weir_stream_handle(weir_context_stream(call->context)));
  CHECK(state.pointer_mode == HOST_POINTERS && state.math_mode == NO_REDUCED_PRECISION);
  cublas_set_state(*handle, (cublas_state){NULL, DEVICE_POINTERS, TF32_MATH});
  return WEIR_OK;
}

static weir_status ask_for_cublas(weir_context *ctx, void **handle) {
  weir_op op = op_of("use_cublas", use_cublas, 0, 0, sizeof handle);
  return finish(weir_op_run(ctx, &op, NULL, NULL, (const void *)&handle), ctx);
}

TestOnGpu(op, each_context_has_a_cublas_handle_that_is_set_anew) {
  weir_context *contexts[] = {new_context(weir_cuda(0)), new_context(weir_cuda(0))};
  void *handles[4] = {0};
  for (int i = 0; i < COUNT(handles); i++) OK(ask_for_cublas(contexts[i % 2], &handles[i]));
  CHECK(handles[0] == handles[2] && handles[1] == handles[3] && handles[0] != handles[1]);
  weir_context_release(contexts[0]);
  weir_context_release(contexts[1]);

  /* A new context inherits a handle, but not the old stream, whose address this may take. */
  void *raw[] = {gpu_stream_create(0), gpu_stream_create(0)};
  weir_context *heir = new_context(weir_cuda(0));
  OK(ask_for_cublas(heir, &handles[0]));
  weir_context_release(heir);
  for (int i = 0; i < COUNT(raw); i++) gpu_stream_destroy(0, raw[i]);
}

Test(op, a_cpu_kernel_gets_no_cublas_handle) {
  weir_context *ctx = new_context(weir_cpu());
  void *handle = NULL;
  FAILS(ask_for_cublas(ctx, &handle), WEIR_ERROR_INVALID, "cuBLAS");
  CHECK(handle == NULL);
  weir_context_release(ctx);
}

static atomic_int inside, collisions, runs;

static weir_status occupy(const weir_op_call *call) {
  (void)call;
  collisions += inside++ != 0;
  sleep_ms(1);
  inside--;
  runs++;
  return WEIR_OK;
}

static void *run_many(void *ctx) {
  weir_op op = op_of("occupy", occupy, 0, 0, 0);
  for (int i = 0; i < 10; i++) OK(weir_op_run(ctx, &op, NULL, NULL, NULL));
  return NULL;
}

TEST_ON_BOTH(op, kernels_of_one_context_run_one_at_a_time) {
  (void)place;
  pthread_t threads[4];
  for (int i = 0; i < COUNT(threads); i++)
    CHECK(pthread_create(&threads[i], NULL, run_many, ctx) == 0);
  for (int i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], NULL) == 0);
  OK(weir_context_synchronize(ctx));
  CHECK(runs == 40 && collisions == 0, "%d runs, %d collisions", runs, collisions);
}

static weir_status wait_for_itself(const weir_op_call *call) {
  weir_tensor *out = *(weir_tensor *const *)call->args;
  static char bytes[BYTES];
  FAILS(weir_context_synchronize(call->context), WEIR_ERROR_STATE, "kernel");
  FAILS(weir_device_synchronize(weir_context_place(call->context)), WEIR_ERROR_STATE, "kernel");
  FAILS(weir_tensor_to_array(out, bytes, WEIR_UINT8, weir_tensor_numel(out), NULL),
        WEIR_ERROR_STATE, "kernel");
  runs++;
  return WEIR_OK;
}

TEST_ON_BOTH(op, a_call_that_would_wait_for_its_own_kernel_is_an_error) {
  weir_op op = op_of("wait_for_itself", wait_for_itself, 0, 1, sizeof(weir_tensor *));
  for (int64_t bytes = 1; bytes <= BYTES; bytes *= BYTES) {
    weir_tensor *out = new_pattern(place, bytes, 1);
    OK(finish(weir_op_run(ctx, &op, NULL, &out, (const void *)&out), ctx));
    RELEASE(out);
  }
  CHECK(runs == 2);
}

/* Whichever context is late, a write, the op, a read and two more writes keep their order. */
TEST_ON_BOTH(op, is_ordered_with_copies_on_other_contexts) {
  weir_context *contexts[] = {new_context(place), ctx, new_context(place), new_context(place)};
  weir_tensor *first = new_pattern(place, BYTES, 1), *second = new_pattern(place, BYTES, 2);
  for (int late = 0; late < COUNT(contexts); late++) {
    describe_case("context %d is late", late);
    weir_tensor *in = new_pattern(place, BYTES, 3), *out = new_pattern(place, BYTES, 4);
    weir_tensor *result = new_pattern(place, BYTES, 5);
    hold *held = hold_context(contexts[late], HOLD_LONG_MS);
    OK(copy_in_place(in, first, contexts[0]));
    OK(relay(out, in, contexts[1]));
    OK(copy_in_place(result, out, contexts[2]));
    OK(copy_in_place(in, second, contexts[3]));
    OK(relay(out, second, contexts[0]));
    CHECK_HELD(held);
    hold_release(held);
    CHECK_PATTERN(out, 2, ctx);
    CHECK_PATTERN(result, 1, ctx);
    RELEASE(in, out, result);
  }
  RELEASE(first, second);
  for (int i = 0; i < COUNT(contexts); i++)
    if (contexts[i] != ctx) weir_context_release(contexts[i]);
}
