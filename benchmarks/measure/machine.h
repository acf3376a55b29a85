/* Facts about this machine. Text that can't be found out is empty. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include "raw.h"

typedef struct machine {
  label cpu;
  int numa_nodes;
  int64_t cache_bytes; /* the CPU's last level */
  int gpu_count;
  raw_gpu gpu; /* the first one, which the next three fields also describe */
  label driver, link, gpu_numa_node;
  char no_gpu[512]; /* the reason, if gpu_count is 0 */
} machine;

const machine *this_machine(void);

/* The cores that this process may use, within its container's quota. */
int machine_usable_cores(void);

/* The bytes of host memory that this process could still use. */
int64_t machine_free_memory(void);

#endif
