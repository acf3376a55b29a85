/* Keeps each GPU's scratch within its limit. The memory goes back to the place's cache as soon as
 * its copy is queued, so only its size is remembered here, until that copy is done. */
#include "scratch.h"

#define DEFAULT_LIMIT (256 * WEIR_MIB)

/* Sizes are the limit halved some number of times, so that they recur and the cache has them. */
#define SMALLEST_BYTES (64 * WEIR_KIB)

/* On a full device, less than this isn't worth another try. */
#define RETRY_BYTES (4 * WEIR_MIB)

enum { MAX_USES = 128 };

typedef struct weir_scratch_use {
  int64_t bytes;
  weir_mark until;
  bool is_taken; /* Its copy is still being queued. */
} use;

/* The library's lock guards these. */
static struct gpu {
  bool has_limit;
  int64_t limit;
  use uses[MAX_USES];
} gpus[WEIR_MAX_DEVICES];

static int64_t limit_of(const struct gpu *gpu) {
  return gpu->has_limit ? gpu->limit : DEFAULT_LIMIT;
}

static bool is_over(const use *item) {
  return !item->is_taken && weir_mark_progress(item->until) != WEIR_PENDING;
}

/* Takes a use of `bytes`, or if `any_size` the largest that can be had, or returns NULL. A stream
 * may have its own unfinished one again, since the cache gives it the same block, to use in order.
 */
static use *choose(struct gpu *gpu, const weir_timeline *user, int64_t bytes, bool any_size,
                   bool wants_idle) {
  use *own = NULL, *vacant = NULL;
  int64_t left = limit_of(gpu);
  for (use *item = gpu->uses; item < gpu->uses + MAX_USES; item++) {
    if (is_over(item)) {
      vacant = item;
      continue;
    }
    left -= item->bytes;
    bool fits = any_size ? item->bytes <= limit_of(gpu) : item->bytes == bytes;
    if (fits && !item->is_taken && item->until.timeline == user &&
        (!own || item->bytes > own->bytes))
      own = item;
  }
  while (any_size && bytes > left && bytes / 2 >= SMALLEST_BYTES) bytes /= 2;
  if (vacant && bytes <= left && (!own || own->bytes < bytes || wants_idle)) {
    *vacant = (use){.bytes = bytes, .is_taken = true};
    return vacant;
  }
  if (own) own->is_taken = true;
  return own;
}

static use *reserve(weir_stream *stream, int64_t bytes, bool wants_idle) {
  struct gpu *gpu = &gpus[stream->place.device];
  weir_lock();
  use *found = choose(gpu, stream->timeline, bytes, false, wants_idle);
  for (int i = 0; i < MAX_USES && !found; i++) { /* Some may be over without anyone knowing yet. */
    weir_mark until = gpu->uses[i].until;
    weir_unlock();
    weir_mark_poll(until);
    weir_lock();
  }
  if (!found) found = choose(gpu, stream->timeline, bytes, true, wants_idle);
  weir_unlock();
  return found;
}

/* The memory may still be busy on `last_user`, which may be NULL. */
static weir_buffer *allocate(weir_stream *user, const weir_stream *last_user, int64_t bytes) {
  weir_buffer *buffer;
  while (weir_buffer_try_allocate(user->place, (size_t)bytes, last_user, &buffer) != WEIR_OK)
    if ((bytes /= 4) < RETRY_BYTES) return NULL;
  if (weir_buffer_await(buffer, user) == WEIR_OK) return buffer;
  weir_buffer_release(buffer);
  return NULL;
}

int64_t weir_scratch_size(int device, int64_t bytes, bool is_urgent) {
  weir_lock();
  int64_t size = limit_of(&gpus[device]) / (is_urgent ? 1 : 2);
  weir_unlock();
  while (size / 2 >= weir_max(bytes, SMALLEST_BYTES)) size /= 2;
  return bytes > 0 && size >= SMALLEST_BYTES ? size : 0;
}

weir_scratch weir_scratch_take(weir_stream *stream, weir_stream *first_user, int64_t bytes,
                               bool is_urgent) {
  int64_t size = weir_scratch_size(stream->place.device, bytes, is_urgent);
  bool wants_idle = first_user != stream;
  weir_scratch scratch = {NULL, size > 0 ? reserve(stream, size, wants_idle) : NULL};
  if (!scratch.use) return scratch;
  bool is_new = !scratch.use->until.timeline;
  scratch.buffer = allocate(first_user, wants_idle && is_new ? NULL : stream, scratch.use->bytes);
  if (!scratch.buffer) weir_scratch_return(scratch, (weir_mark){0});
  return scratch;
}

void weir_scratch_return(weir_scratch scratch, weir_mark until) {
  weir_lock();
  scratch.use->is_taken = false;
  if (until.timeline) scratch.use->until = until;
  if (until.timeline) weir_buffer_occupy(scratch.buffer, until);
  weir_unlock();
  weir_buffer_release(scratch.buffer);
}

weir_status weir_memory_set_scratch_limit(weir_place place, size_t bytes) {
  WEIR_REQUIRE(weir_is_gpu(place), "only a CUDA place has a scratch, not %s",
               weir_place_name(place).text);
  WEIR_TRY(weir_place_start(place));
  size_t memory = weir_device_get(place.device)->info.memory;
  weir_lock();
  gpus[place.device].has_limit = true;
  gpus[place.device].limit = (int64_t)(bytes < memory ? bytes : memory);
  weir_unlock();
  return WEIR_OK;
}
