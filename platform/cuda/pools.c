/* Device and pinned memory, from CUDA's pools where the driver has them. */
#include "runtime.h"

/* A pool's streams never get other work. A fence holds up the one that frees, so allocations have
 * their own, and are never queued behind a free. */
typedef struct pool {
  cudaMemPool_t handle;
  cudaStream_t allocating, freeing;
} pool;

static pool device_pools[WEIR_MAX_DEVICES], pinned_pool;

static pool *pool_of(int device, weir_place_kind kind) {
  return kind == WEIR_PLACE_CUDA ? &device_pools[device] : &pinned_pool;
}

/* A GPU doesn't start while the setting is bad. */
static bool pools_are_allowed(void) {
  bool allowed = false;
  weir_ignore(weir_switch_read("WEIR_CUDA_POOLS", &allowed));
  return allowed;
}

static cudaError_t grant(cudaMemPool_t handle, int device) {
  struct cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, device},
                                     cudaMemAccessFlagsProtReadWrite};
  return cudaMemPoolSetAccess(handle, &access, 1);
}

/* Leaves the handle NULL if the driver can't make such a pool. */
static cudaError_t create_pool(pool *self, struct cudaMemLocation location) {
  if (self->handle || !pools_are_allowed()) return cudaSuccess;
  cudaError_t error = self->allocating
                          ? cudaSuccess
                          : cudaStreamCreateWithFlags(&self->allocating, cudaStreamNonBlocking);
  if (!error && !self->freeing)
    error = cudaStreamCreateWithFlags(&self->freeing, cudaStreamNonBlocking);
  if (error) return error;
  struct cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned,
                                        .location = location};
  uint64_t keep = UINT64_MAX; /* By default a pool gives its memory back at every synchronize. */
  int never = 0, count = 0;
  cudaMemPool_t handle = NULL;
  error = cudaMemPoolCreate(&handle, &properties);
  if (!error) error = cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &keep);
  if (!error)
    error = cudaMemPoolSetAttribute(handle, cudaMemPoolReuseAllowInternalDependencies, &never);
  if (!error && self == &pinned_pool) error = cudaGetDeviceCount(&count);
  for (int device = 0; device < count && !error; device++) error = grant(handle, device);
  if (!error) self->handle = handle;
  if (error && handle) (void)cudaMemPoolDestroy(handle);
  if (error) (void)cudaGetLastError();
  return cudaSuccess;
}

static cudaError_t describe(int device, weir_device_info *info) {
  size_t available, total = 0;
  cudaError_t error = cudaMemGetInfo(&available, &total);
  if (!error)
    error = create_pool(&device_pools[device],
                        (struct cudaMemLocation){cudaMemLocationTypeDevice, device});
  if (error) return error;
  *info = (weir_device_info){
      total, weir_cuda_attribute(cudaDevAttrMultiProcessorCount, device),
      weir_cuda_attribute(cudaDevAttrHostNumaId, device), device_pools[device].handle != NULL,
      weir_cuda_attribute(cudaDevAttrCanUseHostPointerForRegisteredMem, device)};
  return cudaSuccess;
}

weir_status weir_cuda_start_memory(int device, weir_device_info *info) {
  WEIR_TRY(weir_switch_read("WEIR_CUDA_POOLS", &(bool){false}));
  RETURN_RELAXED(describe(device, info));
}

static cudaError_t create_pinned_pool(int device, bool *has_pool) {
  int node = (int)weir_max(weir_cuda_attribute(cudaDevAttrHostNumaId, device), 0);
  cudaError_t error =
      create_pool(&pinned_pool, (struct cudaMemLocation){cudaMemLocationTypeHostNuma, node});
  *has_pool = pinned_pool.handle != NULL;
  return error;
}

weir_status weir_cuda_start_pinned(int device, bool *has_pool) {
  RETURN_RELAXED(create_pinned_pool(device, has_pool));
}

