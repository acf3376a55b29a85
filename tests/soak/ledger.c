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

static struct account {
  int64_t block_bytes;
  atomic_int now, most;
} accounts[PLACES][MOST_SIZES];

enum { OTHER_DEVICE = PLACES, OTHER_RESIDENT, MEASURES };
static int64_t history[ROUNDS][MEASURES], free_at_start;

void ledger_open(const int64_t *sizes, int count) {
  memset(accounts, 0, sizeof accounts);
  MUST(weir_memory_set_scratch_limit(weir_cuda(0), 0)); /* The accounts know of tensors only. */
  for (int place = 0; place < PLACES; place++)
    for (int size = 0; size < count; size++) {
      weir_tensor *tensor;
      MUST(weir_memory_trim(place_at(place)));
      MUST(weir_tensor_empty(WEIR_UINT8, 1, &sizes[size], place_at(place), &tensor));
      accounts[place][size].block_bytes = held_at(place_at(place));
      weir_tensor_release(tensor);
    }
  for (int place = 0; place < PLACES; place++) MUST(weir_memory_trim(place_at(place)));
  free_at_start = (int64_t)gpu_free_bytes(0);
  puts("                                 held/needed, in MiB                   beside those, MiB\n"
       "seconds   trips verified MiB         cpu      pinned      cuda:0 staging    RSS  device");
}

void ledger_enter(int place, int size, int change) {
  struct account *account = &accounts[place][size];
  int now = atomic_fetch_add(&account->now, change) + change;
  for (int most = account->most; most < now;)
    if (atomic_compare_exchange_weak(&account->most, &most, now)) break;
}

/* A block serves one size, so each size's busiest moment counts. */
static int64_t needed_at(int place) {
  int64_t bytes = 0;
  for (int size = 0; size < MOST_SIZES; size++)
    bytes += accounts[place][size].most * accounts[place][size].block_bytes;
  return bytes;
}

static int64_t in_use_at(int place) {
  int64_t bytes = 0;
  for (int size = 0; size < MOST_SIZES; size++)
    bytes += accounts[place][size].now * accounts[place][size].block_bytes;
  return bytes;
}

static int64_t resident_bytes(void) {
  char line[128] = "", *second;
  FILE *file = fopen("/proc/self/statm", "r");
  REQUIRE(file && fgets(line, sizeof line, file), "can't read /proc/self/statm");
  fclose(file);
  (void)strtoll(line, &second, 10);
  return strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE);
}

void ledger_sample(int round, int64_t seconds, int64_t trips, int64_t verified) {
  int64_t *bytes = history[round], staging = (int64_t)stats_at(weir_pinned()).staging;
  printf("%7" PRId64 " %7" PRId64 " %12.0f", seconds, trips, in_mib(verified));
  for (int place = 0; place < PLACES; place++) {
    weir_memory_stats stats = stats_at(place_at(place));
    bytes[place] = (int64_t)(stats.in_use + stats.cached);
    printf(" %5.0f/%-5.0f", in_mib(bytes[place]), in_mib(needed_at(place)));
    REQUIRE((int64_t)stats.in_use == in_use_at(place), "%zu bytes are in use, not %" PRId64,
            stats.in_use, in_use_at(place));
    REQUIRE((int64_t)stats.peak <= needed_at(place), "weir held %zu bytes, for a need of %" PRId64,
            stats.peak, needed_at(place));
  }
  /* The driver's pool keeps what weir frees. */
  bytes[OTHER_DEVICE] =
      free_at_start - (int64_t)gpu_free_bytes(0) - (int64_t)stats_at(weir_cuda(0)).peak;
  bytes[OTHER_RESIDENT] = resident_bytes() - bytes[CPU] - bytes[PINNED] - staging;
  printf(" %7.0f %6.0f %7.0f\n", in_mib(staging), in_mib(bytes[OTHER_RESIDENT]),
         in_mib(bytes[OTHER_DEVICE]));
}

static void require_flat(int measure, const char *name, int64_t allowed) {
  int64_t warm = INT64_MIN;
  for (int round = 0; round < ROUNDS; round++) {
    int64_t bytes = history[round][measure];
    if (round < WARM_UP_ROUNDS && bytes > warm) warm = bytes;
    REQUIRE(bytes <= warm + allowed, "%s grew by %" PRId64 " bytes after the warm-up", name,
            bytes - warm);
  }
}

void ledger_close(bool is_steady) {
  for (int place = 0; place < PLACES && is_steady; place++)
    require_flat(place, weir_place_name(place_at(place)).text, 0);
  require_flat(OTHER_DEVICE, "the device memory outside weir's books", NOISE);
  if (!SANITIZED) require_flat(OTHER_RESIDENT, "the resident memory outside weir's books", NOISE);
}
