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
  void *host_allocation; /* This is set if the simulator allocated a pinned block. */
} block;

static char *reservation;
static block *blocks; /* sorted by address */
static size_t block_count, block_capacity;
static size_t used[SIM_DEVICES];

/* The unused bytes of each device's pool, and last of the pinned pool. What was freed behind a
 * fence is stuck: nobody can have it until a later free finds the fence passed. */
static size_t pooled[SIM_DEVICES + 1], stuck[SIM_DEVICES + 1];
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

/* Counts the bytes from `address` to the end of its block, and of any pinned blocks that adjoin it.
 */
static size_t extent_from(const block *in, const char *address) {
  while (in->device == PINNED && in + 1 < blocks + block_count &&
         in[1].start == in->start + in->bytes)
    in++;
  return (size_t)(in->start + in->bytes - address);
}

bool sim_is_on_peer(int device, sim_range range) {
  const block *in = find(range.start);
  return in && in->device != PINNED && in->device != device;
}

sim_access sim_access_new(int device, sim_range range, bool by_dma) {
  if (range.bytes == 0) return (sim_access){0};
  const block *in = find(range.start);
  SIM_REQUIRE(in, "work touches %p, which is neither device memory nor pinned", range.start);
  SIM_REQUIRE(range.bytes <= extent_from(in, range.start),
              "work on %zu bytes at %p runs past a block of %zu at %p", range.bytes, range.start,
              in->bytes, (void *)in->start);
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
}

weir_status sim_locate(int device, const void *data, size_t bytes, weir_place *place) {
  SIM_CALL(SIM_LOCATE, device);
  const block *in = find(data);
  if (in && extent_from(in, data) < bytes) in = NULL;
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

static int pool_index(int device, weir_place_kind kind) {
  return kind == WEIR_PLACE_CUDA ? device : SIM_DEVICES;
}

/* Takes up to `bytes` out of a pool. */
static void shrink_pool(int pool, size_t bytes) {
  if (bytes > pooled[pool]) bytes = pooled[pool];
  pooled[pool] -= bytes;
  if (pool < SIM_DEVICES) used[pool] -= bytes;
  *(pool < SIM_DEVICES ? &sim.counters.device_bytes : &sim.counters.pinned_bytes) -= (int64_t)bytes;
}

/* A pool gives its unused memory to whoever would otherwise be refused. */
static block *new_device_block(int device, size_t bytes) {
  block *fresh = place_block(device, bytes);
  if (!fresh) shrink_pool(device, SIZE_MAX);
  if (!fresh) fresh = place_block(device, bytes);
  if (fresh) poison(fresh, SIM_FRESH_BYTE);
  return fresh;
}

static block *new_pinned_block(size_t bytes) {
  if (bytes > 8 * SIM_MAX_DEVICE_BYTES) return NULL;
  char *memory = sim_zeroed(bytes + 2 * ALIGNMENT);
  block *fresh = add(memory + ALIGNMENT - (uintptr_t)memory % ALIGNMENT, bytes, PINNED);
  fresh->host_allocation = memory;
  sim.counters.pinned_bytes += (int64_t)bytes;
  return fresh;
}

weir_status sim_allocate(int device, weir_place_kind kind, size_t bytes, void **data) {
  SIM_CALL(SIM_ALLOCATE, device);
  SIM_REQUIRE(bytes > 0, "an allocation of 0 bytes");
  int pool = pool_index(device, kind);
  sim.counters.growths += bytes > pooled[pool];
  shrink_pool(pool, bytes);
  block *fresh =
      kind == WEIR_PLACE_CUDA ? new_device_block(device, bytes) : new_pinned_block(bytes);
  if (!fresh) return WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "out of memory on cuda:%d", device);
  fresh->pooled = sim.has_pools;
  *data = fresh->start;
  return WEIR_OK;
}

static block *live_block(int device, void *data) {
  block *found = find(data);
  SIM_REQUIRE(found && found->start == data && found->device == device,
              "%p was given back, but starts no live block there", data);
  return found;
}

/* Moves a block into its pool. Work that is still queued on it is a violation when it runs. */
static void free_to_pool(int pool, block *freed) {
  if (pool < SIM_DEVICES) poison(freed, SIM_FREED_BYTE);
  pooled[pool] += freed->bytes;
  free(freed->host_allocation);
  drop(freed);
}

static bool is_fenced(int device) {
  const sim_stream *barrier = sim.devices[device].barrier;
  return barrier && barrier->queue.head &&
         !sim_advance(sim_stream_end(sim.devices[device].barrier));
}

static void unstick(int pool) {
  pooled[pool] += stuck[pool];
  stuck[pool] = 0;
}

/* After a sticky error the caller can only forget the memory, so the block goes all the same. */
weir_status sim_deallocate(int device, weir_place_kind kind, void *data) {
  SIM_LOCK;
  weir_status status = sim_admit(SIM_FREE, device);
  if (status != WEIR_OK && (status != WEIR_ERROR_DEVICE_LOST || !find(data))) return status;
  if (!sim.has_pools) sim_wait(sim_device_end(device));
  int pool = pool_index(device, kind);
  bool is_stuck = is_fenced(device);
  block *freed = live_block(kind == WEIR_PLACE_CUDA ? device : PINNED, data);
  size_t bytes = freed->bytes;
  free_to_pool(pool, freed);
  if (is_stuck) {
    pooled[pool] -= bytes;
    stuck[pool] += bytes;
  } else {
    unstick(pool);
  }
  if (!sim.has_pools || status != WEIR_OK) shrink_pool(pool, SIZE_MAX);
  return status;
}

size_t sim_pooled(int device, weir_place_kind kind) {
  SIM_LOCK;
  return pooled[pool_index(device, kind)] + stuck[pool_index(device, kind)];
}

weir_status sim_trim(int device, weir_place_kind kind, size_t keep) {
  SIM_CALL(SIM_TRIM, device);
  int pool = pool_index(device, kind);
  if (keep == 0 && stuck[pool] > 0) {
    sim_wait(sim_stream_end(sim.devices[device].barrier));
    unstick(pool);
  }
  if (pooled[pool] > keep) shrink_pool(pool, pooled[pool] - keep);
  return WEIR_OK;
}

void *sim_try_malloc(int device, size_t bytes) {
  SIM_LOCK;
  const block *fresh = new_device_block(device, bytes);
  return fresh ? fresh->start : NULL;
}

void *sim_malloc(int device, size_t bytes) {
  void *data = sim_try_malloc(device, bytes);
  SIM_REQUIRE(data, "device %d has no room for %zu bytes", device, bytes);
  return data;
}

void sim_free(int device, void *data) {
  SIM_LOCK;
  sim_wait(sim_device_end(device));
  block *freed = live_block(device, data);
  size_t bytes = freed->bytes;
  free_to_pool(device, freed);
  shrink_pool(device, bytes);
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
  SIM_REQUIRE(sim.reaches_pinned_pages || sim_is_application(),
              "this GPU can't use pinned pages at their host address");
  add(data, bytes, PINNED);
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
