/* Begins and ends the sharing of memory with outside code, by a wrap, a map or an export. */
#include "share.h"

#include <stdlib.h>

#include "order/work.h"

weir_status weir_share_options_read(const weir_share_options *given, weir_place place,
                                    weir_share_options *out) {
  WEIR_TRY(weir_struct_read("weir_share_options", given,
                            WEIR_SIZE_THROUGH(weir_share_options, owner), sizeof *out, out));
  WEIR_REQUIRE((unsigned)out->sharing <= WEIR_SHARE_EXCLUSIVE, "%d is no weir_sharing",
               (int)out->sharing);
  if (out->sharing == WEIR_SHARE_FENCED)
    WEIR_REQUIRE(!out->stream, "a stream was given, but fenced sharing takes none: set `sharing` "
                               "to WEIR_SHARE_STREAM for a home stream");
  if (out->sharing == WEIR_SHARE_STREAM) {
    WEIR_REQUIRE(weir_is_gpu(place), "a home stream is for device memory, not %s memory",
                 weir_place_name(place).text);
    WEIR_REQUIRE(out->stream, "WEIR_SHARE_STREAM needs a home stream, but `stream` is NULL");
  }
  if (!out->stream) return WEIR_OK;
  weir_place at = out->stream->place;
  WEIR_REQUIRE(weir_place_equal(at, place) || place.kind == WEIR_PLACE_PINNED,
               "the stream is on %s, but the memory is at %s", weir_place_name(at).text,
               weir_place_name(place).text);
  return WEIR_OK;
}

static weir_status check_location(const char *address, weir_place place) {
  int device = place.device;
  if (!weir_is_gpu(place)) WEIR_TRY(weir_device_any(&device));
  weir_place found;
  WEIR_TRY(weir_driver.locate(device, address, &found));
  WEIR_REQUIRE(weir_place_equal(found, place), "the address %p is in %s memory, not %s memory",
               (const void *)address, weir_place_name(found).text, weir_place_name(place).text);
  return WEIR_OK;
}

weir_status weir_buffer_wrap(char *data, size_t size, weir_place place,
                             const weir_share_options *options, weir_buffer **out) {
  WEIR_TRY(weir_place_start(place));
  weir_buffers_collect();
  if (place.kind != WEIR_PLACE_CPU && size > 0) {
    WEIR_TRY(check_location(data, place));
    WEIR_TRY(check_location(data + size - 1, place));
  }
  weir_mark ready = {0};
  if (options->sharing == WEIR_SHARE_EXCLUSIVE && options->stream) {
    WEIR_TRY(weir_stream_check(options->stream));
    WEIR_TRY(weir_stream_mark(options->stream, &ready));
  }
  weir_buffer *buffer = weir_buffer_new(WEIR_BUFFER_WRAPPED, place);
  if (!buffer) return WEIR_OUT_OF_MEMORY("a buffer");
  buffer->data = data;
  buffer->size = buffer->capacity = size;
  buffer->deleter = options->deleter;
  buffer->owner = options->owner;
  buffer->fenced_shares = options->sharing == WEIR_SHARE_FENCED;
  buffer->home_shares = options->sharing == WEIR_SHARE_STREAM;
  if (buffer->home_shares) buffer->home = weir_stream_retain(options->stream);
  weir_buffer_occupy(buffer, ready);
  *out = buffer;
  return WEIR_OK;
}

static weir_outcome add_mapping(weir_work *work, void *state) {
  weir_mapping *mapping = state;
  weir_lock();
  mapping->range = work->accesses.items->range;
  if (mapping->count++ == 0)
    LIST_INSERT_HEAD(&work->accesses.items->buffer->mappings, mapping, link);
  weir_unlock();
  return weir_ran(WEIR_OK);
}

weir_status weir_buffer_map(weir_access access, weir_mapping *mapping) {
  weir_work work = {WEIR_WORK_OBSERVE, .accesses = {&access, 1}, .body = add_mapping, mapping};
  weir_status status = weir_work_run(&work).status;
  weir_buffers_collect();
  return status;
}

