/* Timing: wall time from the call until the result is complete, with the contenders taking turns so
 * that they meet the same machine. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "support.h"

typedef weir_status (*step_fn)(void *state);

typedef struct contender {
  step_fn prepare; /* before each sample, untimed; may be NULL */
  step_fn issue;
  step_fn finish; /* waits for what `issue` left running */
  void *state;
} contender;

typedef struct sampling {
  int at_least;
  double budget_ms; /* more samples are taken while this lasts; 0 takes exactly `at_least` */
  double pause_ms;  /* the sleep after each sample */
  bool in_runs;     /* a turn is a run of samples, so that each contender meets its own aftermath */
  bool cold;        /* pageable sources are memory that no cache holds */
} sampling;

typedef struct timing {
  int samples;
  double ms, p10_ms, p90_ms; /* the median and the spread around it */
  double mean_ms;            /* over all processes */
  double call_ms;            /* the median time until `issue` returned */
  double cpu_ms;    /* over all threads; a mean, since the kernel may count it in scheduler ticks */
  double load_rate; /* the load's speed while this runs without a pause, over its speed alone */
} timing;

/* Warms up, then fills in one timing for each of `count` contenders. The load runs meanwhile. */
WEIR_MUST_CHECK weir_status measure(const contender *contenders, int count, sampling how,
                                    timing *out);

/* One whole turn, untimed. */
WEIR_MUST_CHECK weir_status run_once(const contender *one);

#endif