weir_status weir_cuda_can_reach(int device, int peer, bool *reachable) {
  int possible = 0;
  cudaError_t error = cudaDeviceCanAccessPeer(&possible, device, peer);
  *reachable =
      possible && pools_are_allowed() && weir_cuda_attribute(cudaDevAttrMemoryPoolsSupported, peer);
  return weir_cuda_translate(error, device, "cudaDeviceCanAccessPeer");
}

weir_status weir_cuda_connect(int device, int peer) {
  RETURN_RELAXED(grant(device_pools[peer].handle, device));
}

static cudaError_t allocate(const pool *self, size_t bytes, void **data) {
  if (!self->handle && self == &pinned_pool)
    return cudaHostAlloc(data, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
  if (!self->handle) return cudaMalloc(data, bytes);
  cudaError_t error = cudaMallocFromPoolAsync(data, bytes, self->handle, self->allocating);
  return error ? error : cudaStreamSynchronize(self->allocating);
}

weir_status weir_cuda_allocate(int device, weir_place_kind kind, size_t bytes, void **data) {
  RETURN_RELAXED(allocate(pool_of(device, kind), bytes, data));
}

/* Others can have freed memory only after a synchronize, which takes no time unless a fence came in
 * between. In that case the next free settles this one too. */
static cudaError_t deallocate(const pool *self, void *data) {
  if (!self->handle) return self == &pinned_pool ? cudaFreeHost(data) : cudaFree(data);
  cudaError_t error = cudaFreeAsync(data, self->freeing);
  if (!error && cudaStreamQuery(self->freeing) == cudaSuccess)
    (void)cudaStreamSynchronize(self->freeing);
  return error;
}

weir_status weir_cuda_free(int device, weir_place_kind kind, void *data) {
  RETURN_RELAXED(deallocate(pool_of(device, kind), data));
}

static cudaError_t measure(const pool *self, uint64_t *used, uint64_t *reserved) {
  cudaError_t error = cudaMemPoolGetAttribute(self->handle, cudaMemPoolAttrUsedMemCurrent, used);
  return error ? error
               : cudaMemPoolGetAttribute(self->handle, cudaMemPoolAttrReservedMemCurrent, reserved);
}

static weir_status measure_on(int device, const pool *self, uint64_t *used, uint64_t *reserved) {
  RETURN_RELAXED(measure(self, used, reserved));
}

size_t weir_cuda_pooled(int device, weir_place_kind kind) {
  uint64_t used = 0, reserved = 0;
  return measure_on(device, pool_of(device, kind), &used, &reserved) == WEIR_OK && reserved > used
             ? reserved - used
             : 0;
}

static cudaError_t trim(const pool *self, size_t keep) {
  uint64_t used = 0, reserved;
  cudaError_t error =
      keep > 0 ? measure(self, &used, &reserved) : cudaStreamSynchronize(self->freeing);
  return error ? error : cudaMemPoolTrimTo(self->handle, used + keep);
}

weir_status weir_cuda_trim(int device, weir_place_kind kind, size_t keep) {
  RETURN_RELAXED(trim(pool_of(device, kind), keep));
}

/* cudaFree is the one call that waits for the whole device and leaves captures valid. */
static cudaError_t free_a_spare_block(void) {
  void *block;
  cudaError_t error = cudaMalloc(&block, 1);
  if (error != cudaErrorMemoryAllocation) return error ? error : cudaFree(block);
  (void)cudaGetLastError(); /* The device is full, which is when a drain is needed most. */
  error = cudaHostAlloc(&block, 1, 0);
  return error ? error : cudaFreeHost(block);
}

weir_status weir_cuda_drain(int device) { RETURN_RELAXED(free_a_spare_block()); }

weir_status weir_cuda_pin(int device, void *data, size_t bytes) {
  RETURN_RELAXED(cudaHostRegister(data, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped));
}

weir_status weir_cuda_unpin(int device, void *data) { RETURN_RELAXED(cudaHostUnregister(data)); }
