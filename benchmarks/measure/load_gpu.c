/* The loads on the first GPU: a thread keeps a few steps of cuBLAS work queued on one stream, and
 * times each with events. The thread sleeps while it waits, so it takes no core from the copies. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "block.h"
#include "load.h"
#include "raw.h"

enum { SIDE = 8192, DECODE_ROWS = 16, DECODE_MATMULS = 32 };

/* A step takes 1 to 2 ms, so the queued ones outlast a time slice that the thread may wait for. */
enum { DEPTH = 8, EVENTS = DEPTH + 1, SETTLE_STEPS = 4 };

static struct {
  block inputs[2], product;
  void *stream, *graph; /* a step is a replay of the graph if there is one, and else one matmul */
  void *events[EVENTS]; /* that of step n is at n % EVENTS */
  pthread_t thread;
  clockid_t thread_clock;
  atomic_bool running;
  weir_status status; /* of the thread, once it has ended */
  char cause[512];
  pthread_mutex_t lock; /* guards `done` */
  load_progress done;
} load = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The inputs swap roles, so that the weights of one decoding matmul are not in the cache from the
 * last. */
static weir_status multiply(int rows, int turn) {
  return raw_matmul(load.product.data, load.inputs[turn % 2].data, load.inputs[1 - turn % 2].data,
                    WEIR_BFLOAT16, rows, SIDE, load.stream);
}

static weir_status queue_decoding(void) {
  for (int i = 0; i < DECODE_MATMULS; i++) TRY(multiply(DECODE_ROWS, i));
  return WEIR_OK;
}

static weir_status queue_step(void) {
  return load.graph ? raw_graph_launch(load.graph, load.stream) : multiply(SIDE, 0);
}

static weir_status await_step(int64_t step) {
  double ms;
  TRY(raw_event_await(load.events[(step - 1) % EVENTS], load.events[step % EVENTS], &ms));
  pthread_mutex_lock(&load.lock);
  load.done.steps++;
  load.done.ms += ms;
  pthread_mutex_unlock(&load.lock);
  return WEIR_OK;
}

static weir_status run_steps(void) {
  TRY(raw_event_record(load.events[0], load.stream));
  for (int64_t queued = 0, done = 0; atomic_load(&load.running);) {
    while (queued - done < DEPTH) {
      TRY(queue_step());
      TRY(raw_event_record(load.events[++queued % EVENTS], load.stream));
    }
    TRY(await_step(++done));
  }
  return raw_synchronize(load.stream);
}

static void *keep_busy(void *unused) {
  load.status = run_steps();
  snprintf(load.cause, sizeof load.cause, "%s", weir_last_error());
  atomic_store(&load.running, false);
  return unused;
}

static load_progress progress(void) {
  pthread_mutex_lock(&load.lock);
  load_progress now = load.done;
  pthread_mutex_unlock(&load.lock);
  return now;
}

static double cpu_ms(void) { return clock_ms(load.thread_clock); }

static weir_status suspend(void) {
  atomic_store(&load.running, false);
  pthread_join(load.thread, NULL);
  if (load.status == WEIR_OK) return WEIR_OK;
  return weir_fail(load.status, "the load failed: %s", load.cause);
}

static weir_status resume(void) {
  const double settled = progress().steps + SETTLE_STEPS;
  atomic_store(&load.running, true);
  int error = pthread_create(&load.thread, NULL, keep_busy, NULL);
  if (error) return weir_fail(WEIR_ERROR_NO_MEMORY, "can't start a thread: %s", strerror(error));
  pthread_getcpuclockid(load.thread, &load.thread_clock);
  while (atomic_load(&load.running) && progress().steps < settled) sleep_ms(1);
  return atomic_load(&load.running) ? WEIR_OK : suspend();
}

/* The inputs are random, since zeros draw less power and so run faster than a model would. */
static weir_status create_matrices(void) {
  const int64_t count = (int64_t)SIDE * SIDE, bytes = count * width_of(WEIR_BFLOAT16);
  for (int i = 0; i < COUNT_OF(load.inputs); i++) {
    TRY(block_take(weir_cuda(0), bytes, &load.inputs[i]));
    TRY(block_fill(&load.inputs[i], (values){(uint64_t)i, WEIR_BFLOAT16, true}, count));
  }
  return block_take(weir_cuda(0), bytes, &load.product);
}

weir_status load_create_on_gpu(load_kind kind, load_methods *out) {
  TRY(weir_place_check(weir_cuda(0)));
  TRY(create_matrices());
  TRY(raw_stream_create(0, &load.stream));
  for (int i = 0; i < EVENTS; i++) TRY(raw_event_create(&load.events[i]));
  /* The first call loads cuBLAS and its kernel, which a capture must not see. */
  TRY(multiply(kind == LOAD_DECODE ? DECODE_ROWS : SIDE, 0));
  TRY(raw_synchronize(load.stream));
  if (kind == LOAD_DECODE) TRY(raw_graph_capture(queue_decoding, load.stream, &load.graph));
  *out = (load_methods){resume, suspend, progress, cpu_ms};
  return WEIR_OK;
}
