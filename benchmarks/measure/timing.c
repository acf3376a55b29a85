/* Takes the samples of several contenders in turns, and sums them up. */
#include "timing.h"

#include <math.h>
#include <stdlib.h>

#include "load.h"
#include "processes.h"

enum { MAX_SAMPLES = 2001, RUNS = 3, LOAD_ROUNDS = 2 };

/* Beside a load, a row can be thousands of times slower than usual. It then settles for a few
 * samples, so as not to hold up the rest. */
enum { SLOW_ROW_MS = 2000, SLOW_ROW_SAMPLES = 3 };

typedef struct series {
  int count;
  double total_ms, cpu_ms;                      /* the sums over all samples */
  double total[MAX_SAMPLES], call[MAX_SAMPLES]; /* the latest samples */
  load_progress load;                           /* what the load did beside this contender */
} series;

static double now_ms(void) { return clock_ms(CLOCK_MONOTONIC); }

static double own_cpu_ms(void) { return clock_ms(CLOCK_PROCESS_CPUTIME_ID) - load_cpu_ms(); }

static weir_status prepare(const contender *one) {
  return one->prepare ? one->prepare(one->state) : WEIR_OK;
}

static weir_status issue_and_finish(const contender *one) {
  TRY(one->issue(one->state));
  return one->finish(one->state);
}

weir_status run_once(const contender *one) {
  TRY(prepare(one));
  return issue_and_finish(one);
}

/* The CPU time includes the pause, so that it counts threads that go on spinning after a copy. */
static weir_status sample(const contender *one, double pause_ms, series *taken) {
  const int index = taken->count++ % MAX_SAMPLES;
  TRY(prepare(one));
  const double cpu_start = own_cpu_ms(), start = now_ms();
  TRY(one->issue(one->state));
  taken->call[index] = now_ms() - start;
  TRY(one->finish(one->state));
  taken->total[index] = now_ms() - start;
  if (pause_ms > 0) sleep_ms(pause_ms);
  taken->cpu_ms += own_cpu_ms() - cpu_start;
  taken->total_ms += taken->total[index];
  return WEIR_OK;
}

static bool wants_more(const series *taken, sampling how, double spent_ms) {
  if (how.budget_ms == 0) return taken->count < how.at_least;
  if (load_in_use() && spent_ms > fmax(SLOW_ROW_MS, how.budget_ms))
    return taken->count < SLOW_ROW_SAMPLES;
  if (taken->count < how.at_least) return true;
  return spent_ms < how.budget_ms && (how.in_runs || taken->count < MAX_SAMPLES);
}

/* Several processes start each turn together, so that all of them run the same contender. */
static weir_status take_turn(const contender *one, sampling how, double turn_ms, series *taken) {
  TRY(processes_sum(&(double){0}));
  const double start = now_ms();
  do {
    TRY(sample(one, how.pause_ms, taken));
  } while (now_ms() - start < turn_ms);
  return WEIR_OK;
}

static weir_status take_turns(const contender *contenders, int count, sampling how, series *taken) {
  double start = now_ms();
  do {
    for (int i = 0; i < count; i++) TRY(run_once(&contenders[i]));
  } while (now_ms() - start < how.budget_ms / 8);
  TRY(processes_sum(&(double){0}));

  const double turn_ms = how.in_runs ? how.budget_ms / (RUNS * count) : 0;
  start = now_ms();
  for (double wanting = 1; wanting > 0;) {
    for (int i = 0; i < count; i++) TRY(take_turn(&contenders[i], how, turn_ms, &taken[i]));
    const double spent_ms = now_ms() - start;
    wanting = 0;
    for (int i = 0; i < count; i++) wanting += wants_more(&taken[i], how, spent_ms);
    TRY(processes_sum(&wanting));
  }
  return WEIR_OK;
}

/* Adds to `sum` what the load does while `one` runs without a pause for at least `window_ms`. */
static weir_status watch_load(const contender *one, double window_ms, load_progress *sum) {
  while (window_ms > 0) {
    TRY(prepare(one));
    const load_progress before = load_in_use()->progress();
    const double start = now_ms();
    do {
      TRY(issue_and_finish(one));
    } while (!one->prepare && now_ms() - start < window_ms);
    const load_progress after = load_in_use()->progress();
    window_ms -= now_ms() - start;
    sum->steps += after.steps - before.steps;
    sum->ms += after.ms - before.ms;
  }
  return WEIR_OK;
}

static weir_status rest(void *unused) {
  (void)unused;
  sleep_ms(1);
  return WEIR_OK;
}

/* A GPU's clock drifts under a load, so the load's speed alone is taken in turns with the others.
 */
static weir_status rate_load(const contender *contenders, int count, sampling how, series *taken,
                             load_progress *alone) {
  const contender nobody = {.issue = rest, .finish = rest};
  const double window_ms = how.budget_ms > 0 ? fmax(how.budget_ms / 4, 10) : 40, start = now_ms();
  for (int round = 0; round < LOAD_ROUNDS && now_ms() - start < SLOW_ROW_MS; round++) {
    TRY(watch_load(&nobody, window_ms, alone));
    for (int i = 0; i < count; i++) TRY(watch_load(&contenders[i], window_ms, &taken[i].load));
  }
  return WEIR_OK;
}

static double speed(load_progress done) { return done.steps > 0 ? done.steps / done.ms : 0; }

static weir_status summarize(series *taken, load_progress alone, timing *out) {
  const int kept = (int)smaller(taken->count, MAX_SAMPLES);
  /* The processes' means are combined through their rates, so that the total rate stays right. */
  double per_ms = taken->count / taken->total_ms, cpu_ms = taken->cpu_ms, count = taken->count;
  TRY(processes_sum(&per_ms));
  TRY(processes_sum(&cpu_ms));
  TRY(processes_sum(&count));
  *out = (timing){.samples = taken->count,
                  .ms = quantile(taken->total, kept, 0.5),
                  .p10_ms = quantile(taken->total, kept, 0.1),
                  .p90_ms = quantile(taken->total, kept, 0.9),
                  .mean_ms = processes_count() / per_ms,
                  .call_ms = quantile(taken->call, kept, 0.5),
                  .cpu_ms = cpu_ms / count,
                  .load_rate = load_in_use() ? speed(taken->load) / speed(alone) : 0};
  return WEIR_OK;
}

static weir_status measure_into(const contender *contenders, int count, sampling how, series *taken,
                                timing *out) {
  /* A first run loads kernels and allocates memory, which can wait for the whole device. */
  for (int i = 0; i < count && load_in_use(); i++) TRY(run_once(&contenders[i]));
  load_progress alone = {0};
  TRY(load_resume());
  weir_status status = take_turns(contenders, count, how, taken);
  if (status == WEIR_OK && load_in_use()) status = rate_load(contenders, count, how, taken, &alone);
  TRY(load_suspend(status));
  for (int i = 0; i < count; i++) TRY(summarize(&taken[i], alone, &out[i]));
  return WEIR_OK;
}

weir_status measure(const contender *contenders, int count, sampling how, timing *out) {
  series *taken = allocate((size_t)count, sizeof *taken);
  weir_status status = measure_into(contenders, count, how, taken, out);
  free(taken);
  return status;
}
