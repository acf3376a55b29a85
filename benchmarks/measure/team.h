/* The benchmark's own threads, one per usable core, so that floors and checks owe nothing to weir's
 * workers. They sleep between loops. For the main thread only. */
#ifndef BENCH_TEAM_H
#define BENCH_TEAM_H

#include "support.h"

/* Starts the threads; the caller counts as one of `size`. */
WEIR_MUST_CHECK weir_status team_start(int size);
int team_size(void);

/* Calls `body` on ranges of `grain` that cover [0, count), and returns when all are done. */
void team_for(int64_t count, int64_t grain, weir_range_fn body, void *state);

typedef weir_status (*channel_fn)(void *state, int channel);

/* Calls `body` for each of `count` channels: on threads if `at_once`, else in turn. */
WEIR_MUST_CHECK weir_status team_channels(int count, bool at_once, channel_fn body, void *state);

#endif
