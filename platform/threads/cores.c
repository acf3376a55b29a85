/* Counts the cores that the affinity mask, the control group and the user's settings allow. */
#include "cores.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/process.h"

enum { BAD_SETTING = -1 };

static atomic_int cap;          /* from weir_set_num_threads */
static atomic_int cores;        /* what the system allows */
static atomic_int setting;      /* WEIR_NUM_THREADS */
static atomic_uint measured_in; /* 1 + the generation that found the two above */

static int read_setting(void) {
  const char *text = getenv("WEIR_NUM_THREADS");
  char word[16], *rest;
  if (!weir_fold(text ? text : "", word, sizeof word)) return BAD_SETTING;
  long count = strtol(word, &rest, 10);
  return *rest || count < 0 || count > WEIR_MAX_THREADS ? BAD_SETTING : (int)count;
}

static void measure(void) {
  if (measured_in == weir_generation + 1) return;
  cpu_set_t mask;
  bool has_mask = sched_getaffinity(getpid(), sizeof mask, &mask) == 0;
  cores = (int)weir_min(has_mask ? CPU_COUNT(&mask) : WEIR_MAX_THREADS,
                        weir_min(weir_cgroup_limit("", WEIR_CORES), WEIR_MAX_THREADS));
  setting = read_setting();
  measured_in = weir_generation + 1;
}

weir_status weir_cores_check(void) {
  measure();
  if (setting != BAD_SETTING) return WEIR_OK;
  const char *text = getenv("WEIR_NUM_THREADS");
  return WEIR_FAIL(WEIR_ERROR_INVALID,
                   "WEIR_NUM_THREADS is \"%.32s\": use 1 to %d, or 0 for the default",
                   text ? text : "", WEIR_MAX_THREADS);
}

void weir_cores_spread(void) {
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof mask, &mask) == 0)
    sched_setaffinity(0, sizeof mask, &mask);
}

int weir_num_threads(void) {
  measure();
  int limit = cap;
  if (limit == 0) limit = setting;
  return limit > 0 ? (int)weir_min(limit, cores) : cores;
}

weir_status weir_set_num_threads(int count) {
  WEIR_REQUIRE(count >= 0 && count <= WEIR_MAX_THREADS,
               "%d threads is out of range: use 1 to %d, or 0 for the default", count,
               WEIR_MAX_THREADS);
  cap = count;
  measured_in = 0; /* a chance to see a new affinity mask */
  return WEIR_OK;
}
