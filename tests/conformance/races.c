/* Threads repeat one short step on the same objects, so that ThreadSanitizer sees any book that is
 * kept without its lock. In a longer program, other locks would hide that. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir/weir.h>

#include "blas/blas.h"
#include "sim.h"
#include "tensor/dlpack_abi.h"

enum { THREADS = 4, ROUNDS = 4000 };

static weir_context *cpu, *gpu, *own[THREADS];
static weir_tensor *host, *device, *host_parts[THREADS], *device_parts[THREADS];
static weir_event *event;
static atomic_int deletions;
static pthread_barrier_t start;

static void require(bool holds, int line, const char *what) {
  if (holds) return;
  (void)fprintf(stderr, "races.c:%d: %s (last error: %s)\n", line, what, weir_last_error());
  abort();
}

#define REQUIRE(condition) require(condition, __LINE__, #condition)
#define OK(call) require((call) == WEIR_OK, __LINE__, #call)

static void map(int thread) {
  OK(weir_tensor_map(host_parts[thread], WEIR_MAP_READ, &(void *){NULL}));
  sched_yield();
  OK(weir_tensor_unmap(host_parts[thread]));
}

static void export(int thread) {
  struct DLManagedTensorVersioned *managed = NULL;
  OK(weir_tensor_to_dlpack(host_parts[thread], NULL, &managed));
  sched_yield();
  ((weir_dl_versioned *)managed)->deleter((weir_dl_versioned *)managed);
}

static weir_status jam(const weir_op_call *call) {
  (void)call;
  return weir_fail(WEIR_ERROR_KERNEL, "jammed");
}

static void fail_and_overwrite(int thread) {
  static const weir_op op = {sizeof op, "jam", jam, jam, 0, .output_count = 1};
  weir_tensor *part = device_parts[thread];
  REQUIRE(weir_op_run(own[thread], &op, NULL, &part, NULL) == WEIR_ERROR_KERNEL);
  sched_yield();
  REQUIRE(weir_device_synchronize(weir_cuda(0)) != WEIR_ERROR_CUDA);
  OK(weir_fill(part, &(int32_t){1}, WEIR_INT32, own[thread]));
}

static void count_deletion(void *unused) {
  (void)unused;
  deletions++;
}

static void release_busy_memory(int thread) {
  static int32_t value;
  weir_share_options terms = {sizeof terms, WEIR_SHARE_EXCLUSIVE, .deleter = count_deletion};
  weir_tensor *wrapped = NULL;
  OK(weir_tensor_wrap(&value, WEIR_INT32, 1, (int64_t[]){1}, NULL, weir_cpu(), &terms, &wrapped));
  OK(weir_relu(host_parts[thread], wrapped, cpu));
  weir_tensor_release(wrapped);
}

static void capture_or_map(int thread) {
  if (thread % 2) {
    map(thread);
    return;
  }
  weir_graph *graph = NULL;
  OK(weir_graph_begin(own[thread]));
  sched_yield();
  OK(weir_graph_end(own[thread], &graph));
  weir_graph_release(graph);
}

/* One thread makes the stream's events grow and go round, while the others ask about them. */
static void record_or_query(int thread) {
  for (int i = 0; i < 4; i++)
    OK(thread ? weir_event_query(event, &(bool){false})
              : weir_event_record(event, weir_context_stream(gpu)));
  sched_yield();
}

static void borrow_a_cublas_handle(int thread) {
  void *handle = NULL;
  OK(weir_blas_handle(weir_context_stream(own[thread]), &handle));
}

static void (*const steps[])(int thread) = {map,
                                            export,
                                            capture_or_map,
                                            release_busy_memory,
                                            record_or_query,
                                            fail_and_overwrite,
                                            borrow_a_cublas_handle};

static void *work(void *argument) {
  for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++) steps[step](*(int *)argument);
  }
  return NULL;
}

static void set_up(void) {
  OK(weir_context_create(weir_cpu(), &cpu));
  OK(weir_context_create(weir_cuda(0), &gpu));
  OK(weir_event_create(weir_cuda(0), 0, &event));
  OK(weir_tensor_empty(WEIR_INT32, 1, (int64_t[]){THREADS}, weir_cpu(), &host));
  OK(weir_tensor_empty(WEIR_INT32, 1, (int64_t[]){THREADS}, weir_cuda(0), &device));
  for (int i = 0; i < THREADS; i++) {
    OK(weir_context_create(weir_cuda(0), &own[i]));
    OK(weir_tensor_slice(host, 0, i, i + 1, 1, &host_parts[i]));
    OK(weir_tensor_slice(device, 0, i, i + 1, 1, &device_parts[i]));
  }
}

/* The GPU touches a staging slot as soon as it may, while any thread that is late still has it. */
static void stage_in_parallel(void) {
  weir_tensor *large = NULL;
  sim_set_eager_percent(100);
  OK(weir_tensor_empty(WEIR_UINT8, 1, (int64_t[]){16 << 20}, weir_cpu(), &large));
  for (int i = 0; i < 8; i++)
    OK(weir_tensor_copy_from(large, large, i % 2 ? weir_cpu() : weir_cuda(0), gpu));
  weir_tensor_release(large);
}

int main(void) {
  set_up();
  pthread_t threads[THREADS];
  int indices[THREADS];
  REQUIRE(pthread_barrier_init(&start, NULL, THREADS) == 0);
  for (int i = 0; i < THREADS; i++) {
    indices[i] = i;
    REQUIRE(pthread_create(&threads[i], NULL, work, &indices[i]) == 0);
  }
  for (int i = 0; i < THREADS; i++) REQUIRE(pthread_join(threads[i], NULL) == 0);
  stage_in_parallel();

  int32_t values[THREADS];
  OK(weir_tensor_to_array(device, values, WEIR_INT32, THREADS, NULL));
  for (int i = 0; i < THREADS; i++) REQUIRE(values[i] == 1);
  OK(weir_context_synchronize(cpu));
  REQUIRE(deletions == THREADS * ROUNDS);
  printf("%d threads repeated each step %d times\n", THREADS, ROUNDS);
  return 0;
}
