/* Calls made in the middle of other calls, and memory that work in flight has yet to use. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "../embedding/outside.h"
#include "sim.h"

static weir_context *ctx;

static void release_context(void) { weir_context_release(ctx); }

TestSuite(in_flight, .fini = release_context, .timeout = TIMEOUT);

static weir_status call_action(const weir_op_call *call) {
  (*(void (*const *)(void))call->args)();
  return WEIR_OK;
}

/* Runs `action` as a kernel that writes `output`, if there is one. */
static void run_as_kernel(void (*action)(void), weir_tensor *output) {
  weir_op op = {
      sizeof op, "action", call_action, call_action, 0, output != NULL, .args_size = sizeof action};
  OK(weir_op_run(ctx, &op, NULL, &output, (const void *)&action));
}

static hold *later_hold;

static void finish_and_go_round_the_events(void) {
  weir_event *event = NULL;
  OK(weir_event_create(weir_cuda(0), 0, &event));
  OK(weir_context_synchronize(ctx));
  later_hold = hold_context(ctx, HOLD_LONG_MS);
  for (int i = 0; i < 200; i++) OK(weir_event_record(event, weir_context_stream(ctx)));
  weir_event_release(event);
}

Test(in_flight, an_event_is_not_recorded_again_under_a_thread_about_to_wait_for_it) {
  ctx = new_context(weir_cuda(0));
  weir_tensor *src = new_pattern(weir_cuda(0), BYTES, 1),
              *dst = new_pattern(weir_pinned(), BYTES, 2);
  OK(copy_in_place(dst, src, ctx));
  sim_before_next(SIM_EVENT_SYNCHRONIZE, finish_and_go_round_the_events);
  CHECK(maps_to_pattern(dst, 1));
  CHECK_HELD(later_hold);
  hold_release(later_hold);
  RELEASE(src, dst);
}

static weir_graph *graph;
static pthread_t replayer;

static void *replay(void *unused) {
  OK(weir_graph_replay(graph));
  return unused;
}

static void start_a_replay(void) {
  CHECK(pthread_create(&replayer, NULL, replay, NULL) == 0);
  sleep_ms(HOLD_BRIEF_MS);
  CHECK(sim_count().calls[SIM_GRAPH_LAUNCH] == 0);
}

Test(in_flight, a_replay_takes_its_turn_with_other_launches) {
  ctx = new_context(weir_cuda(0));
  OK(weir_graph_begin(ctx));
  OK(weir_graph_end(ctx, &graph));
  run_as_kernel(start_a_replay, NULL);
  CHECK(pthread_join(replayer, NULL) == 0);
  CHECK(sim_count().calls[SIM_GRAPH_LAUNCH] == 1);
  weir_graph_release(graph);
}

static consumer lent;

static void end_the_export(void) { end_export(lent); }

Test(in_flight, a_home_stream_outlives_its_handle_and_an_export_that_ends_during_a_call) {
  ctx = new_context(weir_cuda(0));
  outside_stream home = new_outside_stream();
  weir_share_options terms = terms_for(WEIR_SHARE_STREAM, home);
  weir_tensor *all = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(2 * BYTES)), *imported = NULL;
  weir_tensor *low = new_slice(all, 0, 0, BYTES, 1), *high = new_slice(all, 0, BYTES, 2 * BYTES, 1);
  OK(export_to(low, VERSIONED, &terms, &lent));
  weir_stream_release(home.borrowed);
  run_as_kernel(end_the_export, high);

  producer *from = new_producer(weir_cuda(0), 1);
  OK(weir_stream_borrow(weir_cuda(0), home.raw, &terms.stream));
  OK(import_from(from, VERSIONED, &terms, &imported));
  weir_stream_release(terms.stream);
  OK(copy_in_place(low, imported, ctx));
  CHECK_PATTERN(low, 1, ctx);
  RELEASE(all, low, high, imported);
  OK(weir_device_synchronize(weir_cuda(0)));
  free_producer(from);
  gpu_stream_destroy(0, home.raw);
}

static producer *owner;
static weir_tensor *borrowed;

static void release_the_borrowed(void) {
  RELEASE(borrowed);
  CHECK(owner->deletions == 0);
}

