/* Tells whether other programs want the cores. A worker that loses its core in the middle of a step
 * holds up its caller for a whole time slice, which is longer than most copies take. */
#ifndef WEIR_THREADS_CROWDING_H
#define WEIR_THREADS_CROWDING_H

#include <stdbool.h>
#include <stdint.h>

/* A thread that could have run since `since` had used `used` nanoseconds of CPU time by then. */
typedef struct weir_core_watch {
  int64_t since, used;
  int64_t lost; /* This is the time that it has lately gone without a core. */
} weir_core_watch;

/* Notes whether the calling thread has gone without a core, and restarts its watch. */
void weir_crowding_check(weir_core_watch *watch);

bool weir_is_crowded(int64_t now);

#endif
