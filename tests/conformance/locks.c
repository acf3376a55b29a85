/* Steps too short for ThreadSanitizer to catch two threads in them. Each must wait for its lock. */
#include "../embedding/outside.h"
#include "share.h"
#include "sim.h"

TestSuite(locks, .timeout = TIMEOUT);

static void (*step)(void);
static pthread_t stepper;
static atomic_bool stepped;

static void *take_step(void *unused) {
  step();
  stepped = true;
  return unused;
}

static void check_that_the_step_waits(void) {
  stepped = false;
  CHECK(pthread_create(&stepper, NULL, take_step, NULL) == 0);
  sleep_ms(HOLD_BRIEF_MS);
  CHECK(!stepped);
}

static weir_stream *stream;
static weir_mark mark;

static void make_a_mark(void) { OK(weir_stream_mark(stream, &mark)); }
static void query_the_mark(void) { OK(weir_mark_query(mark, &(bool){false})); }

Test(locks, guard_the_ring_of_events) {
  OK(weir_stream_create(weir_cuda(0), WEIR_PRIORITY_NORMAL, &stream));
  weir_timeline *timeline = stream->timeline;
  void (*const steps[])(void) = {make_a_mark, make_a_mark, query_the_mark}; /* the first grows it */
  for (int i = 0; i < COUNT(steps); i++) {
    size_t capacity = timeline->capacity;
    step = steps[i];
    pthread_mutex_lock(&timeline->lock);
    check_that_the_step_waits();
    CHECK(timeline->capacity == capacity);
    pthread_mutex_unlock(&timeline->lock);
    CHECK(pthread_join(stepper, NULL) == 0);
  }
  weir_stream_release(stream);
}

static weir_buffer damaged = {.damage.count = 1};
static loan lent;

static void look_for_damage(void) {
  OK(weir_damage_check(&(weir_access){.buffer = &damaged}, 1, true));
}

static void pass_damage_on(void) {
  OK(weir_damage_apply(&(weir_access){.buffer = &damaged}, 1, WEIR_OK));
}

static void look_for_losses(void) {
  weir_damage_from_losses(&(weir_access){.buffer = &damaged}, 1, WEIR_ERROR_DEVICE_LOST);
}

static void look_for_mappings(void) { CHECK(!weir_buffer_is_mapped(&damaged)); }
static void postpone_an_exports_end(void) { end_loan(lent); }

Test(locks, guard_damage_mappings_and_postponed_exports) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *tensor = new_pattern(weir_cuda(0), BYTES, 1);
  OK(export_to(tensor, VERSIONED, NULL, &lent));
  OK(weir_graph_begin(ctx));
  void (*const steps[])(void) = {look_for_damage, pass_damage_on, look_for_losses,
                                 look_for_mappings, postpone_an_exports_end};
  for (int i = 0; i < COUNT(steps); i++) {
    step = steps[i];
    weir_lock();
    check_that_the_step_waits();
    weir_unlock();
    CHECK(pthread_join(stepper, NULL) == 0);
  }
  weir_graph *graph = NULL;
  OK(weir_graph_end(ctx, &graph));
  weir_graph_release(graph);
  RELEASE(tensor);
  weir_context_release(ctx);
}

static void start_the_gpu(void) { OK(weir_device_synchronize(weir_cuda(0))); }

Test(locks, let_one_thread_start_a_gpu) {
  step = start_the_gpu;
  sim_before_next(SIM_START, check_that_the_step_waits);
  start_the_gpu();
  CHECK(pthread_join(stepper, NULL) == 0);
  CHECK(sim_count().calls[SIM_START] == 1);
}
