/* Counts the cores that the affinity mask, the control group and the user's settings allow. */
#include "cores.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"

enum { PATH_SIZE = 512, BAD_SETTING = -1 };

static atomic_int cap;          /* from weir_set_num_threads */
static atomic_int cores;        /* what the system allows */
static atomic_int setting;      /* WEIR_NUM_THREADS */
static atomic_uint measured_in; /* 1 + the generation that found the two above */

/* Reads up to two numbers from a file. "max", or anything else unreadable, gives 0. */
static void read_numbers(const char *folder, const char *name, long numbers[2]) {
  char path[2 * PATH_SIZE], line[64] = "";
  (void)snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file) {
    if (!fgets(line, sizeof line, file)) line[0] = '\0';
    (void)fclose(file);
  }
  char *rest;
  numbers[0] = strtol(line, &rest, 10);
  numbers[1] = strtol(rest, NULL, 10);
}

/* The tightest quota, in cores, of a control group and its ancestors, under cgroup v2 or v1. */
static int64_t group_quota(const char *root, const char *group) {
  char folder[PATH_SIZE];
  (void)snprintf(folder, sizeof folder, "%s%.400s", root, group);
  int64_t tightest = WEIR_MAX_THREADS;
  while (strlen(folder) >= strlen(root)) {
    long quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] <= 0) {
      read_numbers(folder, "cpu.cfs_quota_us", quota);
      read_numbers(folder, "cpu.cfs_period_us", period);
      quota[1] = period[0];
    }
    if (quota[0] > 0 && quota[1] > 0)
      tightest = weir_min(tightest, weir_max(1, quota[0] / quota[1]));
    *strrchr(folder, '/') = '\0';
  }
  return tightest;
}

static int64_t cpu_quota(void) {
  int64_t tightest = WEIR_MAX_THREADS;
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) return tightest;
  for (char line[PATH_SIZE]; fgets(line, sizeof line, file);) {
    line[strcspn(line, "\n")] = '\0';
    const char *group = strchr(line, '/');
    if (group && strncmp(line, "0::", 3) == 0)
      tightest = weir_min(tightest, group_quota("/sys/fs/cgroup", group));
    else if (group && (strstr(line, ":cpu,") || strstr(line, ":cpu:") || strstr(line, ",cpu:")))
      tightest = weir_min(tightest, group_quota("/sys/fs/cgroup/cpu", group));
  }
  (void)fclose(file);
  return tightest;
}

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
  cores = (int)weir_min(has_mask ? CPU_COUNT(&mask) : WEIR_MAX_THREADS, cpu_quota());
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
