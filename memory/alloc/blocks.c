/* Gets blocks from malloc, mmap and the driver, and gives them back. */
#include "blocks.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/trimming.h"
#include "stream/stream.h"

#define HUGE_PAGE (2 * WEIR_MIB)
#define ALIGNMENT 256

/* The GPU that serves all calls about pinned memory, or -1 before the first. */
static atomic_int pinning_device = -1;
static bool has_pinned_pool;

static int device_of(weir_place place) {
  return weir_is_gpu(place) ? place.device : pinning_device;
}

weir_status weir_blocks_start(weir_place place) {
  static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
  WEIR_TRY(weir_place_start(place));
  if (place.kind != WEIR_PLACE_PINNED || pinning_device >= 0) return WEIR_OK;
  int device;
  WEIR_TRY(weir_device_any(&device));
  pthread_mutex_lock(&starting);
  weir_status status =
      pinning_device >= 0 ? WEIR_OK : weir_driver.start_pinned(device, &has_pinned_pool);
  if (status == WEIR_OK && pinning_device < 0) pinning_device = device;
  pthread_mutex_unlock(&starting);
  return status;
}

bool weir_blocks_are_pooled(weir_place place) {
  if (weir_is_gpu(place)) return weir_device_get(place.device)->info.has_pool;
  return place.kind == WEIR_PLACE_PINNED && has_pinned_pool;
}

weir_mark weir_blocks_fenced_until(weir_place place) {
  return weir_blocks_are_pooled(place) ? weir_device_get(device_of(place))->fenced_until
                                       : (weir_mark){0};
}

size_t weir_block_capacity(weir_place place, size_t size) {
  int64_t grain = place.kind == WEIR_PLACE_CPU && size < ALIGNMENT ? 64 : ALIGNMENT;
  while (grain < HUGE_PAGE && 16 * grain <= (int64_t)size) grain *= 2;
  return (size_t)weir_round_up(weir_max((int64_t)size, 1), grain);
}

/* Huge pages need an aligned address, so this maps extra and cuts off both ends. */
static weir_status map_pages(size_t capacity, char **data) {
  char *start =
      mmap(NULL, capacity + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "mmap: %s", strerror(errno));
  size_t head = -(uintptr_t)start % HUGE_PAGE;
  if (head) munmap(start, head);
  munmap(start + head + capacity, HUGE_PAGE - head);
  madvise(start + head, capacity, MADV_HUGEPAGE);
  *data = start + head;
  return WEIR_OK;
}

weir_status weir_block_obtain(weir_place place, size_t capacity, char **data) {
  if (place.kind != WEIR_PLACE_CPU)
    return weir_driver.allocate(device_of(place), place.kind, capacity, (void **)data);
  if (capacity >= HUGE_PAGE) return map_pages(capacity, data);
  weir_note_malloc(capacity);
  *data = aligned_alloc(capacity < ALIGNMENT ? 64 : ALIGNMENT, capacity);
  return *data ? WEIR_OK : WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "aligned_alloc failed");
}

/* No one could try again later, so a driver call that fails gets its second try here. */
void weir_block_discard(weir_place place, char *data, size_t capacity) {
  if (place.kind != WEIR_PLACE_CPU) {
    for (int tries = 0; tries < 2 && weir_driver_usable(); tries++)
      if (weir_driver.free(device_of(place), place.kind, data) == WEIR_OK) break;
  } else if (capacity >= HUGE_PAGE) {
    munmap(data, capacity);
  } else {
    free(data);
    weir_note_free(capacity);
  }
}

size_t weir_blocks_pooled(weir_place place) {
  return weir_blocks_are_pooled(place) ? weir_driver.pooled(device_of(place), place.kind) : 0;
}

weir_status weir_blocks_trim(weir_place place, size_t keep) {
  return weir_blocks_are_pooled(place) ? weir_driver.trim(device_of(place), place.kind, keep)
                                       : WEIR_OK;
}

/* This is set on a system whose GPUs can't use pinned pages at their host address. */
static atomic_bool slots_are_blocks;

/* Huge pages are pinned several times faster than a pool grows, and the CPU copies faster in them.
 */
weir_status weir_block_pin(int device, size_t capacity, char **data) {
  if (!weir_device_get(device)->info.reaches_pinned_pages) slots_are_blocks = true;
  if (slots_are_blocks) WEIR_TRY(weir_blocks_start(weir_pinned()));
  if (slots_are_blocks) return weir_block_obtain(weir_pinned(), capacity, data);
  WEIR_TRY(map_pages(capacity, data));
  int node = weir_device_get(device)->info.host_node;
  if (node >= 0 && node < 63)
    syscall(SYS_mbind, *data, capacity, MPOL_PREFERRED, &(unsigned long){1UL << node}, 64, 0);
  madvise(*data, capacity, MADV_DONTFORK); /* A fork would copy pinned pages whole. */
  for (size_t at = 0; at < capacity; at += 4 * WEIR_KIB) ((volatile char *)*data)[at] = 0;
  weir_status status = weir_driver.pin(device, *data, capacity);
  if (status != WEIR_OK) munmap(*data, capacity);
  return status;
}

void weir_block_unpin(char *data, size_t capacity) {
  if (slots_are_blocks) {
    weir_block_discard(weir_pinned(), data, capacity);
    return;
  }
  for (int tries = 0, device; tries < 2; tries++)
    if (weir_device_any(&device) == WEIR_OK && weir_driver.unpin(device, data) == WEIR_OK) break;
  munmap(data, capacity);
}
