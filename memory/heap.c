/* Each place's cache of released buffers, with its statistics and limit. */
#include <unistd.h>

#include "blocks.h"
#include "buffer.h"
#include "staging.h"

enum { BINS_PER_DOUBLING = 8, BINS = 64 * BINS_PER_DOUBLING };

enum { BACKLOG_BLOCKS = 4, CPU_BACKLOG_BYTES = 256 << 20 };

/* A miss frees the CPU and device blocks that have lain unused this long. */
#define STALE_NS ((int64_t)10 * 1000 * 1000 * 1000)

typedef TAILQ_HEAD(buffer_list, weir_buffer) buffer_list;

typedef struct heap {
  bool ready;
  weir_place place;
  size_t in_use, cached, peak, limit, backlog;
  int64_t swept_at;
  buffer_list bins[BINS]; /* by capacity, each oldest first */
} heap;

static heap heaps[2 + WEIR_MAX_DEVICES];

static size_t default_limit(weir_place place) {
  if (weir_is_gpu(place)) return weir_device_get(place.device)->info.memory;
  size_t ram = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  return place.kind == WEIR_PLACE_PINNED ? ram / 2 : ram;
}

/* Takes the library's lock. */
static heap *lock_heap(weir_place place) {
  heap *self = &heaps[(int)place.kind + place.device];
  weir_lock();
  if (self->ready) return self;
  self->ready = true;
  self->place = place;
  self->limit = default_limit(place);
  self->backlog = self->limit / 4;
  for (int i = 0; i < BINS; i++) TAILQ_INIT(&self->bins[i]);
  return self;
}

static int bin_of(size_t capacity) {
  int doubling = 63 - __builtin_clzll(capacity);
  return doubling * BINS_PER_DOUBLING + (int)(capacity >> (doubling - 3) & 7);
}

static void uncache(heap *self, weir_buffer *buffer) {
  TAILQ_REMOVE(&self->bins[bin_of(buffer->capacity)], buffer, link);
  self->cached -= buffer->capacity;
}

void weir_buffer_recycle(weir_buffer *buffer) {
  buffer->released_at = weir_now();
  heap *self = lock_heap(buffer->place);
  self->in_use -= buffer->capacity;
  self->cached += buffer->capacity;
  TAILQ_INSERT_TAIL(&self->bins[bin_of(buffer->capacity)], buffer, link);
  weir_unlock();
}

/* The cached blocks that would suit a request, and what they are busy with. */
typedef struct candidates {
  weir_buffer *usable; /* idle, or busy on the stream that will use it */
  weir_buffer *oldest_on_gpu;
  size_t on_gpu, on_cpu;
} candidates;

static candidates find(heap *self, size_t size, size_t capacity, const weir_timeline *user) {
  size_t most = (size_t)weir_max((int64_t)capacity, (int64_t)(size + size / 8));
  weir_stalls stalls = {.count = 0};
  candidates found = {0};
  weir_buffer *buffer;
  for (int bin = bin_of(capacity); bin <= bin_of(most); bin++)
    TAILQ_FOREACH (buffer, &self->bins[bin], link) {
      if (buffer->capacity < capacity || buffer->capacity > most) continue;
      if (self->in_use + buffer->capacity > self->limit) continue;
      if (weir_record_is_idle(&buffer->record, user, &stalls))
        return (candidates){.usable = buffer};
      if (weir_record_cpu_work(&buffer->record).timeline)
        found.on_cpu++;
      else if (found.on_gpu++ == 0)
        found.oldest_on_gpu = buffer;
    }
  /* Or a host that runs ahead would take all the memory there is. */
  if (found.on_gpu >= BACKLOG_BLOCKS && found.on_gpu * capacity >= self->backlog)
    found.usable = found.oldest_on_gpu;
  return found;
}

/* Blocks busy on a CPU stream can't be taken over, so a host that runs ahead waits for one. It
 * gives up after about the time that writing them all would take, or a second, in case the stream
 * is stalled. */
