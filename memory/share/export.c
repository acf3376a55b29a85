/* Begins and ends exports, and keeps track of the outside work that they may have left behind. */
#include "order/work.h"
#include "share.h"

/* The library's lock guards these. */
uint64_t weir_exports_ended;
static uint64_t
    settled[WEIR_MAX_DEVICES]; /* The work that this many exports left on a GPU is over. */
static uint64_t pinned_users;  /* These GPUs were in use when an export of pinned memory ended. */

uint64_t weir_exports_gpus(weir_place place) {
  return weir_is_gpu(place)                ? (uint64_t)1 << place.device
         : place.kind == WEIR_PLACE_PINNED ? pinned_users
                                           : 0;
}

bool weir_exports_may_linger(const weir_buffer *buffer) {
  if (buffer->export_ended == 0 || !weir_driver_usable()) return false;
  for (uint64_t left = weir_exports_gpus(buffer->place); left; left &= left - 1)
    if (settled[__builtin_ctzll(left)] < buffer->export_ended) return true;
  return false;
}

void weir_exports_settle(int device, uint64_t ended) {
  if (settled[device] < ended) settled[device] = ended;
}

static bool has_same_terms(const weir_share *a, const weir_share *b) {
  return a->sharing == b->sharing && weir_library_equal(&a->library, &b->library) &&
         a->last_stream == b->last_stream && a->last_device == b->last_device &&
         (!a->home || !b->home ||
          (a->home->handle == b->home->handle && weir_place_equal(a->home->place, b->home->place)));
}

typedef struct handover {
  weir_share *fresh; /* This is NULL once the buffer has taken it. */
  weir_share *joined;
} handover;

static weir_outcome add_share(weir_work *work, void *state) {
  handover *self = state;
  weir_buffer *buffer = work->accesses.items->buffer;
  weir_share *share, *same = NULL;
  bool has_other_home = false;
  weir_lock();
  LIST_FOREACH (share, &buffer->shares, link)
    if (has_same_terms(share, self->fresh))
      same = share;
    else
      has_other_home |= share->home && self->fresh->home && share->count > 0;
  if (same) {
    same->count++;
    same->settler = NULL;
    self->joined = same;
  } else if (!has_other_home) {
    LIST_INSERT_HEAD(&buffer->shares, self->fresh, link);
    self->joined = self->fresh;
    self->fresh = NULL;
  }
  weir_unlock();
  if (self->joined) return weir_ran(WEIR_OK);
  return weir_refused(WEIR_FAIL(WEIR_ERROR_INVALID, "this memory already has another home stream"));
}

/* Gives the stream that must wait for device memory's pending work. For host memory the host waits.
 */
static weir_status find_consumer(const weir_share *share, weir_place place, weir_stream **out) {
  *out = NULL;
  if (!weir_is_gpu(place)) return WEIR_OK;
  *out = share->home ? share->home : weir_device_get(place.device)->fence;
  if (share->sharing == WEIR_SHARE_CURRENT_STREAM) {
    weir_context *context;
    WEIR_TRY(weir_context_foreign(place.device, share->last_stream, &context, &(bool){false}));
    *out = context->stream;
  }
  return weir_stream_check(*out);
}

weir_status weir_export_begin(weir_access access, const weir_share_options *options,
                              weir_export *out) {
  weir_place place = access.buffer->place;
  if (weir_is_gpu(place)) WEIR_TRY(weir_place_check(place));
  handover self = {NULL, NULL};
  WEIR_TRY(weir_share_create(options, place, &self.fresh));
  weir_work work = {WEIR_WORK_OBSERVE, .accesses = {&access, 1}, .body = add_share, &self};
  weir_status status = find_consumer(self.fresh, place, &work.stream);
  if (status == WEIR_OK) status = weir_work_run(&work).status;
  weir_share_free(self.fresh);
  if (!self.joined) return status;
  /* The owner's later work doesn't wait for the consumer's, so its deleter has to. */
  if (place.kind != WEIR_PLACE_CPU && access.buffer->deleter)
    weir_buffer_count_import(access.buffer);
  weir_export exported = {weir_buffer_retain(access.buffer), self.joined};
  if (status == WEIR_OK)
    *out = exported;
  else
    weir_export_end(exported);
  return status;
}

static void end_export(void *argument) {
  const weir_export *self = argument;
  weir_buffer *buffer = self->buffer;
  weir_share *share = self->share;
  bool is_settled = buffer->place.kind == WEIR_PLACE_CPU || !weir_driver_usable();
  /* All that a home stream has queued is known, so it becomes pending work like any other. */
  weir_mark end = {0};
  if (!is_settled && share->home)
    is_settled =
        weir_stream_check(share->home) == WEIR_OK && weir_stream_mark(share->home, &end) == WEIR_OK;
  uint64_t gpus = is_settled || weir_is_gpu(buffer->place) ? 0 : weir_devices_in_use();
  weir_lock();
  if (end.timeline) is_settled = weir_buffer_enter_outside_work(buffer, end) == WEIR_OK;
  if (!is_settled) {
    pinned_users |= gpus;
    buffer->export_ended = ++weir_exports_ended;
  }
  share->settler = NULL;
  /* The last export of a home stream covers the earlier ones, even those that ended in a capture.
   */
  bool is_over = --share->count == 0 && is_settled;
  if (is_over) LIST_REMOVE(share, link);
  weir_unlock();
  if (is_over) weir_share_free(share);
  weir_buffer_release(buffer);
}

void weir_export_end(weir_export exported) { weir_call_out(end_export, &exported); }
