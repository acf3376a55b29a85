/* Chooses a copy's route, the dtype on the link, the engine, and how staging is shared out. */
#include "plan.h"

#include "staging.h"

/* Narrower rows than this run far below link speed as a 2D copy. */
enum { WIDE_ROW = 512 };

/* The link idles between transfers, so pieces that average less than this share theirs, unless they
 * are few. */
#define FEW_TRANSFERS 8
#define OWN_TRANSFER_BYTES (1024 * WEIR_KIB)

/* This many threads keep the link full with plain bytes. It takes more if they also gather,
 * convert, or wait for new pages. */
#define UPLOAD_THREADS 12
#define DOWNLOAD_THREADS 8

/* A thread copies at most this much at a time, so that the caller soon attends to the stream. */
#define PART_BYTES (256 * WEIR_KIB)

/* These count the chunks that are on their way between the threads and the GPU. */
#define UPLOADS_AHEAD 10
#define DOWNLOADS_AHEAD 6

/* A team of this size can afford to demote. */
#define DEMOTING_THREADS 10

/* Smaller chunks cost more in transfers than they gain by starting the link sooner. */
#define LEAST_CHUNK_BYTES WEIR_MIB

weir_route weir_plan_route(weir_place dst, weir_place src, bool peer) {
  static const weir_route routes[3][3] = {
      [WEIR_PLACE_CPU] = {WEIR_ROUTE_HOST, WEIR_ROUTE_HOST, WEIR_ROUTE_STAGED_DOWN},
      [WEIR_PLACE_PINNED] = {WEIR_ROUTE_HOST, WEIR_ROUTE_HOST, WEIR_ROUTE_PINNED_DOWN},
      [WEIR_PLACE_CUDA] = {WEIR_ROUTE_STAGED_UP, WEIR_ROUTE_PINNED_UP, WEIR_ROUTE_DEVICE},
  };
  weir_route route = routes[dst.kind][src.kind];
  if (route != WEIR_ROUTE_DEVICE || dst.device == src.device) return route;
  return peer ? WEIR_ROUTE_PEER : WEIR_ROUTE_RELAY;
}

bool weir_plan_is_word(const weir_plan *plan) {
  const weir_loop *loop = &plan->loop;
  if (plan->route != WEIR_ROUTE_STAGED_UP || loop->axis[0].size > 4) return false;
  int64_t bytes = weir_loop_numel(loop) * weir_width(loop->dtype[WEIR_DST]);
  return bytes <= 4 && bytes != 3 && plan->link_dtype == loop->dtype[WEIR_DST] &&
         ((uintptr_t)loop->data[WEIR_DST] & (uintptr_t)(bytes - 1)) == 0 &&
         weir_loop_is_dense(loop, WEIR_DST);
}

void weir_plan_layout(weir_plan *plan) {
  weir_loop *loop = &plan->loop;
  weir_loop_simplify(loop, WEIR_DST);
  int remote = plan->remote < 0 ? WEIR_SRC : plan->remote, near = WEIR_DST + WEIR_SRC - remote;
  plan->link_dtype = loop->dtype[remote];
  int64_t count = plan->remote < 0 ? 0 : weir_loop_numel(loop);
  plan->link_bytes = count * weir_width(plan->link_dtype);
  if (!weir_route_is_staged(plan->route)) return;

  /* The host only gathers and narrows, and the GPU, which is faster at it, does the rest. */
  if (weir_width(loop->dtype[near]) < weir_width(plan->link_dtype))
    plan->link_dtype = loop->dtype[near];
  plan->link_bytes = count * weir_width(plan->link_dtype);
  if (remote == WEIR_SRC && (loop->rank > 1 || loop->axis[0].stride[WEIR_SRC] < 0))
    weir_loop_simplify(loop, WEIR_SRC);
}

weir_engine weir_plan_near_engine(const weir_plan *plan) {
  if (!weir_route_is_staged(plan->route)) return weir_plan_engine(&plan->loop, plan->remote);
  weir_loop leg;
  weir_plan_leg(&plan->loop, plan->remote, plan->loop.data[plan->remote], plan->link_dtype, &leg);
  return weir_plan_engine(&leg, plan->remote);
}

/* A kernel must cross the link for indexed rows of pinned memory, and can go straight to the
 * tensor. */
static bool has_pinned_rows(const weir_plan *plan) {
  const weir_loop *loop = &plan->loop;
  return !weir_route_is_staged(plan->route) && loop->shifts[plan->remote].table &&
         loop->axis[0].stride[WEIR_DST] == weir_element_size(loop, WEIR_DST) &&
         loop->axis[0].stride[WEIR_SRC] == weir_element_size(loop, WEIR_SRC);
}

