/* The calls into OpenBLAS.
 *
 * OpenBLAS has threads and buffers of its own, which it tears down at fork and at exit whatever is
 * in flight. So products pass through a gate, which those two close first. */
#include "base/process.h"
#include "blas.h"
#include "stream/timeline.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <weir/threads.h>

/* From the CBLAS standard. */
enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };

/* The builds of OpenBLAS, as openblas_get_parallel names them. */
enum { SERIAL_BUILD, PTHREAD_BUILD, OPENMP_BUILD };

/* OpenBLAS runs a product of up to this many multiplications on the calling thread alone. */
#define SMALL_PRODUCT (1 << 18)

/* Up to this many, OpenBLAS's threads spend much of a product waiting for each other. */
#define MEDIUM_PRODUCT (1 << 25)

static struct {
  void (*sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int, float,
                float *, int);
  void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
                double, double *, int);
  int (*get_threads)(void);
  void (*set_threads)(int);
  int (*get_build)(void);
} openblas;

static weir_failure load_failure;
static bool belongs_to_application;
#define OPEN_GATE PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP
static pthread_rwlock_t gate = OPEN_GATE;
static atomic_bool exiting;

static void close_gate(void) { pthread_rwlock_wrlock(&gate); }
static void open_gate(void) { pthread_rwlock_unlock(&gate); }
static void close_for_fork(void) {
  weir_timelines_before_fork(); /* Queued products need the gate open to finish. */
  close_gate();
}

static void renew_gate(void) { gate = (pthread_rwlock_t)OPEN_GATE; }

static void finish(void) {
  exiting = true;
  close_gate();
  open_gate();
}

static weir_status open_library(void) {
  const weir_symbol symbols[] = {
      {"cblas_sgemm", &openblas.sgemm},
      {"cblas_dgemm", &openblas.dgemm},
      {"openblas_get_num_threads", &openblas.get_threads},
      {"openblas_set_num_threads", &openblas.set_threads},
      {"openblas_get_parallel", &openblas.get_build},
      {NULL, NULL},
  };
  const char *file = secure_getenv("WEIR_OPENBLAS");
  if (!file || !*file) file = "libopenblas.so.0";
  belongs_to_application = dlopen(file, RTLD_LAZY | RTLD_NOLOAD) != NULL;
  WEIR_TRY(weir_blas_open("OpenBLAS", "WEIR_OPENBLAS", file, symbols));
  /* Handlers that are added later run earlier, so these come before OpenBLAS's own. */
  if (pthread_atfork(close_for_fork, open_gate, renew_gate) != 0 || atexit(finish) != 0)
    return WEIR_OUT_OF_MEMORY("the fork and exit handlers of OpenBLAS");
  return WEIR_OK;
}

static void load(void) {
  weir_status status = open_library();
  if (status != WEIR_OK) weir_failure_keep(&load_failure, status);
}

weir_status weir_openblas_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  return load_failure.status == WEIR_OK ? WEIR_OK : weir_failure_raise(&load_failure);
}

void weir_openblas_products(const weir_gemm *gemm, int64_t begin, int64_t end) {
  const weir_matrices *a = &gemm->a, *b = &gemm->b, *c = &gemm->c;
  int order_a = a->transposed ? TRANSPOSED : AS_STORED;
  int order_b = b->transposed ? TRANSPOSED : AS_STORED;
  for (int64_t i = begin; i < end; i++) {
    if (gemm->type == WEIR_GEMM_FLOAT64)
      openblas.dgemm(ROW_MAJOR, order_a, order_b, gemm->m, gemm->n, gemm->k, 1,
                     (double *)a->data + i * a->step, a->pitch, (double *)b->data + i * b->step,
                     b->pitch, 0, (double *)c->data + i * c->step, c->pitch);
    else
      openblas.sgemm(ROW_MAJOR, order_a, order_b, gemm->m, gemm->n, gemm->k, 1,
                     (float *)a->data + i * a->step, a->pitch, (float *)b->data + i * b->step,
                     b->pitch, 0, (float *)c->data + i * c->step, c->pitch);
  }
}

/* Tells whether weir's threads share the products, each of which then runs on one thread. For
 * medium products, that takes lowering OpenBLAS's thread count. */
static bool is_shared(double work, int64_t count) {
  if (work <= SMALL_PRODUCT) return openblas.get_build() != SERIAL_BUILD;
  return work <= MEDIUM_PRODUCT && count > 1 && 2 * count >= weir_num_threads() &&
         openblas.get_build() == PTHREAD_BUILD && !belongs_to_application;
}

/* The most threads that a product may use. The application's setting stands if it loaded OpenBLAS
 * first, except after a fork, when OpenMP would wait for ever for the parent's threads. */
static int thread_cap(void) {
  if (weir_generation > 0 && openblas.get_build() == OPENMP_BUILD) return 1;
  return belongs_to_application ? INT_MAX : weir_num_threads();
}

/* The thread count is one setting for the process, so a product that lowers it runs alone and then
 * puts it back. Every product of the serial build runs alone, since that is not thread-safe. */
weir_status weir_openblas_run(const weir_gemm *gemm, int64_t count, weir_range_fn body,
                              void *state) {
  double work = (double)gemm->m * gemm->n * gemm->k;
  bool shared = is_shared(work, count);
  int64_t grain = (int64_t)(4 * SMALL_PRODUCT / (work + 4096));
  int cap = shared ? 1 : thread_cap();
  pthread_rwlock_rdlock(&gate);
  int threads = exiting ? 0 : openblas.get_threads();
  bool lowers = cap < threads && work > SMALL_PRODUCT;
  if (lowers || openblas.get_build() == SERIAL_BUILD) {
    open_gate();
    close_gate();
  }
  bool usable = !exiting;
  if (usable && lowers) openblas.set_threads(cap);
  if (usable && shared) weir_parallel_for(count, grain, body, state);
  if (usable && !shared) body(state, 0, count);
  if (usable && lowers) openblas.set_threads(threads);
  open_gate();
  return usable ? WEIR_OK
                : WEIR_FAIL(WEIR_ERROR_STATE, "OpenBLAS is closed: the process is exiting");
}
