/* Chooses a copy's route, the dtype on the link, the engine, and how staging is shared out. */
#include "plan.h"

#include "staging.h"

/* Narrower rows than this run far below link speed as a 2D copy. */
enum { WIDE_ROW = 512 };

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

void weir_plan_layout(weir_plan *plan, const weir_view *dst, const weir_view *src, bool batched) {
  weir_loop *loop = &plan->loop;
  weir_loop_init(loop, (const weir_view *[]){dst, src}, 2);
  int far = plan->remote < 0 ? WEIR_SRC : plan->remote, near = WEIR_DST + WEIR_SRC - far;
  plan->link_dtype = loop->dtype[far];
  if (!weir_route_is_staged(plan->route)) return;

  /* The host does all the work for a packed pair, which leaves the GPU plain bytes to move.
   * Otherwise it only gathers and narrows, and the GPU, which is faster at it, does the rest. */
  bool packed = batched && plan->route != WEIR_ROUTE_RELAY &&
                weir_loop_numel(loop) * weir_width(loop->dtype[near]) <= WEIR_PACKED_BYTES;
  if (packed || weir_width(loop->dtype[near]) < weir_width(plan->link_dtype))
    plan->link_dtype = loop->dtype[near];
  if ((packed ? near : far) != WEIR_DST) weir_loop_simplify(loop, WEIR_SRC);
}

int64_t weir_plan_link_bytes(const weir_plan *plan) {
  return plan->remote < 0 ? 0 : weir_loop_numel(&plan->loop) * weir_width(plan->link_dtype);
}

static int64_t clamp_power(int64_t bytes, int64_t least, int64_t most) {
  while (least < most && 2 * least <= bytes) least *= 2;
  return least;
}

static weir_stores choose_stores(bool is_upload, int64_t bytes, int threads, weir_host host) {
  /* A fresh page is in the cache already, since the kernel has just cleared it. */
  if (!is_upload && (bytes < 8 * WEIR_MIB || host.is_fresh)) return WEIR_STORES_CACHED;
  if (!is_upload) return threads == 1 ? WEIR_STORES_DRAINED : WEIR_STORES_STREAMED;
  /* The link reads slowly out of the cores' own caches. Demoting spares the memory bus too, but
   * halves a core's speed, so only a large team can afford it. */
  return host.can_demote && threads >= 14 ? WEIR_STORES_DEMOTED : WEIR_STORES_STREAMED;
}

weir_schedule weir_plan_schedule(const weir_plan *plans, size_t count, weir_host host) {
  int64_t link_bytes = 0, host_bytes = 0;
  for (const weir_plan *plan = plans; plan < plans + count; plan++) {
    link_bytes += weir_plan_link_bytes(plan);
    host_bytes += weir_loop_numel(&plan->loop) * weir_width(plan->loop.dtype[plan->remote]);
  }
  bool is_upload = plans->remote == WEIR_SRC;
  weir_schedule schedule = {.ahead = is_upload ? 8 : 4};
  schedule.threads = (int)weir_max(1, weir_min(host_bytes / (128 * WEIR_KIB), host.threads));
  if (host_bytes < WEIR_MIB / 2) schedule.threads = 1; /* It is done before a worker would wake. */
  schedule.chunk_bytes = clamp_power(link_bytes / 4, 128 * WEIR_KIB, WEIR_SLOT_BYTES);
  if (!is_upload && schedule.threads == 1) {
    /* A lone thread reads faster from the small part of the cache that the link writes into. */
    schedule.ahead = 2;
    schedule.chunk_bytes = weir_min(schedule.chunk_bytes, WEIR_MIB);
  }
  schedule.part_bytes = schedule.threads == 1 ? WEIR_SLOT_BYTES
                                              : clamp_power(link_bytes / schedule.threads / 8,
                                                            64 * WEIR_KIB, 512 * WEIR_KIB);
  schedule.stores = choose_stores(is_upload, host_bytes, schedule.threads, host);
  return schedule;
}

weir_engine weir_plan_engine(const weir_loop *loop, int remote) {
  const weir_axis *row = &loop->axis[0], *rows = &loop->axis[1];
  int64_t size = weir_width(loop->dtype[WEIR_DST]), row_bytes = row->size * size;
  if (loop->dtype[WEIR_DST] != loop->dtype[WEIR_SRC] || row->stride[WEIR_DST] != size ||
      row->stride[WEIR_SRC] != size || loop->rank > 2)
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
