/* What the cache keeps and frees as sizes change. The tensors are not filled, so they cost little.
 */
#include "check.h"

TestSuite(cache, .timeout = TIMEOUT);

#define FIRST_SPARE (256 * MIB)

static int64_t held_bytes(weir_place place) {
  weir_memory_stats stats = stats_of(place);
  return (int64_t)(stats.in_use + stats.cached);
}

/* Leaves no work pending, so that the block is idle once it is released. */
static weir_tensor *new_block(weir_place place, int64_t bytes) {
  size_t before = stats_of(place).in_use;
  weir_tensor *tensor = new_tensor(WEIR_UINT8, place, SHAPE(bytes));
  size_t taken = stats_of(place).in_use - before;
  CHECK(taken >= (size_t)bytes && taken <= (size_t)(bytes + bytes / 8), "%zu bytes taken", taken);
  OK(weir_device_synchronize(place.kind == WEIR_PLACE_PINNED ? weir_cuda(0) : place));
  return tensor;
}

static int64_t peak_of_random_sizes(weir_place place, int64_t largest) {
  rng random = {1};
  for (int i = 0; i < 300; i++) RELEASE(new_block(place, rng_between(&random, MIB, largest)));
  return (int64_t)stats_of(place).peak;
}

/* Each size is made while the one before it lives, as when a tensor is appended to. */
static void creep(weir_place place, int64_t from, int64_t to) {
  weir_tensor *old = NULL;
  for (int64_t bytes = from; bytes != to; bytes += from < to ? MIB / 2 : -MIB / 2) {
    weir_tensor *tensor = new_block(place, bytes);
    RELEASE(old);
    old = tensor;
  }
  RELEASE(old);
}

TestOnCpuAndGpu(cache, a_size_that_keeps_changing_leaves_few_blocks_behind) {
  const int64_t ends[] = {32 * MIB, 128 * MIB}, most_in_use = 2 * ends[1];
  peak_of_random_sizes(place, ends[1]); /* these raise the bound, until the trim */
  RELEASE(new_block(place, 1024 * MIB));
  for (int first = 0; first < 2; first++) {
    OK(weir_memory_trim(place));
    creep(place, ends[first], ends[!first]);
    CHECK((int64_t)stats_of(place).peak <= 2 * most_in_use + FIRST_SPARE, "%zu MiB",
          stats_of(place).peak >> 20);
  }
}

Test(cache, a_block_in_steady_use_outlasts_those_that_a_growing_tensor_leaves) {
  weir_tensor *growing = NULL;
  void *first = NULL, *data;
  for (int64_t bytes = 32 * MIB; bytes < 128 * MIB; bytes += MIB) {
    weir_tensor *steady = new_block(weir_cpu(), 200 * MIB);
    OK(weir_tensor_map(steady, WEIR_MAP_WRITE, &data));
    if (!first) *(char *)(first = data) = 1;
    CHECK(*(char *)data == 1, "the block was freed");
    OK(weir_tensor_unmap(steady));
    RELEASE(steady, growing);
    growing = new_block(weir_cpu(), bytes);
  }
  RELEASE(growing);
  CHECK((int64_t)stats_of(weir_cpu()).peak <= 2 * (200 + 128) * MIB + FIRST_SPARE);
}

TestOnGpu(cache, a_growing_pinned_tensor_gets_room_to_grow) {
  creep(weir_pinned(), 64 * MIB + MIB, 72 * MIB);
  CHECK(held_bytes(weir_pinned()) <= 2 * (66 + 72) * MIB);
}

TestOnGpu(cache, a_miss_frees_no_pinned_block_since_that_waits_for_the_device) {
  weir_context *ctx = new_context(weir_cuda(0));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  for (int64_t bytes = 8 * MIB; bytes < 72 * MIB; bytes += bytes / 7)
    RELEASE(new_tensor(WEIR_UINT8, weir_pinned(), SHAPE(bytes)));
  CHECK_HELD(held);
  CHECK(held_bytes(weir_pinned()) > 2 * 72 * MIB + FIRST_SPARE);
  hold_release(held);
  weir_context_release(ctx);
}

TestOnCpuAndGpu(cache, room_to_grow_takes_nothing_from_a_lowered_limit) {
  OK(weir_memory_set_limit(place, 66 * MIB * 3));
  RELEASE(new_block(place, 64 * MIB));
  RELEASE(new_block(place, 66 * MIB), new_block(place, 66 * MIB), new_block(place, 66 * MIB));
}

/* Tells whether every size was found in the cache. */
static bool go_round(weir_place place, const int64_t *sizes, int count) {
  bool found = true;
  for (int i = 0; i < count; i++) {
    int64_t before = held_bytes(place), cached = (int64_t)stats_of(place).cached;
    weir_tensor *tensor = new_block(place, sizes[i]);
    found &= held_bytes(place) == before && (int64_t)stats_of(place).cached < cached;
    RELEASE(tensor);
  }
  return found;
}

TestOnCpuAndGpu(cache, a_loop_over_many_sizes_is_soon_served_from_the_cache) {
  enum { WARM_UP_ROUNDS = 4 };
  for (uint64_t seed = 0; seed < 3; seed++) {
    describe_case("seed %d", (int)seed);
    rng random = {seed};
    int64_t sizes[40];
    for (int i = 0; i < COUNT(sizes); i++) sizes[i] = rng_between(&random, MIB, 64 * MIB);
    for (int round = 0; round < WARM_UP_ROUNDS; round++) go_round(place, sizes, COUNT(sizes));
    CHECK(held_bytes(place) > 2 * (64 + 64 / 8) * MIB + FIRST_SPARE, "too few sizes to shed any");
    CHECK(go_round(place, sizes, COUNT(sizes)));
    OK(weir_memory_trim(place));
  }
}

Test(cache, random_sizes_never_fill_the_ram) {
  int64_t ram = (int64_t)stats_of(weir_cpu()).limit, largest = ram / 16;
  CHECK(peak_of_random_sizes(weir_cpu(), largest) <= largest + largest / 8 + ram / 4);
}

TestOnGpu(cache, random_sizes_never_fill_the_gpu) {
  int64_t memory = (int64_t)stats_of(weir_cuda(0)).limit, largest = memory / 16;
  CHECK(peak_of_random_sizes(weir_cuda(0), largest) <=
        2 * (largest + largest / 8) + FIRST_SPARE + memory / 4);
}
