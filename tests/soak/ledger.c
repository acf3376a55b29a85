#include "ledger.h"

#include <inttypes.h>
#include <stdatomic.h>

#define NOISE (64 * MIB) /* of malloc's arenas, thread stacks and the driver */

/* A sanitizer's quarantine and shadow grow the process by themselves. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

static _Atomic int64_t live[PLACES], most_live[PLACES];
static int64_t history[ROUNDS][PLACES], free_at_start, resident_at_start;

static int64_t resident_bytes(void) {
  char line[128] = "", *second;
  FILE *file = fopen("/proc/self/statm", "r");
  REQUIRE(file && fgets(line, sizeof line, file), "can't read /proc/self/statm");
  fclose(file);
  (void)strtoll(line, &second, 10);
  return strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE);
}

void ledger_open(void) {
  for (int place = 0; place < PLACES; place++) {
    MUST(weir_memory_trim(place_at(place)));
    most_live[place] = 0;
  }
  free_at_start = (int64_t)gpu_free_bytes(0);
  resident_at_start = resident_bytes();
  puts("                             most held/bound, in MiB                   taken now, MiB\n"
       "seconds   trips verified MiB         cpu      pinned      cuda:0 staging    RSS  device");
}

void ledger_enter(int place, int64_t bytes) {
  int64_t now = atomic_fetch_add(&live[place], bytes) + bytes;
  for (int64_t most = most_live[place]; most < now;)
    if (atomic_compare_exchange_weak(&most_live[place], &most, now)) break;
}

/* weir rounds tensors of less than a page up before it counts them. */
static int64_t bound_at(int place) { return 2 * (most_live[place] + MIB) + 1024 * MIB; }

void ledger_sample(int round, int64_t seconds, int64_t trips, int64_t verified) {
  printf("%7" PRId64 " %7" PRId64 " %12.0f", seconds, trips, in_mib(verified));
  for (int place = 0; place < PLACES; place++) {
    weir_memory_stats stats = stats_at(place_at(place));
    int64_t peak = history[round][place] = (int64_t)stats.peak, in_use = (int64_t)stats.in_use;
    printf(" %5.0f/%-5.0f", in_mib(peak), in_mib(bound_at(place)));
    REQUIRE(in_use >= live[place] && in_use <= live[place] * 9 / 8 + (live[place] ? MIB : 0),
            "%" PRId64 " bytes are in use for tensors of %" PRId64, in_use, (int64_t)live[place]);
    REQUIRE(peak <= bound_at(place), "weir held %" PRId64 " bytes, past the bound", peak);
  }
  int64_t staging = (int64_t)stats_at(weir_pinned()).staging;
  int64_t resident = resident_bytes() - resident_at_start,
          device = free_at_start - (int64_t)gpu_free_bytes(0);
  printf(" %7.0f %6.0f %7.0f\n", in_mib(staging), in_mib(resident), in_mib(device));
  REQUIRE(device <= bound_at(DEVICE) + NOISE, "the driver counts more than the bound");
  REQUIRE(SANITIZED || gpu_is_simulated() ||
              resident <= bound_at(CPU) + bound_at(PINNED) + staging + NOISE,
          "the system counts more than the bounds");
}

void ledger_require_flat(void) {
  for (int place = 0; place < PLACES; place++) {
    int64_t growth = history[ROUNDS - 1][place] - history[WARM_UP_ROUNDS - 1][place];
    REQUIRE(growth <= 0, "%s grew by %" PRId64 " bytes after the warm-up",
            weir_place_name(place_at(place)).text, growth);
  }
}
