/* Floors: plain copies of contiguous bytes, without weir. */
#ifndef BENCH_BASELINE_H
#define BENCH_BASELINE_H

#include "block.h"
#include "measure.h"

#define MAX_LANES 64

/* How the copies of one sample are issued. A lane is a context, or a stream. */
typedef struct traffic {
  weir_place from, to;
  int count;       /* copy i is on lane i % lanes */
  int lanes;       /* if there is pageable memory, whose copies block, each has its own thread */
  bool both_ways;  /* odd lanes copy back */
  bool await_each; /* rather than once at the end */
  bool fresh;      /* each sample writes to pageable memory that was never touched */
} traffic;

static inline bool traffic_goes_back(const traffic *flow, int lane) {
  return flow->both_ways && lane % 2 == 1;
}

static inline bool traffic_blocks(const traffic *flow) {
  return is_pageable(flow->from) || is_pageable(flow->to);
}

/* Such as "cpu->cuda:0". */
label traffic_name(const traffic *flow);

/* The device that drives a lane. */
weir_place traffic_driver(const traffic *flow, int lane);

typedef struct baseline {
  traffic flow;
  int64_t bytes;  /* of each copy */
  bool all_cores; /* splits a host copy over the team */
  block src, dst;
  void *streams[MAX_LANES];
} baseline;

/* Allocates and fills what the first three fields call for. Release it even after a failure. */
WEIR_MUST_CHECK weir_status baseline_start(baseline *base, contender *out);
void baseline_release(baseline *base);

/* Such as "link(256 MiB)". */
label baseline_name(const baseline *base);

#endif
