#include "blocks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir/threads.h>

#include "stream/stream.h"

#define HUGE_PAGE (2 * WEIR_MIB)
#define ALIGNMENT 256

static int64_t page_size(void) { return sysconf(_SC_PAGESIZE); }

static bool is_mapped(weir_place place, size_t capacity) {
  return place.kind == WEIR_PLACE_PINNED || (place.kind == WEIR_PLACE_CPU && capacity >= HUGE_PAGE);
}

size_t weir_block_capacity(weir_place place, size_t size) {
  int64_t grain = is_mapped(place, size) ? page_size() : ALIGNMENT;
  while (grain < HUGE_PAGE && 16 * grain <= (int64_t)size) grain *= 2;
  return (size_t)weir_round_up(weir_max((int64_t)size, 1), grain);
}

/* Huge pages need an aligned address, so this maps extra and cuts off both ends. */
static weir_status map_pages(size_t capacity, char **data) {
  size_t extra = capacity >= HUGE_PAGE ? HUGE_PAGE : 0;
  char *start =
      mmap(NULL, capacity + extra, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "mmap: %s", strerror(errno));
  size_t head = extra ? -(uintptr_t)start % HUGE_PAGE : 0;
  if (head) munmap(start, head);
  if (extra) {
    munmap(start + head + capacity, extra - head);
    madvise(start + head, capacity, MADV_HUGEPAGE);
  }
  *data = start + head;
  return WEIR_OK;
}

static void touch(void *data, int64_t begin, int64_t end) {
  for (int64_t at = begin; at < end; at += 4 * WEIR_KIB) ((volatile char *)data)[at] = 0;
}

/* Registering huge pages that threads have touched is several times faster than cudaHostAlloc. */
weir_status weir_block_pin(int device, size_t capacity, char **data) {
  WEIR_TRY(map_pages(capacity, data));
  weir_parallel_for((int64_t)capacity, HUGE_PAGE, touch, *data);
  weir_status status = weir_driver.pin(device, *data, capacity);
  if (status != WEIR_OK) munmap(*data, capacity);
  return status;
}

static weir_status obtain_device(int device, size_t capacity, char **data, weir_mark *ready) {
  weir_stream *service = weir_device_get(device)->service;
  void *block;
  WEIR_TRY(weir_driver.allocate(device, service->handle, capacity, &block));
  weir_status status = weir_stream_mark(service, ready);
  if (status != WEIR_OK) weir_ignore(weir_driver.free(device, service->handle, block));
  *data = block;
  return status;
}

weir_status weir_block_obtain(weir_place place, size_t capacity, char **data, weir_mark *ready) {
  *ready = (weir_mark){0};
  if (weir_is_gpu(place)) return obtain_device(place.device, capacity, data, ready);
  if (place.kind == WEIR_PLACE_PINNED) {
    int device;
    WEIR_TRY(weir_device_any(&device));
    return weir_block_pin(device, capacity, data);
  }
  if (is_mapped(place, capacity)) return map_pages(capacity, data);
  *data = aligned_alloc(ALIGNMENT, capacity);
  return *data ? WEIR_OK : WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "aligned_alloc failed");
}

static weir_status return_to_driver(weir_place place, char *data) {
  int device = place.device;
  if (weir_is_gpu(place))
    return weir_driver.free(device, weir_device_get(device)->service->handle, data);
  WEIR_TRY(weir_device_any(&device));
  return weir_driver.unpin(device, data);
}

void weir_block_discard(weir_place place, char *data, size_t capacity) {
  /* No one could try again later, so a passing failure gets its second try here. */
  if (place.kind != WEIR_PLACE_CPU && return_to_driver(place, data) != WEIR_OK)
    weir_ignore(return_to_driver(place, data));
  if (is_mapped(place, capacity))
    munmap(data, capacity);
  else if (place.kind == WEIR_PLACE_CPU)
    free(data);
}

bool weir_page_is_absent(char *address) {
  unsigned char state = 1;
  mincore(address - (uintptr_t)address % (uintptr_t)page_size(), 1, &state);
  return !(state & 1);
}

weir_status weir_blocks_trim(int device) {
  WEIR_TRY(weir_driver.stream_synchronize(device, weir_device_get(device)->service->handle));
  return weir_driver.trim(device);
}
