/* Counts the cores that the affinity mask, the control group and the user's settings allow. */
#include "cores.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/process.h"

enum { BAD_SETTING = -1 };

/* Linux can have 8192 CPUs, and refuses a mask that is too small for the machine. */
enum { MAX_CPUS = 8192 };
typedef cpu_set_t core_mask[MAX_CPUS / CPU_SETSIZE];
#define MASK_SIZE sizeof(core_mask)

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

/* OpenMP's places are sets of cores, which together are those that the process had when OpenMP was
 * loaded. */
typedef struct openmp {
  int (*count_places)(void);
  int (*count_cores)(int place);
  void (*list_cores)(int place, int *cores);
} openmp;

static bool find_call(void *library, const char *name, void *call) {
  void *address = dlsym(library, name);
  memcpy(call, (const void *)&address, sizeof address);
  return address != NULL;
}

static void read_place(const openmp *calls, int place, cpu_set_t *mask) {
  int listed[MAX_CPUS], count = calls->count_cores(place);
  CPU_ZERO_S(MASK_SIZE, mask);
  if (count > MAX_CPUS) return;
  calls->list_cores(place, listed);
  for (int i = 0; i < count; i++) CPU_SET_S((size_t)listed[i], MASK_SIZE, mask);
}

/* Widens a mask that is OpenMP's first place, where it binds the main thread, to all its places. */
static void undo_binding(void *library, cpu_set_t *mask) {
  openmp calls;
  if (!find_call(library, "omp_get_num_places", (void *)&calls.count_places) ||
      !find_call(library, "omp_get_place_num_procs", (void *)&calls.count_cores) ||
      !find_call(library, "omp_get_place_proc_ids", (void *)&calls.list_cores))
    return;
  for (int place = 0, count = calls.count_places(); place < count; place++) {
    core_mask own;
    read_place(&calls, place, own);
    if (place == 0 && !CPU_EQUAL_S(MASK_SIZE, own, mask)) return;
    CPU_OR_S(MASK_SIZE, mask, mask, own);
  }
}

/* Gives the cores of the process. Asking OpenMP can start it, so it is asked only if it binds. */
static bool read_mask(cpu_set_t *mask) {
  static const char *const libraries[] = {"libgomp.so.1", "libomp.so", "libomp.so.5",
                                          "libiomp5.so"};
  if (sched_getaffinity(getpid(), MASK_SIZE, mask) != 0) return false;
  if (!getenv("OMP_PROC_BIND") && !getenv("OMP_PLACES") && !getenv("GOMP_CPU_AFFINITY") &&
      !getenv("KMP_AFFINITY"))
    return true;
  undo_binding(RTLD_DEFAULT, mask);
  for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
    void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    undo_binding(library, mask);
    dlclose(library);
  }
  return true;
}

static void measure(void) {
  if (measured_in == weir_generation + 1) return;
  core_mask mask;
  cores = (int)weir_min(read_mask(mask) ? CPU_COUNT_S(MASK_SIZE, mask) : WEIR_MAX_THREADS,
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
  core_mask mask;
  if (read_mask(mask)) sched_setaffinity(0, MASK_SIZE, mask);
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
