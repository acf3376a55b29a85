/* Checks the terms of sharing, wraps outside memory, and maps memory for the host. */
#include "share.h"

#include <stdlib.h>

#include "order/work.h"

weir_status weir_share_options_read(const weir_share_options *given, weir_place place,
                                    weir_share_options *out) {
  WEIR_TRY(weir_struct_read("weir_share_options", given,
                            WEIR_SIZE_THROUGH(weir_share_options, owner), sizeof *out, out));
  WEIR_REQUIRE((unsigned)out->sharing <= WEIR_SHARE_CURRENT_STREAM, "%d is no weir_sharing",
               (int)out->sharing);
  bool is_current = out->sharing == WEIR_SHARE_CURRENT_STREAM;
  WEIR_REQUIRE(!out->stream || (out->sharing != WEIR_SHARE_FENCED && !is_current),
               "a stream was given, but %s sharing takes none: set `sharing` to WEIR_SHARE_STREAM "
               "for a home stream",
               is_current ? "current-stream" : "fenced");
  WEIR_REQUIRE(
      is_current == (out->current_stream != NULL),
      "`current_stream` must be set for WEIR_SHARE_CURRENT_STREAM, and for no other sharing");
  WEIR_REQUIRE(!out->owner_waits || is_current || out->sharing == WEIR_SHARE_FENCED,
               "`owner_waits` needs fenced or current-stream sharing");
  if (out->sharing == WEIR_SHARE_STREAM) {
    WEIR_REQUIRE(place.kind != WEIR_PLACE_CPU,
                 "a home stream is for device or pinned memory, not cpu memory");
    WEIR_REQUIRE(out->stream, "WEIR_SHARE_STREAM needs a home stream, but `stream` is NULL");
    WEIR_REQUIRE(weir_is_cuda_stream(out->stream), "a home stream must be a GPU's, not a cpu one");
  }
  if (!out->stream) return WEIR_OK;
  weir_place at = out->stream->place;
  WEIR_REQUIRE(weir_place_equal(at, place) || place.kind == WEIR_PLACE_PINNED,
               "the stream is on %s, but the memory is at %s", weir_place_name(at).text,
               weir_place_name(place).text);
  return WEIR_OK;
}

weir_status weir_share_create(const weir_share_options *options, weir_place place,
                              weir_share **out) {
  weir_share terms = {options->sharing, 1, .library = {options->current_stream, options->library},
                      .last_device = place.device};
  if (place.kind == WEIR_PLACE_CPU || !weir_driver_usable())
    terms = (weir_share){WEIR_SHARE_FENCED, .count = 1};
  if (terms.sharing == WEIR_SHARE_CURRENT_STREAM) {
    if (!weir_is_gpu(place)) WEIR_TRY(weir_device_any(&terms.last_device));
    WEIR_TRY(options->current_stream(options->library, terms.last_device, &terms.last_stream));
  }
  if (!(*out = malloc(sizeof terms))) return WEIR_OUT_OF_MEMORY("shared memory");
  if (terms.sharing == WEIR_SHARE_STREAM) terms.home = weir_stream_retain(options->stream);
  **out = terms;
  return WEIR_OK;
}

void weir_share_free(weir_share *share) {
  if (share) weir_stream_release(share->home);
  free(share);
}

void weir_shares_free(struct weir_share_list *shares) {
  for (weir_share *share = LIST_FIRST(shares), *next; share; share = next) {
    next = LIST_NEXT(share, link);
    weir_share_free(share);
  }
  LIST_INIT(shares);
}

static weir_status check_location(const char *data, size_t size, weir_place place) {
  int device = place.device;
  if (!weir_is_gpu(place)) WEIR_TRY(weir_device_any(&device));
  weir_place found;
  WEIR_TRY(weir_driver.locate(device, data, size, &found));
  WEIR_REQUIRE(weir_place_equal(found, place),
               "the %zu bytes at %p are not all in %s memory, but reach into %s memory", size,
               (const void *)data, weir_place_name(place).text, weir_place_name(found).text);
  return WEIR_OK;
}

weir_status weir_buffer_wrap(char *data, size_t size, weir_place place,
                             const weir_share_options *options, weir_buffer **out) {
  WEIR_TRY(weir_place_start(place));
  weir_buffers_collect();
  /* A library that tells its stream knows its own device memory, and is imported at every call. */
  bool is_trusted = weir_is_gpu(place) && options->sharing == WEIR_SHARE_CURRENT_STREAM;
  if (place.kind != WEIR_PLACE_CPU && size > 0 && !is_trusted)
    WEIR_TRY(check_location(data, size, place));
  bool is_exclusive = options->sharing == WEIR_SHARE_EXCLUSIVE;
  weir_mark ready = {0};
  weir_share *share = NULL;
  if (is_exclusive && options->stream) {
    WEIR_TRY(weir_stream_check(options->stream));
    WEIR_TRY(weir_stream_mark(options->stream, &ready));
  }
  if (!is_exclusive && place.kind != WEIR_PLACE_CPU)
    WEIR_TRY(weir_share_create(options, place, &share));
  weir_buffer *buffer = weir_buffer_new(WEIR_BUFFER_WRAPPED, place);
  if (!buffer) {
    weir_share_free(share);
    return WEIR_OUT_OF_MEMORY("a buffer");
  }
  buffer->is_host_shared = !is_exclusive && place.kind == WEIR_PLACE_CPU;
  buffer->data = data;
  buffer->size = buffer->capacity = size;
  buffer->deleter = options->deleter;
  buffer->owner = options->owner;
  if (share) LIST_INSERT_HEAD(&buffer->shares, share, link);
  if (share && share->sharing == WEIR_SHARE_CURRENT_STREAM && weir_is_gpu(place))
    buffer->library = &share->library;
  if (ready.timeline) weir_buffer_occupy(buffer, ready);
  /* Other memory can go at its last release: it is idle then, or its owner needn't wait. */
  bool is_deleted_late = place.kind != WEIR_PLACE_CPU && options->deleter &&
                         !(options->owner_waits && weir_is_gpu(place));
  if (is_exclusive || is_deleted_late) weir_buffer_count_import(buffer);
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
