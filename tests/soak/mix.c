/* Threads send patterns on random trips over the places, in rounds. Between rounds nothing is
 * alive, so memory is measured at rest. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "hold.h"
#include "random.h"
#include "soak.h"

enum { THREADS = 16, ROUNDS = 12, WARM_UP_ROUNDS = 4, MOST_STOPS = 4 };

#define NOISE (64 * MIB) /* of malloc's arenas, thread stacks and the driver */

/* A sanitizer's quarantine and shadow grow the process by themselves. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

typedef struct worker {
  pthread_t thread;
  weir_context *ctx;
  rng random;
  int64_t trips, bytes;
} worker;

static worker workers[THREADS];
static pthread_barrier_t turn;
static atomic_bool resting;
static int64_t largest_bytes;

/* The largest size over a power of 4, down to 4 bytes. */
static int64_t draw_bytes(rng *random) {
  int steps = (63 - __builtin_clzll((uint64_t)largest_bytes) - 2) / 2;
  return (largest_bytes >> 2 * rng_between(random, 0, steps)) / 4 * 4;
}

static weir_tensor *flipped(weir_tensor *tensor) {
  weir_tensor *view;
  MUST(weir_tensor_flip(tensor, 0, &view));
  weir_tensor_release(tensor);
  return view;
}

static void make_trip(worker *self) {
  rng *random = &self->random;
  const weir_place places[] = {weir_cpu(), weir_pinned(), weir_cuda(0), weir_cuda(0)};
  int64_t bytes = draw_bytes(random);
  uint64_t seed = rng_next(random);
  weir_tensor *tensor = patterned(places[rng_between(random, 0, 1)], WEIR_INT32, bytes, seed);
  bool flips = rng_chance(random, 25);
  if (flips) tensor = flipped(tensor);
  for (int64_t stops = rng_between(random, 1, MOST_STOPS); stops > 0; stops--) {
    const worker *carrier = rng_chance(random, 80) ? self : &workers[rng_next(random) % THREADS];
    tensor = moved(tensor, places[rng_between(random, 0, 3)], carrier->ctx);
  }
  if (flips) tensor = flipped(tensor);
  tensor = moved(tensor, places[rng_between(random, 0, 1)], self->ctx);
  verify(tensor, bytes, seed);
  weir_tensor_release(tensor);
  self->trips++;
  self->bytes += bytes;
}

static void *work(void *self) {
  for (int round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(&turn);
    do make_trip(self);
    while (!resting);
    pthread_barrier_wait(&turn);
  }
  return NULL;
}

static int64_t resident_bytes(void) {
  char line[128] = "", *second;
  FILE *file = fopen("/proc/self/statm", "r");
  REQUIRE(file && fgets(line, sizeof line, file), "can't read /proc/self/statm");
  fclose(file);
  (void)strtoll(line, &second, 10);
  return strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE);
}

enum { CPU, PINNED, DEVICE, DEVICE_TAKEN, OTHER_RESIDENT, MEASURES };
static const char *const measure_names[] = {"weir's cpu cache", "weir's pinned cache",
                                            "weir's cuda:0 cache", "the device memory taken",
                                            "the resident memory outside weir's books"};

static void measure(int64_t seconds, int64_t free_at_start, int64_t bytes[MEASURES]) {
  const weir_place places[] = {weir_cpu(), weir_pinned(), weir_cuda(0)};
  for (int i = CPU; i <= DEVICE; i++) {
    REQUIRE(stats_at(places[i]).in_use == 0, "%s memory is in use at rest",
            weir_place_name(places[i]).text);
    bytes[i] = held_at(places[i]);
  }
  int64_t staging = (int64_t)stats_at(weir_pinned()).staging, resident = resident_bytes();
  int64_t free_now = (int64_t)gpu_free_bytes(0), trips = 0, verified = 0;
  bytes[DEVICE_TAKEN] = free_at_start - free_now;
  bytes[OTHER_RESIDENT] = resident - bytes[CPU] - bytes[PINNED] - staging;
  for (int i = 0; i < THREADS; i++) {
    trips += workers[i].trips;
    verified += workers[i].bytes;
  }
  printf("%7" PRId64 " %9" PRId64 " %10.0f %8.0f %8.0f %8.0f %8.0f %8.0f %9.0f %11.0f\n", seconds,
         trips, in_mib(verified), in_mib(bytes[CPU]), in_mib(bytes[PINNED]), in_mib(staging),
         in_mib(bytes[DEVICE]), in_mib(resident), in_mib(bytes[OTHER_RESIDENT]), in_mib(free_now));
}

/* A cache holds what the busiest moment so far needed, so a few more blocks may yet be added. */
static void require_flat(int64_t history[ROUNDS][MEASURES], int which) {
  int64_t peaks[] = {INT64_MIN, INT64_MIN};
  for (int round = 0; round < ROUNDS; round++) {
    int64_t *peak = &peaks[round >= WARM_UP_ROUNDS];
    if (history[round][which] > *peak) *peak = history[round][which];
  }
  int64_t allowed = NOISE + (which == OTHER_RESIDENT ? 0 : THREADS / 2 * largest_bytes);
  printf("%s: at most %.0f MiB in the warm-up and %.0f MiB after it (%.0f MiB more allowed)\n",
         measure_names[which], in_mib(peaks[0]), in_mib(peaks[1]), in_mib(allowed));
  REQUIRE(peaks[1] <= peaks[0] + allowed, "%s grew", measure_names[which]);
}

void soak_mix(int64_t seconds, int64_t largest) {
  int64_t history[ROUNDS][MEASURES];
  largest_bytes = largest;
  pthread_barrier_init(&turn, NULL, THREADS + 1);
  for (int i = 0; i < THREADS; i++) {
    workers[i].random.state = (uint64_t)i;
    MUST(weir_context_create(weir_cuda(0), &workers[i].ctx));
    REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no more threads");
  }
  int64_t free_at_start = (int64_t)gpu_free_bytes(0);
  printf("%d threads on %d contexts, tensors of up to %.0f MiB; sizes in MiB\n", THREADS, THREADS,
         in_mib(largest));
  puts("seconds     trips   verified      cpu   pinned  staging   cuda:0      RSS other RSS "
       "device free");
  for (int round = 0; round < ROUNDS; round++) {
    resting = false;
    pthread_barrier_wait(&turn);
    for (int64_t i = 0; i < seconds; i++) sleep_ms((1000 + ROUNDS - 1) / ROUNDS);
    resting = true;
    pthread_barrier_wait(&turn);
    measure(seconds * (round + 1) / ROUNDS, free_at_start, history[round]);
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(workers[i].thread, NULL);
    MUST(weir_context_synchronize(workers[i].ctx));
    weir_context_release(workers[i].ctx);
  }
  for (int which = 0; which < (SANITIZED ? OTHER_RESIDENT : MEASURES); which++)
    require_flat(history, which);
}