static int64_t patience_ns(size_t blocks, size_t capacity) {
  size_t bytes = blocks * capacity;
  return blocks < BACKLOG_BLOCKS || bytes < CPU_BACKLOG_BYTES || weir_kernel_stream
             ? 0
             : weir_min((int64_t)(bytes / 4), 1000000000);
}

static weir_buffer *reuse(heap *self, weir_buffer *buffer) {
  uncache(self, buffer);
  self->in_use += buffer->capacity;
  for (weir_pending lost; weir_record_take_lost(&buffer->record, &lost);) continue;
  buffer->damage.count = 0;
  buffer->references = 1;
  return buffer;
}

/* Frees idle blocks released by `latest`, largest first, until `wanted` bytes are gone. Drops the
 * lock meanwhile. Returns the bytes freed, and counts the busy blocks that could be waited for. */
static size_t evict(heap *self, size_t wanted, int64_t latest, int *busy) {
  buffer_list victims = TAILQ_HEAD_INITIALIZER(victims);
  weir_stalls stalls = {.count = 0};
  size_t freed = 0;
  *busy = 0;
  for (int bin = BINS - 1; bin >= 0; bin--)
    for (weir_buffer *buffer = TAILQ_FIRST(&self->bins[bin]), *next; buffer; buffer = next) {
      next = TAILQ_NEXT(buffer, link);
      if (freed >= wanted || buffer->released_at > latest) continue;
      if (!weir_record_is_idle(&buffer->record, NULL, &stalls)) {
        *busy += !weir_kernel_stream || !weir_record_cpu_work(&buffer->record).timeline;
        continue;
      }
      uncache(self, buffer);
      freed += buffer->capacity;
      TAILQ_INSERT_TAIL(&victims, buffer, link);
    }
  weir_unlock();
  for (weir_buffer *buffer = TAILQ_FIRST(&victims), *next; buffer; buffer = next) {
    next = TAILQ_NEXT(buffer, link);
    weir_block_discard(self->place, buffer->data, buffer->capacity);
    weir_buffer_free(buffer);
  }
  weir_lock();
  return freed;
}

static void sweep_stale(heap *self) {
  int64_t now = weir_now();
  if (self->place.kind == WEIR_PLACE_PINNED || now - self->swept_at < STALE_NS / 10) return;
  self->swept_at = now;
  int busy;
  evict(self, SIZE_MAX, now - STALE_NS, &busy);
}

/* Drops the lock meanwhile. */
static weir_status obtain(heap *self, size_t capacity, weir_buffer **out) {
  self->in_use += capacity;
  sweep_stale(self);
  weir_unlock();
  weir_mark ready;
  weir_buffer *buffer = weir_buffer_new(self->place);
  weir_status status = buffer ? weir_block_obtain(self->place, capacity, &buffer->data, &ready)
                              : WEIR_OUT_OF_MEMORY("a buffer");
  weir_lock();
  if (status != WEIR_OK) {
    self->in_use -= capacity;
    if (buffer) weir_buffer_free(buffer);
    return status;
  }
  buffer->capacity = buffer->size = capacity;
  weir_record_add(&buffer->record, (weir_pending){weir_buffer_range(buffer), ready, true, true});
  if (self->in_use + self->cached > self->peak) self->peak = self->in_use + self->cached;
  *out = buffer;
  return WEIR_OK;
}

/* Polls, since a wait for any one block could be a wait for a stalled stream. */
static void await_progress(int64_t since) {
  weir_unlock();
  weir_pause(since);
  weir_lock();
}

/* Destroying a handle synchronizes the device, which would invalidate a capture. */
static void trim_blas(weir_place place) {
  if (weir_device_get(place.device)->captures == 0) weir_timelines_trim(place.device);
}

static weir_status exhausted(const heap *self, size_t size, const char *cause) {
  return WEIR_FAIL(WEIR_ERROR_NO_MEMORY,
                   "out of %s memory: %zu bytes asked for, with %zu in use and a limit of %zu (%s)",
                   weir_place_name(self->place).text, size, self->in_use, self->limit, cause);
}

