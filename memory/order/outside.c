/* Finds the parties of a piece of work and their streams, and orders the work with them. */
#include "outside.h"

#include "failure/losses.h"

bool weir_outside_host_shares(const weir_access *access) {
  const weir_buffer *buffer = access->buffer;
  if (weir_is_gpu(buffer->place) || buffer->is_host_shared) return buffer->is_host_shared;
  const weir_share *share;
  LIST_FOREACH (share, &buffer->shares, link)
    if (share->count > 0) return true;
  const weir_mapping *mapping;
  LIST_FOREACH (mapping, &buffer->mappings, link)
    if (weir_ranges_meet(mapping->range, access->range)) return true;
  return false;
}

/* A batch meets each party once, however many of its tensors that party shares. */
static weir_status add_party(weir_claim *claim, weir_party party) {
  WEIR_EACH (known, &claim->parties)
    if (known->kind == party.kind && known->device == party.device &&
        weir_library_equal(&known->library, &party.library) &&
        (party.kind == WEIR_PARTY_CURRENT || known->handle == party.handle)) {
      known->is_live |= party.is_live;
      known->is_held |= party.is_held;
      return WEIR_OK;
    }
  WEIR_TRY(WEIR_ARRAY_RESERVE(&claim->parties, 1));
  weir_stream_retain(party.home);
  claim->parties.items[claim->parties.count++] = party;
  return WEIR_OK;
}

static weir_status add_share(weir_claim *claim, const weir_share *share, weir_place place) {
  /* A call has finished with pinned memory when it returns, so no stream need wait for it. */
  weir_party party = {WEIR_PARTY_FENCE, weir_is_gpu(place) ? place.device : -1,
                      .is_live = share->count > 0};
  party.is_held = party.is_live && weir_is_gpu(place);
  if (share->home) {
    party.kind = WEIR_PARTY_HOME;
    party.home = share->home;
    party.device = share->home->place.device;
    party.handle = share->home->handle;
  } else if (share->sharing == WEIR_SHARE_CURRENT_STREAM) {
    party.kind = WEIR_PARTY_CURRENT;
    party.library = share->library;
    WEIR_TRY(add_party(claim, (weir_party){WEIR_PARTY_PREVIOUS, share->last_device,
                                           .handle = share->last_stream}));
  }
  return add_party(claim, party);
}

/* No GPU touches pageable memory, and a map or an export of host memory involves the host alone. */
static bool meets_gpu_work(const weir_work *work, const weir_buffer *buffer) {
  return buffer->place.kind != WEIR_PLACE_CPU && weir_driver_usable() &&
         (work->stream || weir_work_changes_data(work));
}

weir_status weir_outside_find(weir_work *work, const weir_access *access) {
  const weir_buffer *buffer = access->buffer;
  if (LIST_EMPTY(&buffer->shares) || !meets_gpu_work(work, buffer)) return WEIR_OK;
  weir_share *share;
  LIST_FOREACH (share, &buffer->shares, link) {
    if (share->count == 0) share->settler = work;
    work->claim->settles |= share->count == 0;
    if (share->count == 0 && !weir_exports_may_linger(buffer)) continue;
    WEIR_TRY(add_share(work->claim, share, buffer->place));
    work->claim->shares_pinned |= !weir_is_gpu(buffer->place);
    work->claim->returns_failure |= share->count > 0 && access->writes;
  }
  return WEIR_OK;
}

static weir_status find_current_stream(const weir_work *work, weir_party *party) {
  const weir_owner *owner = work->owner;
  weir_context *context = owner ? owner->context : NULL;
  bool is_capturing = owner && owner->is_capturing;
  if (!context || context->stream->place.device != party->device ||
      !weir_library_equal(&owner->library, &party->library)) {
    WEIR_TRY(party->library.current_stream(party->library.state, party->device, &party->handle));
    WEIR_TRY(weir_context_foreign(party->device, party->handle, &context, &is_capturing));
  }
  party->handle = context->stream->handle;
  if (!is_capturing) party->stream = context->stream;
  if (!is_capturing) return WEIR_OK;
  if (!party->is_live) return weir_device_drain(party->device, weir_driver.drain);
  return WEIR_FAIL(WEIR_ERROR_STATE,
                   "the current stream on cuda:%d is capturing a graph, which takes copies and ops "
                   "on that library's own device memory only",
                   party->device);
}

/* An export that has ended must not stand in the way of a capture. If its stream can't be waited
 * for, the host waits for the whole GPU instead. */
static weir_status find_fixed_stream(weir_party *party) {
  weir_stream *stream =
      party->kind == WEIR_PARTY_HOME ? party->home : weir_device_get(party->device)->fence;
  weir_status status = weir_stream_check(stream);
  if (status == WEIR_OK) party->stream = stream;
  return status == WEIR_ERROR_STATE && !party->is_live
             ? weir_device_drain(party->device, weir_driver.drain)
             : status;
}

