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

/* Pairs of at most this many bytes, in a batch, share transfers. */
#define WEIR_PACKED_BYTES (64 * 1024)

/* A link is PCIe or NVLink. The operand on its other side is remote, and the context's own is near.
 */
typedef struct weir_plan {
  weir_route route;
  int remote;            /* This is WEIR_DST or WEIR_SRC, or -1 if no link is crossed. */
  weir_dtype link_dtype; /* The data has this dtype on the link, and in a slot. */
  weir_loop
      loop; /* Its axes are in a slot's order if the route has slots, else in the destination's. */
} weir_plan;

static inline bool weir_route_is_staged(weir_route route) { return route >= WEIR_ROUTE_STAGED_UP; }

/* `peer` tells whether the context's GPU reaches the other's memory. */
weir_route weir_plan_route(weir_place dst, weir_place src, bool peer);

/* Plans the copy between views with at least one element. `plan->route` and `plan->remote` are
 * already set. `batched` says that other copies travel with it. */
void weir_plan_layout(weir_plan *plan, const weir_view *dst, const weir_view *src, bool batched);

int64_t weir_plan_link_bytes(const weir_plan *plan);

/* How a run of staged copies is cut up and shared out. */
typedef struct weir_schedule {
  int threads;
  int ahead; /* The stream may lead a download, or trail an upload, by this many chunks. */
  int64_t chunk_bytes; /* One transfer moves this much. */
  int64_t part_bytes;  /* One thread copies this much at a time. */
  weir_stores stores;
} weir_schedule;

/* What the schedule depends on, beside the plans. */
typedef struct weir_host {
  int threads;
  bool can_demote;
  bool is_fresh; /* A download's destination has no pages yet. */
} weir_host;

weir_schedule weir_plan_schedule(const weir_plan *plans, size_t count, weir_host host);

/* Tells whether an upload is one aligned word, which can travel inside a command. */
bool weir_plan_is_word(const weir_plan *plan);

/* Chooses what runs a simplified loop on a GPU. */
weir_engine weir_plan_engine(const weir_loop *loop, int remote);

/* A staged copy has two legs, into the slot and out of it. This gives the leg in which a dense slot
 * takes the place of the operand `replaced`. */
void weir_plan_leg(const weir_loop *piece, int replaced, void *slot, weir_dtype link_dtype,
                   weir_loop *leg);

#endif
