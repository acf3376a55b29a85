/* After fork, the child has new CPU contexts, the default one and idle CPU tensors. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "guest.h"

/* What the parent leaves to the child. */
static weir_context *context;
static weir_tensor *idle, *busy, *pinned;
static weir_event *event;
static weir_graph *graph;

static void in_child(void (*body)(void)) {
  pid_t child = fork();
  EXPECT(child >= 0);
  if (child == 0) {
    alarm(DEADLINE_S / 2);
    body();
    _exit(0);
  }
  int status = 0;
  EXPECT(waitpid(child, &status, 0) == child);
  EXPECT(status == 0);
}

static void use_the_cpu(void) {
  weir_context *fresh = new_context(weir_cpu());
  round_trip(weir_cpu(), fresh);
  round_trip(weir_cpu(), NULL);
  EXPECT(!idle || holds_pattern(idle, 1));
  weir_context_release(fresh);
  OK(weir_device_synchronize(weir_cpu()));
  OK(weir_memory_trim(weir_cpu()));
}

static void use_everything(void) {
  use_the_cpu();
  if (weir_place_check(weir_cuda(0)) != WEIR_ERROR_NO_DEVICE) round_trip(weir_cuda(0), NULL);
}

void fork_before_first_use(void) {
  in_child(use_everything);
  use_the_cpu();
}

static atomic_int ranges_begun;

/* The first range lingers, so that a worker takes the second. */
static void note_thread(void *threads, int64_t begin, int64_t end) {
  (void)end;
  ((pthread_t *)threads)[begin] = pthread_self();
  ranges_begun++;
  for (int waited = 0; waited < HOLD_LONG_MS && ranges_begun < 2; waited++) sleep_ms(1);
}

static void find_new_workers(void) {
  if (weir_num_threads() == 1) return;
  pthread_t threads[2];
  weir_parallel_for(2, 1, note_thread, threads);
  EXPECT(!pthread_equal(threads[0], threads[1]));
}

static void find_the_context_gone(void) {
  FAILS(weir_event_synchronize(event), WEIR_ERROR_STATE, "fork");
  find_new_workers();
  FAILS(weir_tensor_copy_from(idle, idle, weir_cpu(), context), WEIR_ERROR_STATE, "fork");
  FAILS(weir_context_synchronize(context), WEIR_ERROR_STATE, "fork");
  weir_context_release(context);
  use_everything();
  in_child(use_the_cpu);
}

void fork_after_cpu_use(void) {
  context = new_context(weir_cpu());
  OK(weir_context_set_current(weir_cpu(), context));
  round_trip(weir_cpu(), context);
  idle = new_pattern(weir_cpu(), LARGE, 1);
  OK(weir_event_create(weir_cpu(), 0, &event));
  OK(weir_context_synchronize(context));
  in_child(find_the_context_gone);
  round_trip(weir_cpu(), context);
}

static void find_the_work_lost(void) {
  weir_tensor *copy = NULL;
  char byte;
  FAILS(weir_tensor_map(busy, WEIR_MAP_READ, &(void *){NULL}), WEIR_ERROR_STATE, "fork");
  FAILS(weir_event_synchronize(event), WEIR_ERROR_STATE, "fork");
  OK(weir_tensor_slice(busy, 0, 0, 1, 1, &copy));
  FAILS(weir_tensor_item(copy, &byte, WEIR_UINT8, NULL), WEIR_ERROR_STATE, "fork");
  weir_context *lent = NULL;
  OK(weir_context_default(weir_cpu(), &lent));
  FAILS(weir_context_synchronize(lent), WEIR_ERROR_STATE, "fork");
  OK(weir_tensor_copy_from(busy, idle, weir_cpu(), NULL));
  EXPECT(holds_pattern(busy, 1));
  weir_tensor_release(copy);
  weir_tensor_release(busy);
  weir_event_release(event);
  use_the_cpu();
}

void fork_with_work_pending(void) {
  idle = new_pattern(weir_cpu(), LARGE, 1);
  busy = new_pattern(weir_cpu(), LARGE, 2);
  OK(weir_context_default(weir_cpu(), &context));
  OK(weir_event_create(weir_cpu(), 0, &event));
  hold *held = hold_context(context, HOLD_LONG_MS);
  OK(weir_tensor_copy_from(busy, idle, weir_cpu(), context));
  OK(weir_event_record(event, weir_context_stream(context)));
  in_child(find_the_work_lost);
  hold_release(held);
  EXPECT(holds_pattern(busy, 1));
}

static void find_the_work_done(void) { EXPECT(holds_pattern(busy, 1)); }

void fork_right_after_a_queued_copy(void) {
  idle = new_pattern(weir_cpu(), LARGE, 1);
  busy = new_pattern(weir_cpu(), LARGE, 2);
  context = new_context(weir_cpu());
  hold *held = hold_context(context, 10 * HOLD_BRIEF_MS);
  OK(weir_tensor_copy_from(busy, idle, weir_cpu(), context));
  in_child(find_the_work_done);
  hold_release(held);
}

static atomic_int mappers;

static void *map_for_writing(void *tensor) {
  mappers++;
  OK(weir_tensor_map(tensor, WEIR_MAP_WRITE, &(void *){NULL}));
  OK(weir_tensor_unmap(tensor));
  return NULL;
}

