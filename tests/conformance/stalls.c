/* What becomes of memory, exports and failures while their work is held up, on the simulator. */
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"
#include "sim.h"
#include "tensor/dlpack_abi.h"

TestSuite(stalls, .timeout = TIMEOUT);

static weir_status do_nothing(const weir_op_call *call) {
  (void)call;
  return WEIR_OK;
}

static weir_status take_scratch(const weir_op_call *call) {
  void *scratch;
  return weir_op_scratch(call, MIB, &scratch);
}

static weir_status take_cublas(const weir_op_call *call) {
  void *handle;
  return weir_op_cublas(call, &handle);
}

static weir_status jam(const weir_op_call *call) {
  (void)call;
  return weir_fail(WEIR_ERROR_KERNEL, "jammed");
}

static weir_status run(weir_context *ctx, weir_kernel kernel, weir_tensor *output) {
  weir_op op = {sizeof op, "probe", kernel, kernel, .output_count = output != NULL};
  return weir_op_run(ctx, &op, NULL, &output, NULL);
}

static void use_and_release(weir_context *ctx, int64_t bytes) {
  weir_tensor *tensor = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(bytes));
  OK(run(ctx, do_nothing, tensor));
  RELEASE(tensor);
}

Test(stalls, busy_blocks_are_left_alone_below_the_bound) {
  weir_context *stalled = new_context(weir_cuda(0)), *other = new_context(weir_cuda(0));
  hold *held = hold_context(stalled, HOLD_LONG_MS);
  for (int i = 0; i < 12; i++) use_and_release(stalled, MIB);
  use_and_release(other, MIB);
  OK(weir_context_synchronize(other));
  for (int i = 0; i < 100; i++) use_and_release(stalled, MIB);
  CHECK_HELD(held);
  CHECK(stats_of(weir_cuda(0)).peak == 112 * MIB);
  hold_release(held);
  weir_context_release(stalled);
  weir_context_release(other);
}

Test(stalls, a_reused_block_keeps_its_data_for_its_last_reader) {
  enum { STEPS = 14 };
  sim_set_device_bytes(8 * MIB);
  weir_context *reader = new_context(weir_cuda(0)), *writer = new_context(weir_cuda(0));
  weir_tensor *sources[] = {new_pattern(weir_cuda(0), 64, 0), new_pattern(weir_cuda(0), 64, 1)},
              *kept[STEPS];
  hold *held = hold_context(reader, HOLD_BRIEF_MS);
  for (int i = 0; i < STEPS; i++) {
    weir_tensor *block = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(MIB));
    weir_tensor *part = new_slice(block, 0, 0, 64, 1);
    kept[i] = new_unallocated(WEIR_DTYPE_NONE);
    OK(copy_in_place(part, sources[i % 3 == 0], writer));
    OK(weir_tensor_copy_from(kept[i], part, weir_cuda(0), reader));
    RELEASE(block, part);
  }
  OK(weir_context_synchronize(writer));
  hold_release(held);
  for (int i = 0; i < STEPS; i++) CHECK_PATTERN(kept[i], i % 3 == 0, reader);
  release_tensors(kept, STEPS);
  release_tensors(sources, 2);
  weir_context_release(reader);
  weir_context_release(writer);
}

Test(stalls, a_failure_that_reaches_shared_device_memory_is_returned) {
  weir_tensor *bad = new_pattern(weir_cuda(0), 64, 1), *shared;
  void *memory = gpu_malloc(0, 64);
  OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(64), NULL, weir_cuda(0), NULL, &shared));
  FAILS(run(NULL, jam, bad), WEIR_ERROR_KERNEL, "jammed");
  FAILS(copy_in_place(shared, bad, NULL), WEIR_ERROR_KERNEL, "jammed");
  RELEASE(bad, shared);
}

Test(stalls, scratch_waits_at_a_limit) {
  weir_context *ctx = new_context(weir_cuda(0));
  OK(weir_memory_set_limit(weir_cuda(0), 8 * MIB));
  hold *held = hold_context(ctx, HOLD_BRIEF_MS);
  use_and_release(ctx, 8 * MIB);
  OK(run(ctx, take_scratch, NULL));
  hold_release(held);
  weir_context_release(ctx);
}

Test(stalls, cublas_and_the_cache_make_room_for_each_other) {
  sim_set_device_bytes(64 * MIB);
  weir_context *ctx = new_context(weir_cuda(0));
  use_and_release(ctx, 48 * MIB);
  OK(weir_context_synchronize(ctx));
  OK(run(ctx, take_cublas, NULL));
  OK(weir_context_synchronize(ctx));
  weir_context_release(ctx);
  use_and_release(NULL, 48 * MIB);
}

static weir_tensor *exported;

static void *download(void *ctx) {
  CHECK_PATTERN(exported, 1, ctx);
  return NULL;
}

