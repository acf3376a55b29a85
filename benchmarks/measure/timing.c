/* Takes the samples of several contenders in turns, and sums them up. */
#include "timing.h"

#include <stdlib.h>
#include <time.h>

enum { MAX_SAMPLES = 2001, PAUSE_NS = 3000000 };

typedef struct series {
  double total[MAX_SAMPLES], call[MAX_SAMPLES], cpu[MAX_SAMPLES];
} series;

static int64_t read_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static double ms_since(clockid_t clock, int64_t start) {
  return (double)(read_ns(clock) - start) / 1e6;
}

weir_status run_once(const contender *one) {
  if (one->prepare) TRY(one->prepare(one->state));
  TRY(one->issue(one->state));
  return one->finish(one->state);
}

static weir_status sample(const contender *one, bool pause, series *taken, int index) {
  if (one->prepare) TRY(one->prepare(one->state));
  if (pause) nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
  int64_t cpu_start = read_ns(CLOCK_PROCESS_CPUTIME_ID);
  int64_t start = read_ns(CLOCK_MONOTONIC);
  TRY(one->issue(one->state));
  taken->call[index] = ms_since(CLOCK_MONOTONIC, start);
  TRY(one->finish(one->state));
  taken->total[index] = ms_since(CLOCK_MONOTONIC, start);
  taken->cpu[index] = ms_since(CLOCK_PROCESS_CPUTIME_ID, cpu_start);
  return WEIR_OK;
}

static timing summarize(series *taken, int samples) {
  timing out = {.samples = samples,
                .ms = quantile(taken->total, samples, 0.5),
                .p10_ms = quantile(taken->total, samples, 0.1),
                .p90_ms = quantile(taken->total, samples, 0.9),
                .call_ms = quantile(taken->call, samples, 0.5)};
  /* The kernel counts other threads' time in scheduler ticks, so only the mean is meaningful. */
  for (int i = 0; i < samples; i++) out.cpu_ms += taken->cpu[i] / samples;
  return out;
}

static weir_status take_turns(const contender *contenders, int count, sampling how, series *taken,
                              timing *out) {
  int64_t start = read_ns(CLOCK_MONOTONIC);
  do {
    for (int i = 0; i < count; i++) TRY(run_once(&contenders[i]));
  } while (ms_since(CLOCK_MONOTONIC, start) < how.budget_ms / 8);

  start = read_ns(CLOCK_MONOTONIC);
  int samples = 0;
  do {
    for (int i = 0; i < count; i++) TRY(sample(&contenders[i], how.pause, &taken[i], samples));
  } while (++samples < MAX_SAMPLES &&
           (samples < how.at_least || ms_since(CLOCK_MONOTONIC, start) < how.budget_ms));
  for (int i = 0; i < count; i++) out[i] = summarize(&taken[i], samples);
  return WEIR_OK;
}

weir_status measure(const contender *contenders, int count, sampling how, timing *out) {
  series *taken = allocate((size_t)count, sizeof *taken);
  weir_status status = take_turns(contenders, count, how, taken, out);
  free(taken);
  return status;
}
