/* Reads limits from the control groups' files. */
#include "cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_SIZE = 1024 };

/* Returns the first or second number in a file. "max", or anything else unreadable, gives 0. */
static int64_t read_number(const char *folder, const char *name, bool second) {
  char path[2 * PATH_SIZE], line[64] = "", *rest;
  (void)snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  if (!fgets(line, sizeof line, file)) line[0] = '\0';
  (void)fclose(file);
  int64_t first = strtoll(line, &rest, 10);
  return second ? strtoll(rest, NULL, 10) : first;
}

/* Returns one group's limit, or 0. */
static int64_t read_limit(const char *folder, weir_resource resource, bool is_v2) {
  if (resource == WEIR_MEMORY_BYTES)
    return read_number(folder, is_v2 ? "memory.max" : "memory.limit_in_bytes", false);
  int64_t quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
  int64_t period = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
  return quota > 0 && period > 0 ? weir_max(1, quota / period) : 0;
}

/* A line reads "0::/group" under v2, and "4:cpu,cpuacct:/group" under v1. */
static bool names_controller(const char *line, const char *group, const char *controller) {
  size_t length = strlen(controller);
  for (const char *at = line; (at = strstr(at + 1, controller)) && at < group;)
    if (strchr(":,", at[-1]) && strchr(":,", at[length])) return true;
  return false;
}

int64_t weir_cgroup_limit(const char *root, weir_resource resource) {
  const char *controller = resource == WEIR_CORES ? "cpu" : "memory";
  char line[PATH_SIZE / 2], folder[PATH_SIZE];
  int64_t tightest = INT64_MAX;
  (void)snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
  FILE *file = fopen(folder, "re");
  if (!file) return tightest;
  while (fgets(line, sizeof line, file)) {
    line[strcspn(line, "\n")] = '\0';
    const char *group = strchr(line, '/');
    bool is_v2 = strncmp(line, "0::", 3) == 0;
    if (!group || !(is_v2 || names_controller(line, group, controller))) continue;
    int top =
        snprintf(folder, sizeof folder, "%.400s/sys/fs/cgroup/%s", root, is_v2 ? "." : controller);
    (void)snprintf(folder + top, sizeof folder - (size_t)top, "%s", group);
    for (; strlen(folder) >= (size_t)top; *strrchr(folder, '/') = '\0') {
      int64_t limit = read_limit(folder, resource, is_v2);
      if (limit > 0) tightest = weir_min(tightest, limit);
    }
  }
  (void)fclose(file);
  return tightest;
}