bool weir_buffer_unmap(weir_mapping *mapping, bool all) {
  weir_lock();
  bool mapped = mapping->count > 0;
  if (mapped && (mapping->count = all ? 0 : mapping->count - 1) == 0) LIST_REMOVE(mapping, link);
  weir_unlock();
  return mapped;
}

bool weir_buffer_is_mapped(const weir_buffer *buffer) {
  weir_lock();
  bool mapped = !LIST_EMPTY(&buffer->mappings);
  weir_unlock();
  return mapped;
}

struct weir_export {
  weir_access access;
  weir_stream *outside; /* This is the home stream or the fence, or NULL for host memory. */
  bool has_home, counted;
  struct weir_export *next;
};

static _Atomic(weir_export *) postponed;

static weir_outcome count_share(weir_work *work, void *state) {
  weir_export *shared = state;
  weir_buffer *buffer = work->accesses.items->buffer;
  weir_lock();
  shared->counted =
      !shared->has_home || !buffer->home || buffer->home->handle == shared->outside->handle;
  if (!shared->has_home)
    buffer->fenced_shares++;
  else if (shared->counted && buffer->home_shares++ == 0)
    buffer->home = weir_stream_retain(shared->outside);
  weir_unlock();
  if (shared->counted) return weir_ran(WEIR_OK);
  return weir_refused(WEIR_FAIL(WEIR_ERROR_INVALID, "this memory already has another home stream"));
}

static void drop_export(weir_export *shared) {
  weir_buffer *buffer = shared->access.buffer;
  weir_stream *home = NULL;
  weir_lock();
  if (shared->counted && !shared->has_home) buffer->fenced_shares--;
  if (shared->counted && shared->has_home && --buffer->home_shares == 0) {
    home = buffer->home;
    buffer->home = NULL;
  }
  weir_unlock();
  weir_stream_release(home);
  weir_stream_release(shared->outside);
  weir_buffer_release(buffer);
  free(shared);
}

/* Outside code's access, as work on its stream: that stream waits for weir's pending work, and
 * weir's later work for what the stream has queued. */
static weir_status hand_over(weir_export *shared, weir_work_kind kind, weir_work_body body) {
  if (shared->outside) WEIR_TRY(weir_stream_check(shared->outside));
  weir_work work = {kind, shared->outside, {&shared->access, 1}, .body = body, shared};
  return weir_work_run(&work).status;
}

weir_status weir_export_begin(weir_access access, const weir_share_options *options,
                              weir_export **out) {
  weir_place place = access.buffer->place;
  WEIR_TRY(weir_place_check(place));
  weir_export *shared = calloc(1, sizeof *shared);
  if (!shared) return WEIR_OUT_OF_MEMORY("an export");
  shared->access = access;
  shared->has_home = options->sharing == WEIR_SHARE_STREAM;
  if (weir_is_gpu(place))
    shared->outside = weir_stream_retain(shared->has_home ? options->stream
                                                          : weir_device_get(place.device)->fence);
  weir_buffer_retain(access.buffer);
  weir_status status = hand_over(shared, WEIR_WORK_OBSERVE, count_share);
  if (status == WEIR_OK)
    *out = shared;
  else
    drop_export(shared);
  return status;
}

static void try_to_end(void *argument) {
  weir_export *shared = argument;
  bool on_gpu = shared->outside && weir_driver_usable();
  weir_status status = on_gpu ? hand_over(shared, WEIR_WORK_ORDER, NULL) : WEIR_OK;
  if (status == WEIR_OK || status == WEIR_ERROR_DEVICE_LOST) {
    drop_export(shared);
    return;
  }
  weir_lock();
  shared->next = postponed;
  postponed = shared;
  weir_unlock();
}

void weir_export_end(weir_export *shared) { weir_call_out(try_to_end, shared); }

void weir_exports_retry(void) {
  if (!postponed) return;
  weir_lock();
  weir_export *shared = atomic_exchange(&postponed, NULL);
  weir_unlock();
  for (weir_export *next; shared; shared = next) {
    next = shared->next;
    weir_export_end(shared);
  }
}