int64_t weir_plan_scratch(const weir_plan *plans, size_t count, bool is_deferred) {
  int64_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes += plans[i].link_bytes;
  if (bytes <= WEIR_BRIEF_BYTES) return 0;
  /* The pieces of a slot cross in one transfer only if they stay together on the GPU. */
  bool pays = is_deferred || (weir_route_is_staged(plans->route) &&
                              bytes < ((int64_t)count - FEW_TRANSFERS) * OWN_TRANSFER_BYTES);
  for (size_t i = 0; i < count && !pays; i++)
    pays = weir_plan_near_engine(&plans[i]) == WEIR_ENGINE_KERNEL && !has_pinned_rows(&plans[i]);
  return pays ? bytes : 0;
}

static int64_t clamp_power(int64_t bytes, int64_t least, int64_t most) {
  while (least < most && 2 * least <= bytes) least *= 2;
  return least;
}

static weir_stores choose_stores(bool is_upload, weir_host host) {
  /* A fresh page is in the cache already, since the system has just cleared it. */
  if (!is_upload && (host.bytes < 8 * WEIR_MIB || host.is_fresh)) return WEIR_STORES_CACHED;
  if (!is_upload) return host.threads == 1 ? WEIR_STORES_DRAINED : WEIR_STORES_STREAMED;
  /* The link reads slowly out of the cores' own caches. Demoting spares the memory bus too, but
   * halves a core's speed, so only a large team can afford it. */
  bool demotes = host.can_demote && host.threads >= DEMOTING_THREADS;
  return demotes ? WEIR_STORES_DEMOTED : WEIR_STORES_STREAMED;
}

int weir_plan_threads(const weir_plan *plans, weir_host host) {
  bool is_plain = host.bytes == host.link_bytes && weir_loop_is_dense(&plans->loop, plans->remote);
  if (!is_plain || host.is_fresh) return WEIR_LINK_THREADS;
  return plans->remote == WEIR_SRC ? UPLOAD_THREADS : DOWNLOAD_THREADS;
}

weir_schedule weir_plan_schedule(bool is_upload, weir_host host) {
  weir_schedule schedule = {.ahead = is_upload ? UPLOADS_AHEAD : DOWNLOADS_AHEAD,
                            .stores = choose_stores(is_upload, host)};
  schedule.chunk_bytes = clamp_power(host.link_bytes / 4, LEAST_CHUNK_BYTES, WEIR_SLOT_BYTES);
  if (!is_upload && host.threads == 1) {
    /* A lone thread reads faster from the small part of the cache that the link writes into. */
    schedule.ahead = 2;
    schedule.chunk_bytes = weir_min(schedule.chunk_bytes, WEIR_MIB);
  }
  schedule.part_bytes = clamp_power(host.link_bytes / host.threads / 8, 64 * WEIR_KIB, PART_BYTES);
  /* Threads that fault on the same huge page each clear one, so each gets a page to itself. */
  if (host.is_fresh && host.threads > 1) {
    schedule.chunk_bytes = WEIR_SLOT_BYTES / weir_max(host.bytes / host.link_bytes, 1);
    schedule.ahead = 2 * DOWNLOADS_AHEAD;
  }
  if (host.is_fresh || host.threads == 1) schedule.part_bytes = schedule.chunk_bytes;
  return schedule;
}

weir_engine weir_plan_engine(const weir_loop *loop, int remote) {
  const weir_axis *row = &loop->axis[0], *rows = &loop->axis[1];
  int64_t size = weir_width(loop->dtype[WEIR_DST]), row_bytes = row->size * size;
  if (loop->dtype[WEIR_DST] != loop->dtype[WEIR_SRC] || row->stride[WEIR_DST] != size ||
      row->stride[WEIR_SRC] != size || loop->rank > 2 || weir_loop_is_indexed(loop))
    return WEIR_ENGINE_KERNEL;
  if (loop->rank == 1) return WEIR_ENGINE_DMA;
  int64_t dst_pitch = rows->stride[WEIR_DST], src_pitch = rows->stride[WEIR_SRC];
  bool pitched = remote >= 0 && row_bytes >= WIDE_ROW && src_pitch >= row_bytes &&
                 weir_max(dst_pitch, src_pitch) <= INT32_MAX;
  return pitched ? WEIR_ENGINE_DMA_2D : WEIR_ENGINE_KERNEL;
}

void weir_plan_leg(const weir_loop *piece, int replaced, void *slot, weir_dtype link_dtype,
                   weir_loop *leg) {
  weir_loop_assign(leg, piece);
  weir_loop_set_dense(leg, replaced, slot, link_dtype);
  if (leg->rank > 1 || leg->axis[0].stride[WEIR_DST] < 0) weir_loop_simplify(leg, WEIR_DST);
}
