/* The load on the CPU: a child process for each core, which spins and counts its rounds. */
#include <sched.h>
#include <stdatomic.h>

#include "load.h"
#include "machine.h"
#include "processes.h"

enum { ROUND = 4096, SETTLE_MS = 5 };

/* The children and their parent share this. Each counter has a cache line to itself. */
static struct spinners {
  atomic_bool running;
  int count;
  struct {
    _Alignas(128) atomic_llong rounds;
  } each[];
} * shared;

/* Left alone, the scheduler may put two spinners on one core and free another for the copies. Under
 * a CPU quota there are more cores than spinners, and binding would gain nothing. */
static void bind_to_core(int index) {
  core_mask allowed, one;
  const size_t size = sizeof allowed;
  if (sched_getaffinity(0, size, allowed) != 0) return;
  if (CPU_COUNT_S(size, allowed) != shared->count) return;
  CPU_ZERO_S(size, one);
  for (size_t core = 0; core < 8 * size; core++)
    if (CPU_ISSET_S(core, size, allowed) && index-- == 0) CPU_SET_S(core, size, one);
  sched_setaffinity(0, size, one);
}

_Noreturn static void spin(int index) {
  bind_to_core(index);
  for (volatile uint64_t state = 0;;) {
    while (!atomic_load(&shared->running)) sleep_ms(1);
    for (int i = 0; i < ROUND; i++) state = random_at(state);
    atomic_fetch_add(&shared->each[index].rounds, 1);
  }
}

static weir_status resume(void) {
  atomic_store(&shared->running, true);
  sleep_ms(SETTLE_MS);
  return WEIR_OK;
}

static weir_status suspend(void) {
  atomic_store(&shared->running, false);
  return WEIR_OK;
}

static load_progress progress(void) {
  load_progress now = {.ms = clock_ms(CLOCK_MONOTONIC)};
  for (int i = 0; i < shared->count; i++) now.steps += (double)atomic_load(&shared->each[i].rounds);
  return now;
}

weir_status load_create_on_cpu(load_methods *out) {
  const int cores = machine_usable_cores();
  void *memory;
  TRY(processes_share(sizeof *shared + (size_t)cores * sizeof *shared->each, &memory));
  shared = memory;
  shared->count = cores;
  for (int i = 0; i < cores; i++) {
    bool in_child = false;
    TRY(processes_fork(&in_child));
    if (in_child) spin(i);
  }
  *out = (load_methods){.resume = resume, .suspend = suspend, .progress = progress};
  return WEIR_OK;
}
