/* The planner: pure functions from layouts and places to the way that a copy goes. */
#ifndef WEIR_PLAN_H
#define WEIR_PLAN_H

#include "copy/copy_kernels.h"

typedef enum weir_route {
  WEIR_ROUTE_HOST,
  WEIR_ROUTE_DEVICE,
  WEIR_ROUTE_PEER, /* one GPU reaches the other's memory */
  WEIR_ROUTE_PINNED_UP,
  WEIR_ROUTE_PINNED_DOWN,
  /* These three pass through staging slots. */
  WEIR_ROUTE_STAGED_UP,
  WEIR_ROUTE_STAGED_DOWN,
  WEIR_ROUTE_RELAY, /* between GPUs without peer access */
} weir_route;

typedef enum weir_engine { WEIR_ENGINE_DMA, WEIR_ENGINE_DMA_2D, WEIR_ENGINE_KERNEL } weir_engine;

/* Pairs of at most this many bytes, in a batch, share transfers. */
#define WEIR_PACKED_BYTES (64 * 1024)

typedef struct weir_plan {
  weir_route route;
  int remote;            /* the operand that the context's GPU reaches over a link, or -1 */
  weir_dtype link_dtype; /* what crosses the link */
  weir_loop loop; /* in the order of a slot if the route has slots, else of the destination */
} weir_plan;

static inline bool weir_route_is_staged(weir_route route) { return route >= WEIR_ROUTE_STAGED_UP; }

/* `peer` tells whether the context's GPU reaches the other's memory. */
weir_route weir_plan_route(weir_place dst, weir_place src, bool peer);

/* Plans the copy between views with at least one element. `plan->route` and `plan->remote` are
 * already set. `batched` says that other copies travel with it. */
void weir_plan_layout(weir_plan *plan, const weir_view *dst, const weir_view *src, bool batched);

int64_t weir_plan_link_bytes(const weir_plan *plan);

/* How a run of staged copies is cut up and shared out. */
typedef struct weir_pace {
  int lanes;           /* threads */
  int ahead;           /* chunks by which the stream may lead a download, or trail an upload */
  int64_t chunk_bytes; /* one transfer */
  int64_t part_bytes;  /* what a lane copies at a time */
  weir_stores stores;
} weir_pace;

/* What the pace depends on, beside the plans. */
typedef struct weir_host {
  int threads;
  bool can_demote;
  bool is_fresh; /* a download's destination has no pages yet */
} weir_host;

weir_pace weir_plan_pace(const weir_plan *plans, size_t count, weir_host host);

/* Tells whether an upload is one aligned word, which can travel inside a command. */
bool weir_plan_is_word(const weir_plan *plan);

/* What runs a simplified loop on a GPU. */
weir_engine weir_plan_engine(const weir_loop *loop, int remote);

/* The loop between one operand of `piece` and a dense slot, which takes the other's place. */
void weir_plan_leg(const weir_loop *piece, int replaced, void *slot, weir_dtype link_dtype,
                   weir_loop *leg);

#endif
