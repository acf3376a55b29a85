/* A load is other work that keeps the GPU or the cores busy while copies are timed. It never uses
 * weir. It runs only between load_resume and load_suspend, so that setting up and checking a row,
 * which may wait for the whole device, neither disturb it nor are slowed by it. */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include "support.h"

typedef enum load_kind {
  LOAD_NONE,
  LOAD_MATMUL, /* 8192^3 bfloat16 matmuls, back to back on a stream of their own */
  LOAD_DECODE, /* replays of a graph of 16x8192x8192 ones, as in a language model's decoding */
  LOAD_CPU,    /* a spinning process for each core */
  LOAD_KINDS
} load_kind;

/* The work that a load had done at some moment. Only differences mean anything. */
typedef struct load_progress {
  double steps, ms;
} load_progress;

/* What each kind of load provides. */
typedef struct load_methods {
  weir_status (*resume)(void); /* returns once the load is running */
  weir_status (*suspend)(void);
  load_progress (*progress)(void);
  double (*cpu_ms)(void); /* what it has cost this process since it resumed */
} load_methods;

/* Sets a load up for the rest of the program. LOAD_CPU forks, so it comes before any thread or CUDA
 * call. The others need the team. */
WEIR_MUST_CHECK weir_status load_create(load_kind kind);

/* The load that was created, or NULL. */
const load_methods *load_in_use(void);

/* These do nothing without a load. */
WEIR_MUST_CHECK weir_status load_resume(void);
double load_cpu_ms(void);

/* Takes the status of what ran beside the load, and returns the first failure of the two. */
WEIR_MUST_CHECK weir_status load_suspend(weir_status so_far);

/* For load_create. */
WEIR_MUST_CHECK weir_status load_create_on_gpu(load_kind kind, load_methods *out);
WEIR_MUST_CHECK weir_status load_create_on_cpu(load_methods *out);

#endif
