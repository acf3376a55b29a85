/* The benchmark's child processes. Forking is safe only before CUDA and any thread have started. */
#ifndef BENCH_PROCESSES_H
#define BENCH_PROCESSES_H

#include "support.h"

#define MAX_PROCESSES 64

/* Zeroed memory that children forked later share with this process. */
WEIR_MUST_CHECK weir_status processes_share(size_t bytes, void **out);

/* Forks a child that ends when this process does. */
WEIR_MUST_CHECK weir_status processes_fork(bool *in_child);

/* Returns in `count` processes, which then all run the same command. Only the first one prints.
 * Without this call, the functions below act as if this process were the only one. */
WEIR_MUST_CHECK weir_status processes_start(int count);
int processes_count(void);

/* Waits until all of them have called this, and replaces `*value` with the sum of theirs. It fails
 * if one of them has ended. */
WEIR_MUST_CHECK weir_status processes_sum(double *value);

/* Lets the others know that this process is done. It waits until its children have ended. */
void processes_leave(void);

#endif
