/* Floors: plain copies of contiguous bytes, without weir. */
#ifndef BENCH_BASELINE_H
#define BENCH_BASELINE_H

#include "cold.h"
#include "timing.h"

#define MAX_CHANNELS 64

/* How the copies of one sample are issued. A channel is a context of weir's, or a floor's stream.
 */
typedef struct traffic {
  weir_place from, to;
  int count;       /* copy i is on channel i % channels */
  int channels;    /* if there is pageable memory, whose copies block, each has its own thread */
  bool both_ways;  /* odd channels copy back */
  bool await_each; /* rather than once at the end */
  bool fresh;      /* each sample writes to pageable memory that was never touched */
} traffic;

static inline bool traffic_goes_back(const traffic *flow, int channel) {
  return flow->both_ways && channel % 2 == 1;
}

static inline bool traffic_blocks(const traffic *flow) {
  return is_pageable(flow->from) || is_pageable(flow->to);
}

/* Such as "cpu->cuda:0". */
label traffic_name(const traffic *flow);

/* The device that drives a channel. */
weir_place traffic_driver(const traffic *flow, int channel);

typedef struct baseline {
  traffic flow;
  int64_t bytes;     /* of each copy */
  bool all_cores;    /* splits a host copy over the team */
  cold_memory *cold; /* if set, each sample reads a new piece of it in place of `src` */
  block src, dst;
  char *source; /* what the next sample reads */
  void *streams[MAX_CHANNELS];
} baseline;

/* Allocates and fills what the first four fields call for. Release it even after a failure. */
WEIR_MUST_CHECK weir_status baseline_start(baseline *base, contender *out);
void baseline_release(baseline *base);

/* After baseline_start with `all_cores`: the same copy with streaming stores in place of memcpy. */
contender baseline_streaming(baseline *base);

/* Such as "link(256 MiB)". */
label baseline_name(const baseline *base);

#endif