/* The last call's stream is skipped if it is still current, or if it is capturing and so can't be
 * waited for. */
static weir_status find_previous_stream(const weir_claim *claim, weir_party *party) {
  WEIR_EACH (other, &claim->parties)
    if (other->kind == WEIR_PARTY_CURRENT && other->device == party->device &&
        other->handle == party->handle)
      return WEIR_OK;
  weir_context *context;
  bool is_capturing;
  WEIR_TRY(weir_context_foreign(party->device, party->handle, &context, &is_capturing));
  if (!is_capturing) party->stream = context->stream;
  return WEIR_OK;
}

static weir_status find_streams(const weir_work *work) {
  weir_claim *claim = work->claim;
  uint64_t gpus = claim->shares_pinned ? weir_devices_in_use() : 0;
  for (int i = 0; i < claim->parties.count; i++) {
    weir_party party = claim->parties.items[i];
    for (uint64_t left = party.device < 0 ? gpus : 0; left; left &= left - 1) {
      party.device = __builtin_ctzll(left);
      WEIR_TRY(weir_place_start(weir_cuda(party.device)));
      WEIR_TRY(add_party(claim, party));
    }
  }
  WEIR_EACH (party, &claim->parties) {
    if (party->device < 0 || party->kind == WEIR_PARTY_PREVIOUS) continue;
    WEIR_TRY(party->kind == WEIR_PARTY_CURRENT ? find_current_stream(work, party)
                                               : find_fixed_stream(party));
  }
  WEIR_EACH (party, &claim->parties)
    if (party->kind == WEIR_PARTY_PREVIOUS) WEIR_TRY(find_previous_stream(claim, party));
  return WEIR_OK;
}

weir_status weir_outside_wait_for(weir_work *work, weir_stream *waiter) {
  weir_claim *claim = work->claim;
  WEIR_EACH (party, &claim->parties) {
    /* A stream's own work needs no mark, unless later calls must find it in a pending list. */
    if (!party->stream || (party->stream == waiter && !claim->settles)) continue;
    if (!party->mark.timeline) WEIR_TRY(weir_stream_mark(party->stream, &party->mark));
    WEIR_TRY(weir_is_cuda_stream(waiter) ? weir_stream_wait_mark(waiter, party->mark)
                                         : weir_marks_add(&claim->waits, party->mark));
    WEIR_TRY(weir_losses_add_source(work, party->mark));
  }
  claim->has_met_outside = true;
  return WEIR_OK;
}

weir_status weir_outside_begin(weir_work *work) {
  weir_claim *claim = work->claim;
  WEIR_TRY(find_streams(work));
  bool is_idle = true;
  if (work->can_defer_outside_wait && !claim->shares_pinned)
    WEIR_EACH (party, &claim->parties)
      if (is_idle && party->stream && party->stream != work->stream &&
          party->kind != WEIR_PARTY_FENCE)
        WEIR_TRY(weir_driver.stream_query(party->device, party->stream->handle, &is_idle));
  claim->outside_is_deferred = !is_idle;
  return is_idle ? weir_outside_wait_for(work, work->stream) : WEIR_OK;
}

/* Where outside code can't be made to wait for the work, the host waits in its place. */
void weir_outside_hold_until(const weir_work *work, weir_mark end) {
  WEIR_EACH (party, &work->claim->parties)
    if (party->is_held && weir_stream_wait_mark(party->stream, end) != WEIR_OK)
      weir_ignore(weir_mark_wait(end));
}

/* What the ended exports left behind becomes pending work, after which their share is over. */
static bool settle(const weir_claim *claim, weir_buffer *buffer) {
  WEIR_EACH (party, &claim->parties)
    if (party->mark.timeline && weir_buffer_enter_outside_work(buffer, party->mark) != WEIR_OK)
      return false;
  return true;
}

void weir_outside_end(const weir_work *work, weir_buffer *buffer, struct weir_share_list *ended) {
  const weir_claim *claim = work->claim;
  if (!claim->has_met_outside || !meets_gpu_work(work, buffer)) return;
  for (weir_share *share = LIST_FIRST(&buffer->shares), *next; share; share = next) {
    next = LIST_NEXT(share, link);
    WEIR_EACH (party, &claim->parties)
      if (party->kind == WEIR_PARTY_CURRENT && party->device == share->last_device &&
          weir_library_equal(&party->library, &share->library))
        share->last_stream = party->handle;
    if (share->settler != work || !settle(claim, buffer)) continue;
    LIST_REMOVE(share, link);
    LIST_INSERT_HEAD(ended, share, link);
  }
}
