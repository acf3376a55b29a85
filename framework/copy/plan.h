/* The planner: pure functions from layouts and places to the way that a copy goes. */
#ifndef WEIR_PLAN_H
#define WEIR_PLAN_H

#include "copy/copy_kernels.h"

typedef enum weir_route {
  WEIR_ROUTE_HOST,
  WEIR_ROUTE_DEVICE,
  WEIR_ROUTE_PEER, /* One GPU reaches the other's memory. */
  WEIR_ROUTE_PINNED_UP,
  WEIR_ROUTE_PINNED_DOWN,
  /* These three pass through staging slots. */
  WEIR_ROUTE_STAGED_UP,
  WEIR_ROUTE_STAGED_DOWN,
  WEIR_ROUTE_RELAY, /* This goes between GPUs that have no peer access. */
} weir_route;

typedef enum weir_engine { WEIR_ENGINE_DMA, WEIR_ENGINE_DMA_2D, WEIR_ENGINE_KERNEL } weir_engine;

/* A link is PCIe or NVLink. The operand on its other side is remote, and the context's own is near.
 */
typedef struct weir_plan {
  weir_route route;
  int remote;            /* This is WEIR_DST or WEIR_SRC, or -1 if no link is crossed. */
  weir_dtype link_dtype; /* The data has this dtype on the link, and in a slot. */
  int64_t link_bytes;
  /* Its axes are in a slot's order if the route has slots, else in the destination's. */
  weir_loop loop;
} weir_plan;

static inline bool weir_route_is_staged(weir_route route) { return route >= WEIR_ROUTE_STAGED_UP; }

/* `peer` tells whether the context's GPU reaches the other's memory. */
weir_route weir_plan_route(weir_place dst, weir_place src, bool peer);

/* Completes a plan that has its `route`, its `remote`, and a `loop` with at least one element. */
void weir_plan_layout(weir_plan *plan);

static inline int weir_plan_near(const weir_plan *plan) {
  return WEIR_DST + WEIR_SRC - plan->remote;
}

/* A run of at most this many bytes is over so soon that a kernel may cross the link for it. */
#define WEIR_BRIEF_BYTES (256 * WEIR_KIB)

/* Returns the bytes of a run between the host and a GPU if it goes through the device scratch, or
 * else 0. `is_deferred` says that outside code is still using the tensors on the GPU. */
int64_t weir_plan_scratch(const weir_plan *plans, size_t count, bool is_deferred);

/* Returns what works on the GPU's tensor when no scratch is used. */
weir_engine weir_plan_near_engine(const weir_plan *plan);

/* How a run of staged copies is cut up and shared out. */
typedef struct weir_schedule {
  int ahead; /* The stream may lead a download, or trail an upload, by this many chunks. */
  int64_t chunk_bytes; /* One transfer moves this much. */
  int64_t part_bytes;  /* One thread copies this much at a time. */
  weir_stores stores;
} weir_schedule;

/* What the schedule depends on, beside the plans. */
typedef struct weir_host {
  int threads;
  int64_t bytes, link_bytes; /* The tensors on the host have the first, and the slots the second. */
  bool can_demote;
  bool is_fresh; /* A download's destination has no pages yet. */
} weir_host;

/* No copy across the link has more threads than this. */
#define WEIR_LINK_THREADS 16

/* Returns the threads that it usually takes to keep the link full. */
int weir_plan_threads(const weir_plan *plans, weir_host host);

weir_schedule weir_plan_schedule(bool is_upload, weir_host host);

/* Tells whether an upload is one aligned word, which can travel inside a command. */
bool weir_plan_is_word(const weir_plan *plan);

/* Chooses what runs a simplified loop on a GPU. */
weir_engine weir_plan_engine(const weir_loop *loop, int remote);

/* A staged copy has two legs, into the slot and out of it. This gives the leg in which a dense slot
 * takes the place of the operand `replaced`. */
void weir_plan_leg(const weir_loop *piece, int replaced, void *slot, weir_dtype link_dtype,
                   weir_loop *leg);

#endif
