/* Checks one pair of a copy, and decides its destination, its context and its route. */
#include "validate.h"

#include "dispatch.h"
#include "peers.h"

/* Says why `dst` can't be given new storage, or returns NULL if it can. */
static const char *attachment(const weir_tensor *dst) {
  const weir_buffer *buffer = dst->storage.buffer;
  if (dst->is_view) return "is a view";
  if (buffer->kind == WEIR_BUFFER_WRAPPED) return "wraps memory shared with outside code";
  if (buffer->references > 1) return "is viewed, shared by an export, or captured in a graph";
  return weir_buffer_is_mapped(buffer) ? "is mapped" : NULL;
}

static weir_status judge_destination(const weir_copy_pair *pair, weir_decision *out) {
  const weir_tensor *dst = pair->dst;
  const weir_storage *have = &dst->storage, *want = &pair->src->storage;
  const weir_buffer *buffer = have->buffer;
  WEIR_TRY(weir_tensor_check_writable(dst, "`dst`"));
  out->allocates =
      !buffer || !weir_place_equal(buffer->place, pair->place) || have->rank != want->rank ||
      memcmp(weir_storage_shape(have), weir_storage_shape(want), have->rank * sizeof(int64_t)) != 0;
  const char *reason = out->allocates && buffer ? attachment(dst) : NULL;
  WEIR_REQUIRE(!reason,
               "`dst` is %s at %s but the copy gives %s at %s, and `dst` can't get new storage "
               "because it %s",
               weir_tensor_shape_name(dst).text, weir_place_name(buffer->place).text,
               weir_tensor_shape_name(pair->src).text, weir_place_name(pair->place).text, reason);
  out->dtype = out->allocates && !dst->has_dtype ? want->dtype : have->dtype;
  bool is_itself = !out->allocates && weir_storages_identical(have, want);
  out->is_void = weir_storage_numel(want) == 0 || is_itself;
  out->overlaps = !out->allocates && !out->is_void && weir_storages_overlap(have, want);
  return weir_conversion_check(want->dtype, out->dtype);
}

static weir_status choose_context(weir_place to, weir_place from, weir_context *ctx,
                                  weir_context **out) {
  weir_place gpu = weir_is_gpu(to) ? to : from;
  if (!ctx) return weir_context_current(weir_is_gpu(gpu) ? gpu : weir_cpu(), out);
  weir_place at = ctx->stream->place;
  bool two_gpus = weir_is_gpu(to) && weir_is_gpu(from) && to.device != from.device;
  WEIR_REQUIRE(
      !weir_is_gpu(gpu) || weir_place_equal(at, gpu) || (two_gpus && weir_place_equal(at, from)),
      "a copy from %s to %s needs a context of %s%s%s, but this one is of %s",
      weir_place_name(from).text, weir_place_name(to).text, weir_place_name(gpu).text,
      two_gpus ? " or " : "", two_gpus ? weir_place_name(from).text : "", weir_place_name(at).text);
  *out = ctx;
  return WEIR_OK;
}

static weir_status check_capturable(const weir_copy_pair *pair, const weir_decision *decision) {
  if (decision->route == WEIR_ROUTE_HOST || weir_route_is_staged(decision->route))
    return WEIR_FAIL(WEIR_ERROR_STATE,
                     "a copy from %s to %s can't be captured, since the host takes part in it: a "
                     "graph takes copies among pinned and device memory, but no pageable ones",
                     weir_place_name(weir_tensor_place(pair->src)).text,
                     weir_place_name(pair->place).text);
  if (decision->allocates && pair->dst->storage.buffer)
    return WEIR_FAIL(WEIR_ERROR_STATE, "a copy that replaces `dst`'s storage can't be captured: "
                                       "its data would be gone before any replay");
  return WEIR_OK;
}

static weir_status choose_route(const weir_copy_pair *pair, weir_decision *out) {
  const weir_place places[] = {pair->place, pair->src->storage.buffer->place};
  weir_place at = out->context->stream->place;
  int remote = weir_place_equal(at, places[WEIR_DST]) ? WEIR_SRC : WEIR_DST;
  bool peer = false;
  if (weir_plan_route(places[WEIR_DST], places[WEIR_SRC], false) == WEIR_ROUTE_RELAY) {
    /* Peer access covers weir's pool only. */
    const weir_tensor *tensor = remote == WEIR_SRC ? pair->src : out->allocates ? NULL : pair->dst;
    if (!tensor || tensor->storage.buffer->kind == WEIR_BUFFER_OWNED)
      WEIR_TRY(weir_peer_is_reachable(at.device, places[remote].device, &peer));
  }
  out->route = weir_plan_route(places[WEIR_DST], places[WEIR_SRC], peer);
  out->remote = out->route == WEIR_ROUTE_HOST || out->route == WEIR_ROUTE_DEVICE ? -1 : remote;
  return out->context->stream->capturing ? check_capturable(pair, out) : WEIR_OK;
}

static weir_status join_owners_capture(const weir_copy_pair *pair, const weir_owner *owner,
                                       weir_decision *out) {
  WEIR_TRY(weir_owner_check_capture(owner, pair->src->storage.buffer));
  WEIR_TRY(weir_owner_check_capture(
      owner, out->allocates || out->overlaps ? NULL : pair->dst->storage.buffer));
  out->context = owner->context;
  return WEIR_OK;
}

weir_status weir_copy_validate(const weir_copy_pair *pair, weir_copy_call *call,
                               weir_decision *out) {
  WEIR_REQUIRE(pair->dst, "`dst` is NULL");
  WEIR_TRY(weir_tensor_check_storage(pair->src, "`src`"));
  WEIR_TRY(weir_place_check(pair->place));
  WEIR_TRY(judge_destination(pair, out));
  WEIR_TRY(choose_context(pair->place, pair->src->storage.buffer->place, call->ctx, &out->context));
  WEIR_TRY(weir_dispatch_owner(&call->owner, out->context, pair->dst->storage.buffer));
  WEIR_TRY(weir_dispatch_owner(&call->owner, out->context, pair->src->storage.buffer));
  if (call->owner.is_capturing)
    WEIR_TRY(join_owners_capture(pair, &call->owner, out));
  else if (out->context != call->checked)
    WEIR_TRY(weir_dispatch_check(out->context));
  call->checked = out->context;
  return choose_route(pair, out);
}

weir_status weir_copy_connect(const weir_copy_pair *pair, weir_decision *decision) {
  if (decision->route != WEIR_ROUTE_PEER) return WEIR_OK;
  const weir_stream *stream = decision->context->stream;
  weir_place remote = decision->remote == WEIR_SRC ? weir_tensor_place(pair->src) : pair->place;
  bool reachable;
  WEIR_TRY(weir_peer_connect(stream->place.device, remote.device, &reachable));
  if (!reachable) decision->route = WEIR_ROUTE_RELAY;
  return stream->capturing ? check_capturable(pair, decision) : WEIR_OK;
}
