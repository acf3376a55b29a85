/* Streams and events. */
#include <string.h>

#include "check.h"

TestSuite(streams, .timeout = TIMEOUT);

static bool stream_done(weir_stream *stream) {
  bool done = false;
  OK(weir_stream_query(stream, &done));
  return done;
}

static bool event_done(weir_event *event) {
  bool done = false;
  OK(weir_event_query(event, &done));
  return done;
}

static weir_event *new_event(weir_place place, unsigned flags) {
  weir_event *event = NULL;
  OK(weir_event_create(place, flags, &event));
  return event;
}

static bool can_hold(weir_place place) { return place.kind == WEIR_PLACE_CPU || gpu_can_hold(); }

/* Asks often enough for work that is merely late to finish. */
static void check_stays_busy(weir_stream *stream, const hold *held) {
  for (int i = 0; i < 20; i++, sleep_ms(1))
    CHECK(!stream_done(stream) || !can_hold(weir_stream_place(stream)));
  CHECK_HELD(held);
}

TestOnCpuAndGpu(streams, query_and_synchronize) {
  for (weir_priority priority = WEIR_PRIORITY_NORMAL; priority <= WEIR_PRIORITY_HIGH; priority++) {
    weir_stream *stream = NULL;
    weir_context *ctx = NULL;
    OK(weir_stream_create(place, priority, &stream));
    OK(weir_context_create_on(stream, &ctx));
    CHECK(weir_place_equal(weir_stream_place(stream), place));
    CHECK((weir_stream_handle(stream) != NULL) == (place.kind == WEIR_PLACE_CUDA));
    CHECK(weir_context_stream(ctx) == stream && stream_done(stream));

    hold *held = hold_context(ctx, HOLD_LONG_MS);
    check_stays_busy(stream, held);
    hold_release(held);
    while (!stream_done(stream)) sleep_ms(1);

    held = hold_context(ctx, HOLD_BRIEF_MS);
    OK(weir_stream_synchronize(stream));
    CHECK(stream_done(stream) && (hold_expired(held) || !can_hold(place)));
    hold_release(held);

    held = hold_context(ctx, HOLD_BRIEF_MS);
    OK(weir_device_synchronize(place));
    CHECK(stream_done(stream) && (hold_expired(held) || !can_hold(place)));
    hold_release(held);
    weir_stream_release(stream);
    weir_context_release(ctx);
  }
}

TestOnCpuAndGpu(streams, an_event_marks_its_last_record) {
  weir_context *ctx = new_context(place), *idle = new_context(place);
  weir_stream *stream = weir_context_stream(ctx);
  weir_event *before = new_event(place, 0), *after = new_event(place, WEIR_EVENT_BLOCKING);
  CHECK(event_done(after));
  OK(weir_event_synchronize(after));

  OK(weir_event_record(before, stream));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(weir_event_record(after, stream));
  OK(weir_event_synchronize(before));
  CHECK(event_done(before));
  for (int i = 0; i < 20; i++) CHECK(!event_done(after) || !can_hold(place));

  OK(weir_event_record(after, weir_context_stream(idle)));
  OK(weir_event_synchronize(after));
  CHECK_HELD(held);

  OK(weir_event_record(after, stream));
  weir_context_release(ctx);
  hold_release(held);
  while (!event_done(after)) sleep_ms(1);
  weir_event_release(before);
  weir_event_release(after);
  weir_context_release(idle);
}

static void check_waits(weir_place waiter_place, weir_place other_place) {
  for (int by_event = 0; by_event < 2; by_event++) {
    weir_context *waiting = new_context(waiter_place), *other = new_context(other_place);
    weir_stream *waiter = weir_context_stream(waiting);
    weir_event *event = new_event(other_place, 0), *passed = new_event(waiter_place, 0);
    hold *first = hold_context(other, HOLD_LONG_MS);
    OK(weir_event_record(event, weir_context_stream(other)));
    OK(by_event ? weir_stream_wait_event(waiter, event)
                : weir_stream_wait_stream(waiter, weir_context_stream(other)));
    OK(weir_event_record(passed, waiter));
    /* Neither later work nor a later record changes what is waited for. */
    hold *second = hold_context(other, HOLD_LONG_MS);
    OK(weir_event_record(event, weir_context_stream(other)));
    weir_event_release(event);
    if (can_hold(other_place)) check_stays_busy(waiter, first);
    hold_release(first);
    OK(weir_event_synchronize(passed));
    CHECK_HELD(second);
    hold_release(second);
    OK(weir_context_synchronize(other));
    weir_event_release(passed);
    weir_context_release(waiting);
    weir_context_release(other);
  }
}

