/* The worker threads behind large CPU work. All calls are thread-safe. */
#ifndef WEIR_THREADS_H
#define WEIR_THREADS_H

#include <weir/status.h>

#define WEIR_MAX_THREADS 256

/* The most threads that one call uses, the caller included: the cores that the affinity mask and
 * CPU quota allow, capped by weir_set_num_threads or else by WEIR_NUM_THREADS. */
WEIR_API int weir_num_threads(void);

/* Caps the threads at 1 to WEIR_MAX_THREADS. 0 restores the default. */
WEIR_API WEIR_MUST_CHECK weir_status weir_set_num_threads(int count);

typedef void (*weir_range_fn)(void *state, int64_t begin, int64_t end);

/* Calls `body` on the ranges [0, grain), [grain, 2 * grain), ... that cover [0, count), on the
 * caller and on whichever workers are free, and returns when all are done. Ranges must not wait
 * for each other. A grain below 1 counts as 1. */
WEIR_API void weir_parallel_for(int64_t count, int64_t grain, weir_range_fn body, void *state);

#endif
