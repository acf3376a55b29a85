/* Reads facts about the machine from /proc, /sys, the CUDA runtime and NVML. */
#include "machine.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What follows `key` on the first line of the file that starts with it. */
static label lookup(const char *path, const char *key) {
  label found = {""};
  FILE *file = fopen(path, "r");
  if (!file) return found;
  for (char line[256]; fgets(line, sizeof line, file);) {
    if (strncmp(line, key, strlen(key)) != 0) continue;
    const char *value = line + strlen(key);
    value += strspn(value, " \t:");
    found = label_of("%.*s", (int)strcspn(value, "\n"), value);
    break;
  }
  fclose(file);
  return found;
}

static int64_t lookup_number(const char *path, const char *key) {
  return strtoll(lookup(path, key).text, NULL, 10);
}

int64_t machine_free_memory(void) {
  int64_t available = lookup_number("/proc/meminfo", "MemAvailable") * KIB;
  if (available == 0) available = sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  int64_t limit = lookup_number("/sys/fs/cgroup/memory.max", "");
  if (limit == 0) return available;
  return smaller(available, limit - lookup_number("/sys/fs/cgroup/memory.stat", "anon "));
}

int machine_usable_cores(void) {
  core_mask allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, allowed) == 0
                      ? CPU_COUNT_S(sizeof allowed, allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  char *rest;
  const label limit = lookup("/sys/fs/cgroup/cpu.max", "");
  int64_t quota = strtoll(limit.text, &rest, 10), period = strtoll(rest, NULL, 10);
  if (quota <= 0) { /* the first version of cgroups has a file for each */
    quota = lookup_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "");
    period = lookup_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "");
  }
  if (quota > 0 && period > 0) cores = smaller(cores, round_up(quota, period) / period);
  return (int)cores;
}

static int count_numa_nodes(void) {
  glob_t nodes;
  if (glob("/sys/devices/system/node/node[0-9]*", 0, NULL, &nodes) != 0) return 1;
  int count = (int)nodes.gl_pathc;
  globfree(&nodes);
  return count;
}

/* sysconf can give the sum of caches that no one core reaches. */
static int64_t last_level_cache(void) {
  int64_t bytes = 0;
  for (int index = 0; index < 5; index++) {
    label path = label_of("/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
    bytes = larger(bytes, lookup_number(path.text, "") * KIB);
  }
  return bytes ? bytes : sysconf(_SC_LEVEL3_CACHE_SIZE);
}

/* Leaves `out` alone if this driver lacks the call, or the call fails. */
static void ask_about(void *nvml, void *gpu, const char *name, unsigned *out) {
  int (*call)(void *, unsigned *) = dlsym(nvml, name);
  unsigned answer[2]; /* The utilization is followed by that of the memory. */
  if (call && call(gpu, answer) == 0) *out = answer[0];
}

/* The runtime knows neither the driver's release nor the link. NVML, part of the driver, does. */
static void ask_nvml(machine *facts) {
  void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (!nvml) return;
  int (*start)(void) = dlsym(nvml, "nvmlInit_v2");
  int (*stop)(void) = dlsym(nvml, "nvmlShutdown");
  int (*release)(char *, unsigned) = dlsym(nvml, "nvmlSystemGetDriverVersion");
  int (*find)(const char *, void **) = dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2");
  if (!start || !stop || !release || !find || start() != 0) return;
  char text[80];
  void *gpu;
  if (release(text, sizeof text) == 0) facts->driver = label_of("%s", text);
  if (find(facts->gpu.bus, &gpu) == 0) {
    /* An idle link drops to a slower generation, but keeps its width. */
    ask_about(nvml, gpu, "nvmlDeviceGetMaxPcieLinkGeneration", &facts->link.generation);
    ask_about(nvml, gpu, "nvmlDeviceGetCurrPcieLinkWidth", &facts->link.lanes);
    ask_about(nvml, gpu, "nvmlDeviceGetGpuMaxPcieLinkGeneration", &facts->best_link.generation);
    ask_about(nvml, gpu, "nvmlDeviceGetMaxPcieLinkWidth", &facts->best_link.lanes);
    ask_about(nvml, gpu, "nvmlDeviceGetUtilizationRates", &facts->gpu_busy_percent);
  }
  stop();
}

static void describe_gpu(machine *facts) {
  if (weir_place_check(weir_cuda(0)) != WEIR_OK || raw_describe(0, &facts->gpu) != WEIR_OK) {
    snprintf(facts->no_gpu, sizeof facts->no_gpu, "%s", weir_last_error());
    return;
  }
  facts->gpu_count = weir_device_count();
  label node = lookup(label_of("/sys/bus/pci/devices/%s/numa_node", facts->gpu.bus).text, "");
  facts->gpu_numa_node = *node.text ? (int)strtol(node.text, NULL, 10) : -1;
  ask_nvml(facts);
}

const machine *this_machine(void) {
  static machine facts;
  if (facts.numa_nodes > 0) return &facts;
  facts.cpu = lookup("/proc/cpuinfo", "model name");
  facts.numa_nodes = count_numa_nodes();
  if (syscall(SYS_getcpu, NULL, &facts.numa_node, NULL) != 0) facts.numa_node = -1;
  facts.cache_bytes = last_level_cache();
  describe_gpu(&facts);
  return &facts;
}
