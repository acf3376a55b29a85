/* Describes a copy by validating and planning it as CopyFrom would, without running it. */
#include "indexed.h"
#include "move.h"
#include "scratch.h"
#include "validate.h"

static const char *const route_names[] = {
    [WEIR_ROUTE_HOST] = "host",
    [WEIR_ROUTE_DEVICE] = "device",
    [WEIR_ROUTE_PEER] = "peer",
    [WEIR_ROUTE_PINNED_UP] = "pinned upload",
    [WEIR_ROUTE_PINNED_DOWN] = "pinned download",
    [WEIR_ROUTE_STAGED_UP] = "staged upload",
    [WEIR_ROUTE_STAGED_DOWN] = "staged download",
    [WEIR_ROUTE_RELAY] = "relay",
};

/* Returns what crosses the link, if the plan has a scratch, or else what touches the tensor. */
static const char *engine_name(const weir_plan *plan, bool has_scratch) {
  static const char *const names[] = {"dma", "dma 2d", "kernel"};
  if (plan->route == WEIR_ROUTE_HOST) return "cpu";
  if (!has_scratch) return names[weir_plan_near_engine(plan)];
  if (weir_route_is_staged(plan->route)) return names[WEIR_ENGINE_DMA];
  weir_loop leg;
  weir_loop_assign(&leg, &plan->loop);
  weir_loop_simplify(&leg, plan->remote);
  weir_loop_set_dense(&leg, weir_plan_near(plan), leg.data[weir_plan_near(plan)], plan->link_dtype);
  return names[weir_plan_engine(&leg, plan->remote)];
}

static weir_status explain_move(const weir_storage *dst, const weir_storage *src,
                                const weir_decision *decision, weir_copy_explanation *result) {
  weir_plan plan = {.route = decision->route, .remote = decision->remote};
  weir_storages_loop(dst, src, &plan.loop);
  weir_plan_layout(&plan);
  result->link_bytes = plan.link_bytes;
  weir_plan_list pieces;
  WEIR_TRY(weir_indexed_split(&plan, 1, &pieces));
  weir_access accesses[] = {weir_storage_access(dst, true), weir_storage_access(src, false)};
  weir_work work =
      weir_move_work(decision->context->stream, pieces.items, accesses, (size_t)pieces.count);
  work.accesses.count = 2;
  result->route = route_names[plan.route];
  if (work.can_defer_outside_wait && !work.stream->capturing)
    result->scratch_bytes =
        weir_scratch_size(work.stream->place.device,
                          weir_plan_scratch(pieces.items, (size_t)pieces.count, false), false);
  result->engine = engine_name(pieces.items, result->scratch_bytes > 0);
  WEIR_ARRAY_FREE(&pieces);
  result->blocks = weir_work_blocks(&work);
  if (decision->overlaps)
    result->temporary_bytes = weir_loop_numel(&plan.loop) * weir_width(decision->dtype);
  return WEIR_OK;
}

static weir_status explain_move_to_new(const weir_storage *src, weir_place place,
                                       const weir_decision *decision,
                                       weir_copy_explanation *result) {
  weir_view view;
  WEIR_TRY(weir_view_init(&view, decision->dtype, src->rank, weir_storage_shape(src), NULL));
  view.data = src->data; /* Any address will do, since the plan is never run. */
  weir_storage dst;
  WEIR_TRY(weir_storage_init(&dst, &view));
  dst.buffer = &(weir_buffer){.place = place};
  weir_status status = explain_move(&dst, src, decision, result);
  dst.buffer = NULL;
  weir_storage_release(&dst);
  return status;
}

weir_status weir_tensor_copy_explain(const weir_tensor *dst, const weir_tensor *src,
                                     weir_place place, weir_context *ctx,
                                     weir_copy_explanation *out) {
  WEIR_NOT_NULL(out);
  weir_copy_pair pair = {(weir_tensor *)dst, src, place};
  weir_decision decision;
  WEIR_TRY(weir_copy_validate(&pair, &(weir_copy_call){.ctx = ctx}, &decision));
  weir_copy_explanation result = {sizeof result, "none", "none", .allocates = decision.allocates};
  if (!decision.is_void)
    WEIR_TRY(decision.allocates ? explain_move_to_new(&src->storage, place, &decision, &result)
                                : explain_move(&dst->storage, &src->storage, &decision, &result));
  return weir_struct_write("weir_copy_explanation", &result,
                           WEIR_SIZE_THROUGH(weir_copy_explanation, blocks), sizeof result, out);
}
