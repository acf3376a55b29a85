/* Each place's policy: when to reuse a block, wait for one, obtain one or free one. */
#include <unistd.h>

#include "base/cgroup.h"
#include "blas/blas.h"
#include "blocks.h"
#include "cache.h"
#include "staging.h"

enum { BACKLOG_BLOCKS = 4, CPU_BACKLOG_BYTES = 256 << 20, FIRST_SPARE_BYTES = 256 << 20 };

#define STALE_NS ((int64_t)10 * 1000 * 1000 * 1000)

typedef struct heap {
  bool ready;
  weir_place place;
  size_t in_use, peak, limit;
  size_t quarter; /* of the default limit */
  size_t most_in_use;
  size_t regretted; /* bytes that were shed, and then asked for again */
  int64_t swept_at;
  weir_cache cache;
} heap;

static heap heaps[2 + WEIR_MAX_DEVICES];

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

static size_t held(const heap *self) { return self->in_use + self->cache.bytes; }

static size_t default_limit(weir_place place) {
  if (weir_is_gpu(place)) return weir_device_get(place.device)->info.memory;
  size_t ram = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  ram = smaller(ram, (size_t)weir_cgroup_limit("", WEIR_MEMORY_BYTES));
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
  self->quarter = self->limit / 4;
  weir_cache_init(&self->cache);
  return self;
}

void weir_buffer_recycle(weir_buffer *buffer) {
  heap *self = lock_heap(buffer->place);
  self->in_use -= buffer->capacity;
  weir_cache_add(&self->cache, buffer);
  weir_unlock();
}

/* A host that runs ahead of a GPU would otherwise take all the memory there is. */
static bool must_take_over(const heap *self, size_t blocks, size_t capacity) {
  return blocks >= BACKLOG_BLOCKS && blocks * capacity >= self->quarter;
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
  weir_cache_remove(&self->cache, buffer);
  self->in_use += buffer->capacity;
  weir_buffer_forget_failures(buffer);
  weir_pending_drop_lost(&buffer->pending);
  buffer->references = 1;
  return buffer;
}

/* Drops the lock meanwhile. */
static void discard(const heap *self, weir_buffer_list *blocks) {
  weir_unlock();
  for (weir_buffer *buffer = TAILQ_FIRST(blocks), *next; buffer; buffer = next) {
    next = TAILQ_NEXT(buffer, link);
    weir_block_discard(self->place, buffer->data, buffer->capacity);
    weir_buffer_free(buffer);
  }
  weir_lock();
}

/* Frees what weir_cache_take_idle takes, and tells if that was anything. Drops the lock. */
static bool evict(heap *self, size_t wanted, int64_t latest, int *busy) {
  weir_buffer_list idle = TAILQ_HEAD_INITIALIZER(idle);
  *busy = weir_cache_take_idle(&self->cache, WEIR_LARGEST_FIRST, wanted, latest, &idle);
  bool any = !TAILQ_EMPTY(&idle);
  discard(self, &idle);
  return any;
}

/* A program whose sizes keep changing would fill the place with blocks that it never uses again.
 * One that goes round many sizes looks the same at first, so what it misses is allowed from then
 * on. The CPU's bound is tighter, since the system kills a process instead of refusing it. */
static size_t allowed_to_hold(const heap *self) {
  size_t needed = larger(self->most_in_use, self->in_use);
  size_t spare = FIRST_SPARE_BYTES + needed + smaller(self->regretted, self->quarter);
  return needed + (weir_is_gpu(self->place) ? spare : smaller(spare, self->quarter));
}

/* Frees the blocks that are stale or too many, but no pinned ones: that waits for the device. Drops
 * the lock meanwhile. */
