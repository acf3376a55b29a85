/* A thread that gives a GPU's released memory back once its work is over, so that a neighbour can
 * have it though the program makes no further weir call. It starts with the first large release of
 * busy memory, and sleeps while there is none. */
#include <time.h>

#include "blocks.h"
#include "heap.h"

/* A cudaMalloc that fails takes longer than one round, and PyTorch then tries again. Ending a
 * quarantine, or freeing without a pool, holds up every thread's launches. So that is left until
 * there has been no allocation for a second. */
enum { ROUND_NS = 1000000, QUIET_ROUNDS = 1000 };

/* The library's lock guards these. */
static uint64_t watched;
static bool is_started;

/* Nothing may call CUDA while the process exits, so each round holds this, and exit waits for it.
 */
static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_exiting;
static unsigned generation;

static bool needs_care(const weir_heap *heap) {
  return heap->busy + heap->idle > WEIR_CACHE_BYTES || heap->quarantined > WEIR_CACHE_BYTES;
}

static void look_after(int device) {
  static struct { int64_t allocations, rounds; } quiet[WEIR_MAX_DEVICES];
  weir_heap *heap = weir_heap_get(weir_cuda(device));
  quiet[device].rounds =
      quiet[device].allocations == heap->allocations ? quiet[device].rounds + 1 : 0;
  quiet[device].allocations = heap->allocations;
  bool is_quiet = quiet[device].rounds > QUIET_ROUNDS;
  if (heap->quarantined > (is_quiet ? WEIR_CACHE_BYTES : WEIR_SPARE_BYTES))
    weir_ignore(weir_heap_drain(heap));
  if (!is_exiting && (is_quiet || weir_blocks_are_pooled(heap->place)))
    weir_heap_evict(heap, WEIR_CACHE_BYTES);
  if (!needs_care(heap)) watched &= ~((uint64_t)1 << device);
}

static void *work(void *unused) {
  while (!is_exiting) {
    weir_lock();
    while (!watched) weir_sleep();
    weir_unlock();
    nanosleep(&(struct timespec){.tv_nsec = ROUND_NS}, NULL);
    pthread_mutex_lock(&working);
    weir_lock();
    if (!is_exiting) weir_heaps_poll(WEIR_POLL_TURNS);
    for (uint64_t left = watched; left && !is_exiting; left &= left - 1)
      look_after(__builtin_ctzll(left));
    weir_unlock();
    pthread_mutex_unlock(&working);
  }
  return unused;
}

static void stop(void) {
  is_exiting = true;
  if (generation != weir_generation) return;
  /* A round that takes longer than a second is waiting for a kernel, which may never end. */
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec++;
  if (pthread_mutex_timedlock(&working, &deadline) == 0) pthread_mutex_unlock(&working);
}

void weir_janitor_notify(weir_heap *heap) {
  uint64_t bit = (uint64_t)1 << heap->place.device;
  if (!weir_is_gpu(heap->place) || !needs_care(heap) || !weir_driver_usable() || watched & bit)
    return;
  if (!is_started) {
    generation = weir_generation;
    is_started = atexit(stop) == 0 && weir_thread_start(work, NULL) == WEIR_OK;
  }
  if (is_started) watched |= bit;
  weir_wake_all();
}