Test(stalls, an_exports_deleter_waits_for_no_other_call) {
  weir_context *ctx = new_context(weir_cuda(0)), *home = new_context(weir_cuda(0));
  exported = new_pattern(weir_cuda(0), 64, 1);
  weir_share_options options = {sizeof options, WEIR_SHARE_STREAM,
                                .stream = weir_context_stream(home)};
  struct DLManagedTensorVersioned *managed;
  OK(weir_tensor_to_dlpack(exported, &options, &managed));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, download, ctx) == 0);
  sleep_ms(50);
  ((weir_dl_versioned *)managed)->deleter((weir_dl_versioned *)managed);
  CHECK_HELD(held);
  hold_release(held);
  CHECK(pthread_join(thread, NULL) == 0);
  RELEASE(exported);
  CHECK(stats_of(weir_cuda(0)).in_use == 0);
  weir_context_release(ctx);
  weir_context_release(home);
}

Test(stalls, queued_work_on_an_empty_view_keeps_its_buffer) {
  weir_context *ctx = new_context(weir_cpu());
  weir_tensor *tensor = new_pattern(weir_cpu(), 64, 1), *empty = new_slice(tensor, 0, 0, 0, 1);
  hold *held = hold_context(ctx, HOLD_BRIEF_MS);
  OK(run(ctx, do_nothing, empty));
  void *data;
  OK(weir_tensor_map(tensor, WEIR_MAP_WRITE, &data));
  RELEASE(tensor, empty);
  OK(weir_memory_trim(weir_cpu()));
  CHECK(hold_expired(held), "the buffer was freed under a queued op");
  hold_release(held);
  weir_context_release(ctx);
}

Test(stalls, a_failure_outlives_its_context) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_event *event;
  OK(weir_event_create(weir_cuda(0), 0, &event));
  FAILS(run(ctx, jam, NULL), WEIR_ERROR_KERNEL, "jammed");
  OK(weir_event_record(event, weir_context_stream(ctx)));
  OK(weir_event_synchronize(event));
  weir_event_release(event);
  weir_context_release(ctx);
  ctx = new_context(weir_cuda(0));
  OK(weir_context_synchronize(ctx));
  FAILS(weir_device_synchronize(weir_cuda(0)), WEIR_ERROR_KERNEL, "jammed");
  OK(weir_device_synchronize(weir_cuda(0)));
  weir_context_release(ctx);
}

Test(stalls, a_capture_replaces_no_storage) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *tensor = new_pattern(weir_cuda(0), 64, 1);
  weir_graph *graph;
  OK(weir_graph_begin(ctx));
  FAILS(weir_tensor_copy_from(tensor, tensor, weir_pinned(), ctx), WEIR_ERROR_STATE, "storage");
  OK(weir_graph_end(ctx, &graph));
  CHECK_PATTERN(tensor, 1, ctx);
  weir_graph_release(graph);
  RELEASE(tensor);
  weir_context_release(ctx);
}

static pthread_t caller;
static hold *stall;
static atomic_bool worker_queued;

static void note_who_queues(void) {
  if (!pthread_equal(pthread_self(), caller) && !hold_expired(stall)) worker_queued = true;
  sleep_ms(1); /* as a slow driver call would, this lets the workers take part on few cores too */
  sim_before_next(SIM_COPY, note_who_queues);
}

/* The driver's queue may be full there, and would then hold that worker until the stall ends. */
Test(stalls, no_pool_worker_queues_on_a_stalled_stream) {
  OK(weir_set_num_threads(8));
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *src = new_pattern(weir_cpu(), 40 * MIB, 1);
  weir_tensor *dst = new_pattern(weir_cuda(0), 40 * MIB, 2);
  caller = pthread_self();
  for (int again = 0; again < 3; again++) {
    stall = hold_context(ctx, 200);
    sim_before_next(SIM_COPY, note_who_queues);
    OK(copy_in_place(dst, src, ctx));
    CHECK_PATTERN(dst, 1, ctx);
    CHECK(!worker_queued);
    hold_release(stall);
  }
  RELEASE(src, dst);
  weir_context_release(ctx);
}

static void refuse_the_callers_slots(void) {
  if (pthread_equal(pthread_self(), caller)) sim_fail_call(SIM_PIN, 1);
  sim_before_next(SIM_PIN, refuse_the_callers_slots);
}

Test(stalls, no_pool_worker_starts_a_download_there_that_the_caller_had_no_slot_for) {
  OK(weir_set_num_threads(8));
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *src = new_pattern(weir_cuda(0), 8 * MIB, 1), *dst = new_unallocated(WEIR_UINT8);
  OK(weir_memory_trim(weir_pinned()));
  caller = pthread_self();
  stall = hold_context(ctx, HOLD_LONG_MS);
  sim_before_next(SIM_PIN, refuse_the_callers_slots);
  for (int again = 0; again < 50; again++)
    FAILS(weir_tensor_copy_from(dst, src, weir_cpu(), ctx), WEIR_ERROR_NO_MEMORY, "slot");
  CHECK_HELD(stall);
  hold_release(stall);
  RELEASE(src, dst);
  weir_context_release(ctx);
}