static void shed(heap *self) {
  if (self->place.kind == WEIR_PLACE_PINNED) return;
  weir_buffer_list stale = TAILQ_HEAD_INITIALIZER(stale), excess = TAILQ_HEAD_INITIALIZER(excess);
  int64_t now = weir_now();
  if (now - self->swept_at >= STALE_NS / 10) {
    self->swept_at = now;
    weir_cache_take_idle(&self->cache, WEIR_OLDEST_FIRST, SIZE_MAX, now - STALE_NS, &stale);
  }
  size_t allowed = allowed_to_hold(self);
  weir_order order = self->regretted < self->quarter ? WEIR_OLDEST_FIRST : WEIR_LARGEST_FIRST;
  if (held(self) > allowed)
    weir_cache_take_idle(&self->cache, order, held(self) - allowed, INT64_MAX, &excess);
  weir_cache_remember(&self->cache, &excess);
  TAILQ_CONCAT(&stale, &excess, link);
  discard(self, &stale);
}

/* Drops the lock meanwhile. */
static weir_status obtain(heap *self, size_t capacity, weir_buffer **out) {
  self->in_use += capacity;
  shed(self);
  weir_unlock();
  weir_mark ready;
  weir_buffer *buffer = weir_buffer_new(WEIR_BUFFER_OWNED, self->place);
  weir_status status = buffer ? weir_block_obtain(self->place, capacity, &buffer->data, &ready)
                              : WEIR_OUT_OF_MEMORY("a buffer");
  weir_lock();
  if (status != WEIR_OK) {
    self->in_use -= capacity;
    if (buffer) weir_buffer_free(buffer);
    return status;
  }
  buffer->capacity = buffer->size = capacity;
  weir_buffer_occupy(buffer, ready);
  self->peak = larger(self->peak, held(self));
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
  if (weir_device_get(place.device)->captures == 0) weir_blas_trim(place.device);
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
  bool may_pad = self->limit / 4 >= self->quarter; /* a lowered limit may be an exact fit */
  for (int64_t since = 0;;) {
    if (self->in_use + capacity > self->limit) return exhausted(self, size, "over the limit");
    size_t most = smaller(larger(capacity, size + size / 8), self->limit - self->in_use);
    weir_candidates found = weir_cache_find(&self->cache, capacity, most, user);
    if (found.usable || must_take_over(self, found.on_gpu, capacity)) {
      *out = reuse(self, found.usable ? found.usable : found.oldest_on_gpu);
      return WEIR_OK;
    }
    if (since == 0) since = weir_now();
    if (weir_now() - since < patience_ns(found.on_cpu, capacity)) {
      await_progress(since);
      continue;
    }
    self->regretted += weir_cache_recall(&self->cache, capacity, most);
    /* A size that creeps up gets room to grow, or each step would need a block of its own. */
    size_t padded = weir_cache_bin_end(capacity), total = held(self) + capacity;
    if (found.outgrown && may_pad && held(self) + padded <= self->limit) {
      weir_status status = obtain(self, padded, out);
      if (status != WEIR_ERROR_NO_MEMORY) return status;
      may_pad = false;
      continue;
    }
    if (total <= self->limit && refusal.status == WEIR_OK) {
      weir_status status = obtain(self, capacity, out);
      if (status != WEIR_ERROR_NO_MEMORY) return status;
      weir_failure_keep(&refusal, status);
    }
    int busy;
    if (evict(self, refusal.status ? SIZE_MAX : total - self->limit, INT64_MAX, &busy)) {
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
  const weir_timeline *user = weir_is_cuda_stream(first_user) ? first_user->timeline : NULL;
  weir_buffer *buffer = NULL;
  heap *self = lock_heap(place);
  weir_status status = allocate(self, size, user, &buffer);
  self->most_in_use = larger(self->most_in_use, self->in_use);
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
  weir_memory_stats now = {sizeof now, self->in_use, self->cache.bytes,
                           self->peak, self->limit,  staging};
  weir_unlock();
  return weir_struct_write("weir_memory_stats", &now, WEIR_SIZE_THROUGH(weir_memory_stats, staging),
                           sizeof now, stats);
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
  self->peak = held(self);
  self->most_in_use = self->in_use;
  self->regretted = 0;
  weir_cache_recall(&self->cache, weir_block_capacity(place, 0), SIZE_MAX);
  weir_unlock();
  if (place.kind == WEIR_PLACE_PINNED) weir_staging_trim();
  if (!weir_is_gpu(place)) return WEIR_OK;
  trim_blas(place);
  return weir_blocks_trim(place.device);
}
