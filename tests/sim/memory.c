/* Device and pinned memory. Device addresses lie in a reservation that can't be touched; their
 * bytes lie at a fixed distance from it, so allocating makes no system call. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "state.h"

#define ARENA (2 * SIM_MAX_DEVICE_BYTES) /* one device's addresses, with room for gaps */
#define RESERVED (SIM_DEVICES * ARENA)
#define MAX_POISON ((size_t)16 << 20)
enum { ALIGNMENT = 256, PINNED = -1 };

typedef struct block {
  char *start;
  size_t bytes;
  uint64_t id;
  int device;
  bool pooled;
  bool usable;     /* its allocation has run */
  sim_point freed; /* where its free is queued */
} block;

static char *reservation;
static block *blocks; /* sorted by address */
static size_t block_count, block_capacity;
static size_t used[SIM_DEVICES];
static uint64_t last_id;

static void reserve(void) {
  reservation =
      mmap(NULL, 2 * RESERVED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  SIM_REQUIRE(reservation != MAP_FAILED &&
                  mprotect(reservation + RESERVED, RESERVED, PROT_READ | PROT_WRITE) == 0,
              "can't reserve addresses for device memory");
}

void *sim_backing(const void *address) {
  bool on_device = reservation && (uintptr_t)address - (uintptr_t)reservation < RESERVED;
  return (char *)address + (on_device ? RESERVED : 0);
}

/* The number of blocks that start at or before `address`. */
static size_t rank_of(const void *address) {
  size_t low = 0, high = block_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if ((uintptr_t)blocks[middle].start <= (uintptr_t)address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* Valid until a block is added or removed. */
static block *find(const void *address) {
  size_t rank = rank_of(address);
  if (rank == 0) return NULL;
  block *found = &blocks[rank - 1];
  return (uintptr_t)address - (uintptr_t)found->start < found->bytes ? found : NULL;
}

static block *add(char *start, size_t bytes, int device) {
  if (block_count == block_capacity) {
    block_capacity = 2 * block_capacity + 64;
    block *grown = realloc(blocks, block_capacity * sizeof *blocks);
    SIM_REQUIRE(grown, "the simulator is out of host memory");
    blocks = grown;
  }
  size_t rank = rank_of(start);
  memmove(&blocks[rank + 1], &blocks[rank], (block_count++ - rank) * sizeof *blocks);
  blocks[rank] = (block){.start = start, .bytes = bytes, .id = ++last_id, .device = device};
  return &blocks[rank];
}

static void drop(block *gone) {
  memmove(gone, gone + 1, (size_t)(&blocks[--block_count] - gone) * sizeof *blocks);
}

static void poison(const block *target, int byte) {
  memset(sim_backing(target->start), byte, target->bytes < MAX_POISON ? target->bytes : MAX_POISON);
}

sim_access sim_access_new(int device, sim_range range, bool by_dma) {
  if (range.bytes == 0) return (sim_access){0};
  const block *in = find(range.start);
  SIM_REQUIRE(in, "work touches %p, which is neither device memory nor pinned", range.start);
  SIM_REQUIRE(range.bytes <= in->bytes - (size_t)((const char *)range.start - in->start),
              "work on %zu bytes at %p runs past a block of %zu at %p", range.bytes, range.start,
              in->bytes, (void *)in->start);
  SIM_REQUIRE(!in->freed.stream, "work was queued on %p after its free", range.start);
  SIM_REQUIRE(in->device == PINNED || in->device == device ||
                  (sim.devices[device].reaches[in->device] && (in->pooled || by_dma)),
              "device %d can't reach %p on device %d", device, range.start, in->device);
  return (sim_access){range, in->id};
}

void sim_access_check(const sim_access *access) {
  if (access->block == 0) return;
  const block *in = find(access->range.start);
  SIM_REQUIRE(in && in->id == access->block, "work ran on %p after it was freed or unpinned",
              access->range.start);
  SIM_REQUIRE(in->usable || sim.devices[in->device].lost,
              "work ran on %p before its stream-ordered allocation", access->range.start);
}

weir_status sim_locate(int device, const void *address, weir_place *place) {
  SIM_CALL(SIM_LOCATE, device);
  const block *in = find(address);
  *place = !in ? weir_cpu() : in->device == PINNED ? weir_pinned() : weir_cuda(in->device);
  return WEIR_OK;
}

/* The lowest free addresses, so that they are soon reused. A gap follows every block. */
static block *place_block(int device, size_t bytes) {
  if (!reservation) reserve();
  if (bytes > sim.device_bytes || used[device] > sim.device_bytes - bytes) return NULL;
  char *start = reservation + (size_t)device * ARENA, *end = start + ARENA;
  for (size_t i = rank_of(start - 1); i < block_count && blocks[i].device == device; i++) {
    if ((size_t)(blocks[i].start - start) >= bytes + ALIGNMENT) break;
    start = blocks[i].start + weir_round_up((int64_t)blocks[i].bytes, ALIGNMENT) + ALIGNMENT;
  }
  if (end - start < (ptrdiff_t)bytes) return NULL;
  used[device] += bytes;
  sim.counters.device_bytes += (int64_t)bytes;
  return add(start, bytes, device);
}

/* A real device would have reached by now the frees that nothing holds back. */
static void run_frees(int device) {
  for (size_t i = 0; i < block_count;) {
    size_t count = block_count;
    if (blocks[i].device == device) sim_advance(blocks[i].freed);
    i = block_count == count ? i + 1 : 0;
  }
}

static void begin_life(const void *args) {
  block *fresh = find(*(void *const *)args);
  SIM_REQUIRE(fresh, "%p was freed before its allocation ran", *(void *const *)args);
  fresh->usable = true;
  poison(fresh, SIM_FRESH_BYTE);
}

static void end_life(const void *args) {
  block *freed = find(*(void *const *)args);
  poison(freed, SIM_FREED_BYTE);
  used[freed->device] -= freed->bytes;
  drop(freed);
}

static sim_stream *pool_stream(int device, void *handle) {
  sim_stream *stream = sim_stream_of(device, handle);
  SIM_REQUIRE(!stream->capture, "memory was allocated or freed on a capturing stream");
  return stream;
}

weir_status sim_allocate(int device, void *stream, size_t bytes, void **data) {
  SIM_CALL(SIM_ALLOCATE, device);
  SIM_REQUIRE(bytes > 0, "an allocation of 0 bytes");
  sim_stream *on = pool_stream(device, stream);
  block *fresh = place_block(device, bytes);
  if (!fresh) run_frees(device);
  if (!fresh) fresh = place_block(device, bytes);
  if (!fresh) return WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "out of memory on cuda:%d", device);
  fresh->pooled = true;
  *data = fresh->start;
  sim_push(on, sim_work_new(begin_life, data, sizeof *data, 0));
  return WEIR_OK;
}

static block *live_block(int device, void *data) {
  block *found = find(data);
  SIM_REQUIRE(found && found->start == data && found->device == device && !found->freed.stream,
              "%p was given back, but starts no live block there", data);
  return found;
}

weir_status sim_deallocate(int device, void *stream, void *data) {
  SIM_CALL(SIM_FREE, device);
  sim_stream *on = pool_stream(device, stream);
  const block *freed = live_block(device, data);
  SIM_REQUIRE(freed->pooled, "%p was freed, but isn't from the pool", data);
  uint64_t id = freed->id;
  sim.counters.device_bytes -= (int64_t)freed->bytes;
  sim_work *work = sim_work_new(end_life, &data, sizeof data, 1);
  work->accesses[0] = (sim_access){{data, freed->bytes, true}, id};
  sim_point point = sim_push(on, work);
  block *pending = find(data);
  if (pending && pending->id == id) pending->freed = point;
  return WEIR_OK;
}

void *sim_malloc(int device, size_t bytes) {
  SIM_LOCK;
  block *fresh = place_block(device, bytes);
  SIM_REQUIRE(fresh, "device %d has no room for %zu bytes", device, bytes);
  void *data = fresh->start;
  begin_life(&data);
  return data;
}

void sim_free(int device, void *data) {
  SIM_LOCK;
  sim_wait(sim_device_end(device));
  sim.counters.device_bytes -= (int64_t)live_block(device, data)->bytes;
  end_life(&data);
}

size_t sim_free_bytes(int device) {
  SIM_LOCK;
  return used[device] < sim.device_bytes ? sim.device_bytes - used[device] : 0;
}

weir_status sim_pin(int device, void *data, size_t bytes) {
  SIM_CALL(SIM_PIN, device);
  SIM_REQUIRE(data && bytes > 0, "%zu bytes at %p can't be pinned", bytes, data);
  SIM_REQUIRE(!find(data) && rank_of(data) == rank_of((char *)data + bytes - 1),
              "%zu bytes at %p are already pinned in part", bytes, data);
  add(data, bytes, PINNED)->usable = true;
  sim.counters.pinned_bytes += (int64_t)bytes;
  return WEIR_OK;
}

/* After a sticky error the caller can only unmap the memory, so the block goes all the same. */
weir_status sim_unpin(int device, void *data) {
  SIM_LOCK;
  weir_status status = sim_admit(SIM_UNPIN, device);
  if (status != WEIR_OK && (status != WEIR_ERROR_DEVICE_LOST || !find(data))) return status;
  sim_wait(sim_device_end(device));
  block *pinned = live_block(PINNED, data);
  sim.counters.pinned_bytes -= (int64_t)pinned->bytes;
  drop(pinned);
  return status;
}