static weir_status allocate(heap *self, size_t size, const weir_timeline *user, weir_buffer **out) {
  size_t capacity = weir_block_capacity(self->place, size);
  weir_failure refusal; /* the system's, since we last freed something */
  refusal.status = WEIR_OK;
  bool blas_trimmed = !weir_is_gpu(self->place);
  for (int64_t since = 0;;) {
    if (self->in_use + capacity > self->limit) return exhausted(self, size, "over the limit");
    candidates found = find(self, size, capacity, user);
    if (found.usable) {
      *out = reuse(self, found.usable);
      return WEIR_OK;
    }
    if (since == 0) since = weir_now();
    if (weir_now() - since < patience_ns(found.on_cpu, capacity)) {
      await_progress(since);
      continue;
    }
    size_t total = self->in_use + self->cached + capacity;
    if (total <= self->limit && refusal.status == WEIR_OK) {
      weir_status status = obtain(self, capacity, out);
      if (status != WEIR_ERROR_NO_MEMORY) return status;
      weir_failure_keep(&refusal, status);
    }
    int busy;
    if (evict(self, refusal.status ? SIZE_MAX : total - self->limit, INT64_MAX, &busy) > 0) {
      refusal.status = WEIR_OK;
    } else if (refusal.status != WEIR_OK && !blas_trimmed) {
      weir_unlock();
      trim_blas(self->place);
      weir_lock();
      blas_trimmed = true;
      refusal.status = WEIR_OK;
    } else if (busy > 0) {
      await_progress(since);
    } else {
      return exhausted(self, size, refusal.status ? refusal.message : "the rest is still busy");
    }
  }
}

weir_status weir_buffer_allocate(weir_place place, size_t size, const weir_stream *first_user,
                                 weir_buffer **out) {
  WEIR_TRY(weir_place_start(place));
  weir_buffers_collect();
  /* Work on a CPU stream changes a buffer's damage as it runs, so its buffers must be idle. */
  const weir_timeline *user = first_user && !first_user->queue ? first_user->timeline : NULL;
  weir_buffer *buffer = NULL;
  weir_status status = allocate(lock_heap(place), size, user, &buffer);
  weir_unlock();
  WEIR_TRY(status);
  buffer->size = size;
  *out = buffer;
  return WEIR_OK;
}

weir_status weir_device_cache_yield(int device) {
  int busy;
  evict(lock_heap(weir_cuda(device)), SIZE_MAX, INT64_MAX, &busy);
  weir_unlock();
  return weir_blocks_trim(device);
}

weir_status weir_memory_get_stats(weir_place place, weir_memory_stats *stats) {
  WEIR_NOT_NULL(stats);
  WEIR_TRY(weir_place_start(place));
  weir_buffers_collect();
  const heap *self = lock_heap(place);
  size_t staging = place.kind == WEIR_PLACE_PINNED ? weir_staging_bytes() : 0;
  weir_memory_stats now = {sizeof now, self->in_use, self->cached,
                           self->peak, self->limit,  staging};
  weir_unlock();
  return weir_struct_write("weir_memory_stats", &now, sizeof now, sizeof now, stats);
}

weir_status weir_memory_set_limit(weir_place place, size_t bytes) {
  WEIR_TRY(weir_place_start(place));
  lock_heap(place)->limit = bytes;
  weir_unlock();
  return WEIR_OK;
}

weir_status weir_memory_trim(weir_place place) {
  WEIR_TRY(weir_place_start(place));
  WEIR_TRY(weir_may_wait_for("the work on cached memory"));
  weir_buffers_collect();
  int64_t since = weir_now();
  heap *self = lock_heap(place);
  for (int busy; evict(self, SIZE_MAX, since, &busy), busy > 0;) await_progress(since);
  self->peak = self->in_use + self->cached;
  weir_unlock();
  if (place.kind == WEIR_PLACE_PINNED) weir_staging_trim();
  if (!weir_is_gpu(place)) return WEIR_OK;
  trim_blas(place);
  return weir_blocks_trim(place.device);
}
