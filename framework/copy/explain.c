#include "order/work.h"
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

static const char *engine_name(const weir_plan *plan) {
  static const char *const names[] = {"dma", "dma 2d", "kernel"};
  if (plan->route == WEIR_ROUTE_HOST) return "cpu";
  weir_loop leg = plan->loop;
  if (weir_route_is_staged(plan->route))
    weir_plan_leg(&plan->loop, plan->remote, plan->loop.data[plan->remote], plan->link_dtype, &leg);
  return names[weir_plan_engine(&leg, plan->remote)];
}

static bool is_exposed(const weir_tensor *tensor) {
  weir_access access = weir_storage_access(&tensor->storage, false);
  weir_lock();
  bool exposed = weir_access_is_exposed(&access);
  weir_unlock();
  return exposed;
}

static bool blocks(const weir_copy_pair *pair, const weir_decision *decision) {
  if (decision->route == WEIR_ROUTE_STAGED_UP || decision->route == WEIR_ROUTE_STAGED_DOWN)
    return true;
  if (decision->route == WEIR_ROUTE_HOST && !decision->context->stream->queue) return true;
  return is_exposed(pair->src) || (!decision->allocates && is_exposed(pair->dst));
}

weir_status weir_tensor_copy_explain(const weir_tensor *dst, const weir_tensor *src,
                                     weir_place place, weir_context *ctx,
                                     weir_copy_explanation *out) {
  WEIR_NOT_NULL(out);
  weir_copy_pair pair = {(weir_tensor *)dst, src, place};
  weir_decision decision;
  WEIR_TRY(weir_copy_validate(&pair, ctx, NULL, &decision));
  weir_copy_explanation result = {sizeof result, "none", "none", .allocates = decision.allocates};
  if (!decision.is_void) {
    const weir_view *from = &src->storage.view;
    weir_view to = dst->storage.view;
    if (decision.allocates) {
      WEIR_TRY(weir_view_init(&to, decision.dtype, from->rank, from->shape, NULL));
      to.data = from->data; /* any address will do: the plan is never run */
    }
    weir_plan plan = {.route = decision.route, .remote = decision.remote};
    weir_plan_layout(&plan, &to, from, false);
    result.route = route_names[plan.route];
    result.engine = engine_name(&plan);
    result.link_bytes = weir_plan_link_bytes(&plan);
    result.blocks = blocks(&pair, &decision);
    if (decision.overlaps)
      result.temporary_bytes = weir_view_numel(from) * weir_width(decision.dtype);
  }
  return weir_struct_write("weir_copy_explanation", &result, sizeof result, sizeof result, out);
}