Test(in_flight, a_deleter_never_runs_inside_a_kernel) {
  ctx = new_context(weir_cpu());
  owner = new_producer(weir_cpu(), 1);
  OK(import_from(owner, VERSIONED, NULL, &borrowed));
  run_as_kernel(release_the_borrowed, NULL);
  OK(weir_context_synchronize(ctx));
  free_producer(owner);
}

static atomic_int ranges_begun;

/* The first range lingers, so that a worker takes the second. */
static void try_to_synchronize(void *unused, int64_t begin, int64_t end) {
  (void)unused, (void)begin, (void)end;
  ranges_begun++;
  for (int waited = 0; waited < 1000 && ranges_begun < 2; waited++) sleep_ms(1);
  FAILS(weir_context_synchronize(ctx), WEIR_ERROR_STATE, "kernel");
}

static void loop_in_parallel(void) { weir_parallel_for(2, 1, try_to_synchronize, NULL); }

Test(in_flight, a_kernels_parallel_loop_cannot_wait_for_that_kernel) {
  ctx = new_context(weir_cpu());
  run_as_kernel(loop_in_parallel, NULL);
  OK(weir_context_synchronize(ctx));
  CHECK(ranges_begun == 2);
}

static weir_status scribble(const weir_op_call *call) {
  void *scratch = NULL;
  OK(weir_op_scratch(call, BYTES, &scratch));
  memset(scratch, 0, BYTES);
  return WEIR_OK;
}

Test(in_flight, cpu_scratch_is_not_memory_that_later_work_will_read) {
  ctx = new_context(weir_cpu());
  weir_tensor *src = new_pattern(weir_cpu(), BYTES, 1), *dst = new_pattern(weir_cpu(), BYTES, 2);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(weir_op_run(ctx, &(weir_op){sizeof(weir_op), "scribble", .cpu = scribble}, NULL, NULL, NULL));
  OK(copy_in_place(dst, src, ctx));
  RELEASE(src);
  hold_release(held);
  CHECK_PATTERN(dst, 1, ctx);
  RELEASE(dst);
}

static void do_nothing(void) {}

/* No page of these blocks is touched. */
Test(in_flight, blocks_busy_on_a_cpu_stream_are_not_reused) {
  ctx = new_context(weir_cpu());
  int64_t bytes = 128 * MIB;
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  for (int i = 0; i < 7; i++) {
    weir_tensor *block = new_tensor(WEIR_UINT8, weir_cpu(), SHAPE(bytes));
    void *data = NULL;
    OK(weir_tensor_map(block, WEIR_MAP_WRITE, &data));
    OK(weir_tensor_unmap(block));
    CHECK_HELD(held);
    run_as_kernel(do_nothing, block);
    RELEASE(block);
  }
  hold_release(held);
}

Test(in_flight, a_full_cpu_queue_stops_the_caller) {
  ctx = new_context(weir_cpu());
  hold *held = hold_context(ctx, 200);
  for (int i = 0; i < 1100; i++) run_as_kernel(do_nothing, NULL);
  CHECK(hold_expired(held));
  hold_release(held);
}

Test(in_flight, a_blocking_cpu_copy_comes_after_the_streams_earlier_work) {
  ctx = new_context(weir_cpu());
  weir_tensor *unrelated = new_pattern(weir_cpu(), BYTES, 1);
  hold *held = hold_context(ctx, HOLD_BRIEF_MS);
  CHECK_PATTERN(unrelated, 1, ctx);
  CHECK(hold_expired(held));
  hold_release(held);
  RELEASE(unrelated);
}

Test(in_flight, a_released_cpu_stream_still_reaches_its_events) {
  weir_context *brief = new_context(weir_cpu());
  weir_event *events[2];
  hold *held = hold_context(brief, HOLD_LONG_MS);
  for (int i = 0; i < COUNT(events); i++) {
    OK(weir_event_create(weir_cpu(), WEIR_EVENT_TIMING, &events[i]));
    OK(weir_event_record(events[i], weir_context_stream(brief)));
  }
  weir_event_release(events[0]);
  weir_context_release(brief);
  hold_release(held);
  OK(weir_event_synchronize(events[1]));
  weir_event_release(events[1]);
}
