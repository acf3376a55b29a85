/* Limits are read from control groups, here laid out in a temporary folder. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "check.h"

static char root[] = "/tmp/weir-cgroup-XXXXXX";

static void make_root(void) { CHECK(mkdtemp(root) != NULL); }

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *where) {
  (void)about, (void)kind, (void)where;
  return remove(path);
}

static void remove_root(void) { nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

TestSuite(containers, .init = make_root, .fini = remove_root, .timeout = TIMEOUT);

static void put(const char *name, const char *text) {
  char path[256];
  (void)snprintf(path, sizeof path, "%s/%s", root, name);
  for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir(path, 0700);
  }
  FILE *file = fopen(path, "we");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

Test(containers, the_tightest_v2_ancestor_counts) {
  CHECK(weir_cgroup_limit(root, WEIR_MEMORY_BYTES) == INT64_MAX);
  put("proc/self/cgroup", "0::/pod/job\n");
  put("sys/fs/cgroup/pod/job/memory.max", "max\n");
  put("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  CHECK(weir_cgroup_limit(root, WEIR_CORES) == INT64_MAX);
  put("sys/fs/cgroup/pod/memory.max", "1073741824\n");
  put("sys/fs/cgroup/memory.max", "4294967296\n");
  put("sys/fs/cgroup/cpu.max", "350000 100000\n");
  CHECK(weir_cgroup_limit(root, WEIR_MEMORY_BYTES) == 1024 * MIB);
  CHECK(weir_cgroup_limit(root, WEIR_CORES) == 3);
}

Test(containers, each_v1_controller_has_its_own_group) {
  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/a\n3:memory:/b\n");
  put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
  put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "200000\n");
  put("sys/fs/cgroup/cpu/a/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/memory/b/memory.limit_in_bytes", "536870912\n");
  CHECK(weir_cgroup_limit(root, WEIR_CORES) == 2);
  CHECK(weir_cgroup_limit(root, WEIR_MEMORY_BYTES) == 512 * MIB);
}
