/* Cores, settings, address space and stack. */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include "guest.h"

#ifdef WEIR_SIMULATED
#include "../../kernels/copy/cpu/isa.h"
#endif

/* The caller, and the default context's worker. */
#define THREADS_WITHOUT_A_POOL 2

static void work_everywhere(void) {
  round_trip(weir_cpu(), NULL);
  if (gpu_is_simulated()) round_trip(weir_cuda(0), NULL);
}

void one_core_starts_no_workers(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET((size_t)sched_getcpu(), &one);
  EXPECT(sched_setaffinity(0, sizeof one, &one) == 0);
  OK(weir_set_num_threads(8));
  EXPECT(weir_num_threads() == 1);
  work_everywhere();
  EXPECT(process_status("Threads:") == THREADS_WITHOUT_A_POOL);
}

void thread_setting_caps_workers(void) {
  EXPECT(setenv("WEIR_NUM_THREADS", "1", 1) == 0);
  EXPECT(weir_num_threads() == 1);
  work_everywhere();
  EXPECT(process_status("Threads:") == THREADS_WITHOUT_A_POOL);
  OK(weir_set_num_threads(2));
  work_everywhere();
  EXPECT(weir_num_threads() <= 2);
  EXPECT(process_status("Threads:") == THREADS_WITHOUT_A_POOL + weir_num_threads() - 1);
  FAILS(weir_set_num_threads(-1), WEIR_ERROR_INVALID, "-1");
  OK(weir_set_num_threads(0));
  EXPECT(weir_num_threads() == 1);
}

void settings_are_read_as_typed(void) {
  weir_tensor *tensor = NULL;
  EXPECT(setenv("WEIR_NUM_THREADS", "many", 1) == 0 && setenv("WEIR_CPU_ISA", "sse9", 1) == 0);
  FAILS(weir_tensor_create(WEIR_INT8, &tensor), WEIR_ERROR_INVALID, "WEIR_NUM_THREADS is \"many\"");
  EXPECT(setenv("WEIR_NUM_THREADS", " 1 ", 1) == 0);
  OK(weir_set_num_threads(0));
  FAILS(weir_tensor_create(WEIR_INT8, &tensor), WEIR_ERROR_INVALID, "WEIR_CPU_ISA is \"sse9\"");
  EXPECT(setenv("WEIR_CPU_ISA", "Scalar", 1) == 0);
  work_everywhere();
  EXPECT(weir_num_threads() == 1);
#ifdef WEIR_SIMULATED
  EXPECT(weir_isa_chosen() == weir_isas[0]);
#endif
}

/* Each thread but the caller is asleep, and has been woken this often in all; or else -1. */
static long wakes_of_sleepers(void) {
  DIR *tasks = opendir("/proc/self/task");
  EXPECT(tasks);
  long wakes = 0;
  bool asleep = true;
  for (const struct dirent *task; (task = readdir(tasks));) {
    long id = strtol(task->d_name, NULL, 10);
    if (id == 0 || id == getpid()) continue;
    char line[256];
    (void)snprintf(line, sizeof line, "/proc/self/task/%ld/status", id);
    FILE *file = fopen(line, "re");
    EXPECT(file);
    while (fgets(line, sizeof line, file)) {
      if (strncmp(line, "State:", 6) == 0) asleep &= strstr(line, "sleeping") != NULL;
      if (strstr(line, "ctxt_switches:")) wakes += strtol(strchr(line, ':') + 1, NULL, 10);
    }
    EXPECT(fclose(file) == 0);
  }
  EXPECT(closedir(tasks) == 0);
  return asleep ? wakes : -1;
}

/* A worker that spins or polls never gives a quiet spell, and the deadline ends the test. */
void idle_workers_sleep(void) {
  work_everywhere();
  EXPECT(process_status("Threads:") >= THREADS_WITHOUT_A_POOL);
  for (long before = -1, now; (now = wakes_of_sleepers()) < 0 || now != before; before = now)
    sleep_ms(100);
}

static void cap_address_space(rlim_t spare) {
  struct rlimit limit;
  EXPECT(getrlimit(RLIMIT_AS, &limit) == 0);
  limit.rlim_cur = (rlim_t)process_status("VmSize:") * 1024 + spare;
  EXPECT(setrlimit(RLIMIT_AS, &limit) == 0);
}

void capped_address_space_gives_errors(void) {
  need_plain_allocator();
  int64_t bytes = LARGE;
  weir_tensor *tensors[64] = {NULL};
  for (int i = 0; i < 2; i++) OK(weir_tensor_empty(WEIR_UINT8, 1, &bytes, weir_cpu(), &tensors[i]));
  char *array = calloc(1, LARGE);
  EXPECT(array);
  array[LARGE - 1] = 7;

  /* No thread's stack fits. The caller can work alone, but can't queue. */
  cap_address_space(100 << 10);
  OK(weir_tensor_from_array(tensors[0], array, WEIR_UINT8, 1, &bytes, weir_cpu(), NULL));
  FAILS(weir_tensor_copy_from(tensors[1], tensors[0], weir_cpu(), NULL), WEIR_ERROR_NO_MEMORY,
        "thread");

  cap_address_space(200 * MIB);
  int count = 2;
  while (count < 64 && !weir_tensor_empty(WEIR_UINT8, 1, &bytes, weir_cpu(), &tensors[count]))
    count++;
  EXPECT(count > 16 && count < 64 && strstr(weir_last_error(), "8388608 bytes"));
  while (count > 2) weir_tensor_release(tensors[--count]);

  /* This fits only if the cache is given up. */
  OK(weir_tensor_empty(WEIR_UINT8, 1, (int64_t[]){100 * MIB}, weir_cpu(), &tensors[2]));
  OK(weir_tensor_copy_from(tensors[1], tensors[0], weir_cpu(), NULL));
  array[LARGE - 1] = 0;
  OK(weir_tensor_to_array(tensors[1], array, WEIR_UINT8, bytes, NULL));
  EXPECT(array[LARGE - 1] == 7);
  free(array);
}

static void *transpose_and_sum(void *unused) {
  static uint8_t ones[512][512];
  static double wide[512][512];
  memset(ones, 1, sizeof ones);
  weir_tensor *src = NULL, *dst = NULL, *total = NULL;
  const int64_t shape[] = {512, 512}, transposed[] = {1, 512};
  OK(weir_tensor_wrap(ones, WEIR_UINT8, 2, shape, transposed, weir_cpu(), NULL, &src));
  OK(weir_tensor_wrap(wide, WEIR_FLOAT64, 2, shape, NULL, weir_cpu(), NULL, &dst));
  OK(weir_tensor_empty(WEIR_FLOAT64, 0, NULL, weir_cpu(), &total));
  OK(weir_tensor_copy_from(dst, src, weir_cpu(), NULL));
  OK(weir_add(dst, dst, dst, NULL));
  OK(weir_sum(total, dst, 0, NULL, NULL));
  OK(weir_tensor_item(total, wide, WEIR_FLOAT64, NULL));
  EXPECT(wide[0][0] == 2 * 512 * 512);
  work_everywhere();
  return unused;
}

/* The size that docs/embedding.md asks for. Shared memory keeps the work on the caller's stack. */
void small_stack_is_enough(void) {
  need_plain_allocator();
  pthread_attr_t small;
  pthread_t thread;
  EXPECT(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 256 << 10) == 0);
  EXPECT(pthread_attr_setguardsize(&small, MIB) == 0);
  EXPECT(pthread_create(&thread, &small, transpose_and_sum, NULL) == 0);
  EXPECT(pthread_join(thread, NULL) == 0);
}
