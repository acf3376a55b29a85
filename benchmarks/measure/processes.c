/* Forks child processes, and keeps those that run the same command in step. */
#include "processes.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_CHILDREN = 4096 };

static struct meeting {
  atomic_llong arrivals; /* at all calls of processes_sum so far */
  atomic_bool broken;    /* a process has left, so no later call can be completed */
  /* Calls use the two rows in turn, since one process may be a call ahead of another. */
  double values[2][MAX_PROCESSES];
} * shared;

static int count = 1, own_index;
static int64_t own_calls;

static pid_t children[MAX_CHILDREN];
static int child_count;

weir_status processes_share(size_t bytes, void **out) {
  *out = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (*out != MAP_FAILED) return WEIR_OK;
  return weir_fail(WEIR_ERROR_NO_MEMORY, "can't get shared memory: %s", strerror(errno));
}

weir_status processes_fork(bool *in_child) {
  if (child_count == MAX_CHILDREN) return weir_fail(WEIR_ERROR_NO_MEMORY, "too many processes");
  const pid_t parent = getpid(), child = fork();
  *in_child = child == 0;
  if (child < 0) return weir_fail(WEIR_ERROR_NO_MEMORY, "can't fork: %s", strerror(errno));
  if (*in_child && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
    _exit(EXIT_FAILURE);
  if (*in_child)
    child_count = 0;
  else
    children[child_count++] = child;
  return WEIR_OK;
}

weir_status processes_start(int wanted) {
  if (wanted <= 1) return WEIR_OK;
  void *memory;
  TRY(processes_share(sizeof *shared, &memory));
  shared = memory;
  count = wanted;
  for (int i = 1; i < count; i++) {
    bool in_child = false;
    TRY(processes_fork(&in_child));
    if (!in_child) continue;
    own_index = i;
    if (!freopen("/dev/null", "w", stdout)) _exit(EXIT_FAILURE);
    break;
  }
  return WEIR_OK;
}

int processes_count(void) { return count; }

/* A child that crashes can't say so, but its parent sees it end. */
static bool one_has_left(void) {
  if (own_index == 0 && waitpid(-1, NULL, WNOHANG) > 0) atomic_store(&shared->broken, true);
  return atomic_load(&shared->broken);
}

weir_status processes_sum(double *value) {
  if (count == 1) return WEIR_OK;
  double *row = shared->values[own_calls++ % 2];
  row[own_index] = *value;
  const int64_t everyone = own_calls * count;
  atomic_fetch_add(&shared->arrivals, 1);
  for (;; sleep_ms(0.05)) {
    const bool left = one_has_left(); /* asked first, as one may arrive here and then leave */
    if (atomic_load(&shared->arrivals) >= everyone) break;
    if (left) return weir_fail(WEIR_ERROR_STATE, "another of the %d processes has ended", count);
  }
  *value = 0;
  for (int i = 0; i < count; i++) *value += row[i];
  return WEIR_OK;
}

void processes_leave(void) {
  if (count > 1) atomic_store(&shared->broken, true);
  for (int i = 0; i < child_count; i++) {
    if (count == 1) kill(children[i], SIGKILL); /* a load's children never end on their own */
    waitpid(children[i], NULL, 0);
  }
}
