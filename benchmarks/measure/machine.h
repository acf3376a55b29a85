/* Facts about this machine. Text that can't be found out is empty. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include <sched.h>

#include "raw.h"

/* Both are 0 if they aren't known. */
typedef struct pcie_link {
  unsigned generation, lanes;
} pcie_link;

typedef struct machine {
  label cpu;
  int numa_nodes, numa_node; /* This process started on the second, or that is -1. */
  int64_t cache_bytes;       /* the CPU's last level */
  int gpu_count;
  raw_gpu gpu; /* This is the first one, which the fields below also describe. */
  label driver;
  pcie_link link, best_link; /* The GPU could have the second in another slot. */
  int gpu_numa_node;         /* This is -1 if it isn't known. */
  unsigned gpu_busy_percent;
  char no_gpu[512]; /* the reason, if gpu_count is 0 */
} machine;

const machine *this_machine(void);

/* This has room for the most CPUs that Linux can have, since a smaller mask would be refused. */
typedef cpu_set_t core_mask[8192 / CPU_SETSIZE];

/* The cores that this process may use, within its container's quota. */
int machine_usable_cores(void);

/* The bytes of host memory that this process could still use. */
int64_t machine_free_memory(void);

#endif
