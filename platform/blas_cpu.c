/* The calls into OpenBLAS.
 *
 * OpenBLAS has threads and buffers of its own, which it tears down at fork and at exit whatever is
 * in flight. So products pass one at a time through a gate, which those two close first. */
#include "base.h"
#include "blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <weir/threads.h>

/* From the CBLAS standard. */
enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };

/* OpenBLAS runs a product of up to this many multiplications on the calling thread alone. */
#define SMALL_PRODUCT (1 << 18)

static struct {
  void (*sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int, float,
                float *, int);
  void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
                double, double *, int);
  int (*get_threads)(void);
  void (*set_threads)(int);
} openblas;

static weir_failure load_failure;
static bool belongs_to_application;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool exiting;

static void close_gate(void) { pthread_mutex_lock(&gate); }
static void open_gate(void) { pthread_mutex_unlock(&gate); }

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
      {NULL, NULL},
  };
  const char *file = secure_getenv("WEIR_OPENBLAS");
  if (!file || !*file) file = "libopenblas.so.0";
  belongs_to_application = dlopen(file, RTLD_LAZY | RTLD_NOLOAD) != NULL;
  WEIR_TRY(weir_blas_open("OpenBLAS", "WEIR_OPENBLAS", file, symbols));
  /* Handlers that are added later run earlier, so these come before OpenBLAS's own. */
  if (pthread_atfork(close_gate, open_gate, open_gate) != 0 || atexit(finish) != 0)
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

static void multiply_range(void *state, int64_t begin, int64_t end) {
  const weir_gemm *gemm = state;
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

/* Small products share weir's threads; a large one gets OpenBLAS's. */
static void multiply(weir_gemm gemm) {
  double work = (double)gemm.m * gemm.n * gemm.k;
  if (work <= SMALL_PRODUCT)
    weir_parallel_for(gemm.batch, (int64_t)(16 * SMALL_PRODUCT / (work + 4096)), multiply_range,
                      &gemm);
  else
    multiply_range(&gemm, 0, gemm.batch);
}

/* The thread count is one setting for the process. It is left alone if the application loaded
 * OpenBLAS first, and put back in case it does so later. */
static void multiply_capped(const weir_gemm *gemm, int cap) {
  int threads = openblas.get_threads();
  bool lowered = !belongs_to_application && cap < threads;
  if (lowered) openblas.set_threads(cap);
  multiply(*gemm);
  if (lowered) openblas.set_threads(threads);
}

weir_status weir_openblas_gemm(const weir_gemm *gemm) {
  int cap = weir_num_threads();
  close_gate();
  bool usable = !exiting;
  if (usable) multiply_capped(gemm, cap);
  open_gate();
  return usable ? WEIR_OK
                : WEIR_FAIL(WEIR_ERROR_STATE, "OpenBLAS is closed: the process is exiting");
}