/* Runs `meanwhile` with one thread inside a map of `busy`, and another waiting for its turn. */
static void contend(void (*meanwhile)(void)) {
  context = new_context(weir_cpu());
  busy = new_pattern(weir_cpu(), MIB, 2);
  hold *held = hold_context(context, HOLD_LONG_MS);
  OK(weir_tensor_copy_from(busy, idle, weir_cpu(), context));
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) EXPECT(pthread_create(&threads[i], NULL, map_for_writing, busy) == 0);
  while (mappers < 2) sleep_ms(1);
  mappers = 0;
  sleep_ms(200);
  if (meanwhile) in_child(meanwhile);
  hold_release(held);
  for (int i = 0; i < 2; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
}

static void find_the_tensor_taken(void) {
  FAILS(weir_tensor_map(busy, WEIR_MAP_READ, &(void *){NULL}), WEIR_ERROR_STATE, "another thread");
  contend(NULL);
}

void fork_while_threads_wait_for_a_tensor(void) {
  need_plain_allocator();
  idle = new_pattern(weir_cpu(), MIB, 1);
  contend(find_the_tensor_taken);
}

static atomic_bool stop;
static weir_stream *stream;

static void *keep_recording(void *unused) {
  while (!stop) OK(weir_event_record(event, stream));
  return unused;
}

static void *keep_busy(void *bytes) {
  weir_tensor *src = new_pattern(weir_cpu(), *(const int64_t *)bytes, 3);
  while (!stop) {
    weir_context *ctx = new_context(weir_cpu());
    weir_tensor *dst = NULL;
    OK(weir_tensor_create(WEIR_FLOAT32, &dst));
    OK(weir_tensor_copy_from(dst, src, weir_cpu(), ctx));
    OK(weir_tensor_copy_from(dst, src, weir_cpu(), NULL));
    OK(weir_tensor_map(dst, WEIR_MAP_READ, &(void *){NULL}));
    weir_tensor_release(dst);
    weir_context_release(ctx);
  }
  weir_tensor_release(src);
  return NULL;
}

static void copy_a_little(void) {
  weir_stream_release(stream);
  weir_context *fresh = new_context(weir_cpu());
  weir_tensor *copy = NULL;
  OK(weir_tensor_create(WEIR_FLOAT32, &copy));
  OK(weir_tensor_copy_from(copy, idle, weir_cpu(), fresh));
  EXPECT(holds_pattern(copy, 1));
  OK(weir_device_synchronize(weir_cpu()));
  OK(weir_memory_trim(weir_cpu()));
}

void fork_while_threads_are_busy(void) {
  need_plain_allocator();
  static const int64_t sizes[] = {16, 4096, MIB};
  idle = new_pattern(weir_cpu(), MIB / 4, 1);
  OK(weir_stream_create(weir_cpu(), WEIR_PRIORITY_NORMAL, &stream));
  OK(weir_event_create(weir_cpu(), WEIR_EVENT_TIMING, &event));
  pthread_t threads[4];
  EXPECT(pthread_create(&threads[3], NULL, keep_recording, NULL) == 0);
  for (int i = 0; i < 3; i++)
    EXPECT(pthread_create(&threads[i], NULL, keep_busy, (void *)&sizes[i]) == 0);
  for (int i = 0; i < 60; i++) in_child(copy_a_little);
  stop = true;
  for (int i = 0; i < 4; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
}

static void find_cuda_gone(void) {
  weir_tensor *none = NULL;
  OK(weir_tensor_create(WEIR_UINT8, &none));
  EXPECT(weir_device_count() == 0);
  FAILS(weir_context_create(weir_cuda(0), &(weir_context *){NULL}), WEIR_ERROR_STATE, "fork");
  FAILS(weir_tensor_copy_from(none, idle, weir_pinned(), NULL), WEIR_ERROR_STATE, "fork");
  FAILS(weir_tensor_copy_from(none, busy, weir_cpu(), context), WEIR_ERROR_STATE, "fork");
  OK(weir_tensor_copy_from(none, pinned, weir_cpu(), NULL));
  EXPECT(holds_pattern(none, 2) && holds_pattern(pinned, 2));
  FAILS(weir_tensor_map(pinned, WEIR_MAP_WRITE, &(void *){NULL}), WEIR_ERROR_STATE, "fork");
  FAILS(weir_context_synchronize(context), WEIR_ERROR_STATE, "fork");
  FAILS(weir_event_synchronize(event), WEIR_ERROR_STATE, "fork");
  FAILS(weir_graph_replay(graph), WEIR_ERROR_STATE, "fork");
  FAILS(weir_memory_trim(weir_cuda(0)), WEIR_ERROR_STATE, "fork");
  weir_graph_release(graph);
  weir_event_release(event);
  weir_tensor_release(busy);
  weir_tensor_release(pinned);
  weir_context_release(context);
  use_the_cpu();
}

void fork_after_cuda_started(void) {
  need_gpu();
  context = new_context(weir_cuda(0));
  idle = new_pattern(weir_cpu(), LARGE, 1);
  pinned = new_pattern(weir_pinned(), MIB, 2);
  busy = new_pattern(weir_cuda(0), MIB, 3);
  OK(weir_event_create(weir_cuda(0), 0, &event));
  OK(weir_graph_begin(context));
  OK(weir_tensor_copy_from(busy, pinned, weir_cuda(0), context));
  OK(weir_graph_end(context, &graph));
  OK(weir_graph_replay(graph));
  OK(weir_event_record(event, weir_context_stream(context)));
  in_child(find_cuda_gone);
  EXPECT(holds_pattern(busy, 2));
  round_trip(weir_cuda(0), context);
}
