#include "inject.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "sim.h"
#include "state.h"

enum { MAX_BLOCKS = 1 << 14 };

static _Atomic fault_kind armed;
static _Atomic int64_t countdown, mapped;
static atomic_bool fired, exhausted, awaits_driver;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block {
  char *start;
  size_t bytes;
  bool reached;
} * blocks; /* in no block and no static data, so that it keeps nothing reachable */
static int block_count;

void fault_arm(fault_kind kind, int64_t nth) {
  armed = kind;
  countdown = nth;
  awaits_driver = kind == FAULT_DRIVER && nth > 0;
  if (awaits_driver) sim_fail_call(SIM_ANY, nth);
}

bool fault_fired(void) { return fired || (awaits_driver && !sim_failure_pending()); }

void fault_stop(void) {
  fired = fault_fired();
  countdown = 0;
  exhausted = awaits_driver = false;
  sim_fail_call(SIM_ANY, 0);
}

static bool strikes(fault_kind kind) {
  if (armed != kind || atomic_fetch_sub(&countdown, 1) != 1) return false;
  fired = true;
  return true;
}

static bool allocation_fails(void) {
  if (strikes(FAULT_EXHAUSTION)) exhausted = true;
  if (!exhausted && !strikes(FAULT_ALLOCATION)) return false;
  errno = ENOMEM;
  return true;
}

static void *track(void *start, size_t bytes) {
  pthread_mutex_lock(&lock);
  REQUIRE(block_count < MAX_BLOCKS, "more than %d blocks are alive", MAX_BLOCKS);
  if (start && blocks) blocks[block_count++] = (struct block){start, bytes, false};
  pthread_mutex_unlock(&lock);
  return start;
}

static void forget(const void *start) {
  pthread_mutex_lock(&lock);
  for (int i = block_count - 1; i >= 0; i--)
    if (blocks[i].start == start) {
      blocks[i] = blocks[--block_count];
      break;
    }
  pthread_mutex_unlock(&lock);
}

/* Declares the original, and begins the definition of what the linker calls in its place. */
#define WRAP(type, name, parameters)                                                               \
  type real_##name parameters __asm__("__real_" #name);                                            \
  type wrap_##name parameters __asm__("__wrap_" #name);                                            \
  type wrap_##name parameters

WRAP(void *, malloc, (size_t bytes)) {
  return allocation_fails() ? NULL : track(real_malloc(bytes), bytes);
}

WRAP(void *, calloc, (size_t count, size_t size)) {
  return allocation_fails() ? NULL : track(real_calloc(count, size), count * size);
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t bytes)) {
  return allocation_fails() ? NULL : track(real_aligned_alloc(alignment, bytes), bytes);
}

WRAP(void *, realloc, (void *start, size_t bytes)) {
  if (allocation_fails()) return NULL;
  forget(start);
  return track(real_realloc(start, bytes), bytes);
}

WRAP(void, free, (void *start)) {
  forget(start);
  real_free(start);
}

WRAP(void *, mmap64, (void *at, size_t bytes, int access, int flags, int file, off64_t offset)) {
  if (allocation_fails()) return MAP_FAILED;
  mapped += (int64_t)bytes;
  return real_mmap64(at, bytes, access, flags, file, offset);
}

WRAP(int, munmap, (void *start, size_t bytes)) {
  mapped -= (int64_t)bytes;
  return real_munmap(start, bytes);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *options, void *(*run)(void *), void *argument)) {
  return strikes(FAULT_THREAD) ? EAGAIN : real_pthread_create(thread, options, run, argument);
}

/* The simulator's own objects never fail, and are tracked so that a leaked event shows. */
WRAP(void *, sim_zeroed, (size_t bytes)) { return track(real_calloc(1, bytes), bytes); }

WRAP(weir_status, sim_admit, (sim_entry entry, int device)) {
  if (strikes(FAULT_LOSS))
    for (int i = 0; i < SIM_DEVICES; i++) sim.devices[i].lost = true; /* under its lock */
  return real_sim_admit(entry, device);
}

void inject_start(void) {
  blocks = real_calloc(MAX_BLOCKS, sizeof *blocks);
  REQUIRE(blocks, "the test is out of memory");
  sim_free(0, sim_malloc(0, 1)); /* the simulator makes its tables now, and not under a fault */
  mapped = 0;
}

int64_t mapped_bytes(void) { return mapped; }

__attribute__((no_sanitize_address)) static void reach_from(const char *start, size_t bytes) {
  const uintptr_t *words = (const uintptr_t *)start;
  for (size_t i = 0; i < bytes / sizeof *words; i++)
    for (struct block *b = blocks; words[i] != 0 && b < blocks + block_count; b++)
      if (!b->reached && words[i] - (uintptr_t)b->start < b->bytes) {
        b->reached = true;
        reach_from(b->start, b->bytes);
      }
}

int unreachable_blocks(void) {
  extern char data_start[], end[]; /* from the linker */
  pthread_mutex_lock(&lock);
  for (int i = 0; i < block_count; i++) blocks[i].reached = false;
  reach_from(data_start, (uintptr_t)end - (uintptr_t)data_start);
  int count = 0;
  for (int i = 0; i < block_count; i++) count += !blocks[i].reached;
  pthread_mutex_unlock(&lock);
  return count;
}