TestOnCpuAndGpu(streams, waits_do_not_stop_the_host) {
  check_waits(place, place);
  if (place.kind == WEIR_PLACE_CUDA) check_waits(weir_cpu(), place);
}

TestOnGpu(streams, a_gpu_stream_waits_for_cpu_work) {
  weir_context *cpu = new_context(weir_cpu()), *gpu = new_context(weir_cuda(0));
  hold *held = hold_context(cpu, HOLD_BRIEF_MS);
  OK(weir_stream_wait_stream(weir_context_stream(gpu), weir_context_stream(cpu)));
  OK(weir_context_synchronize(gpu));
  CHECK(hold_expired(held));
  hold_release(held);
  weir_context_release(cpu);
  weir_context_release(gpu);
}

TestOnCpuAndGpu(streams, timing) {
  weir_context *ctx = new_context(place);
  weir_stream *stream = weir_context_stream(ctx);
  weir_event *start = new_event(place, WEIR_EVENT_TIMING), *untimed = new_event(place, 0);
  weir_event *end = new_event(place, WEIR_EVENT_TIMING);
  double milliseconds = -1;
  CHECK(weir_event_elapsed(start, end, &milliseconds) != WEIR_OK);

  OK(weir_event_record(start, stream));
  OK(weir_event_record(untimed, stream));
  OK(weir_event_synchronize(start));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(weir_event_record(end, stream));
  if (can_hold(place)) CHECK(weir_event_elapsed(start, end, &milliseconds) != WEIR_OK);
  CHECK(milliseconds == -1);
  sleep_ms(20);
  hold_release(held);
  OK(weir_event_synchronize(end));
  OK(weir_event_elapsed(start, end, &milliseconds));
  CHECK(milliseconds >= (can_hold(place) ? 19 : 0) && milliseconds < 1000 * TIMEOUT, "%g ms",
        milliseconds);
  FAILS(weir_event_elapsed(untimed, end, &milliseconds), WEIR_ERROR_INVALID, "timing");
  weir_event_release(start);
  weir_event_release(end);
  weir_event_release(untimed);
  weir_context_release(ctx);
}

TestOnGpu(streams, cuda_events_refuse_misuse) {
  weir_event *shared = new_event(weir_cuda(0), WEIR_EVENT_INTERPROCESS), *event = NULL;
  weir_event *private = new_event(weir_cuda(0), 0);
  weir_event_handle handle = {{0}}, zeros = {{0}};
  FAILS(weir_event_export(private, &handle), WEIR_ERROR_INVALID, "interprocess");
  OK(weir_event_export(shared, &handle));
  CHECK(memcmp(&handle, &zeros, sizeof handle) != 0);
  FAILS(weir_event_create(weir_cuda(0), WEIR_EVENT_INTERPROCESS | WEIR_EVENT_TIMING, &event),
        WEIR_ERROR_INVALID, "interprocess");
  weir_context *cpu = new_context(weir_cpu());
  FAILS(weir_event_record(private, weir_context_stream(cpu)), WEIR_ERROR_INVALID, "cuda:0", "cpu");
  weir_context_release(cpu);
  weir_event_release(shared);
  weir_event_release(private);
}

Test(streams, bad_input) {
  weir_stream *stream = NULL;
  weir_event *event = NULL;
  bool done = false;
  FAILS(weir_stream_create(weir_cpu(), WEIR_PRIORITY_NORMAL, NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_stream_create(weir_cpu(), (weir_priority)7, &stream), WEIR_ERROR_INVALID, "7");
  FAILS(weir_stream_borrow(weir_cpu(), NULL, &stream), WEIR_ERROR_INVALID, "cpu");
  FAILS(weir_stream_query(NULL, &done), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_stream_synchronize(NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_stream_wait_stream(NULL, NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_stream_wait_event(NULL, NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_event_create(weir_cpu(), 64, &event), WEIR_ERROR_INVALID, "flags");
  FAILS(weir_event_create(weir_cpu(), WEIR_EVENT_INTERPROCESS, &event), WEIR_ERROR_INVALID,
        "interprocess");
  FAILS(weir_event_record(NULL, NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_event_query(NULL, &done), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_event_synchronize(NULL), WEIR_ERROR_INVALID, "NULL");
  CHECK(!stream && !event);
  weir_stream_release(NULL);
  weir_event_release(NULL);
}
