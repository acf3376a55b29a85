/* Statistics, limits and trim. */
#include "check.h"

TestSuite(memory, .timeout = TIMEOUT);

static void check_statistics(weir_place place) {
  CHECK(held_bytes(place) == 0 && stats_of(place).limit > 0);
  weir_tensor *tensor = new_tensor(WEIR_FLOAT32, place, SHAPE(MIB));
  weir_tensor *view = new_slice(tensor, 0, 0, 1, 1);
  RELEASE(tensor);
  size_t taken = stats_of(place).in_use;
  CHECK(taken >= (size_t)(4 * MIB) && taken <= (size_t)(4 * MIB + MIB / 2), "%zu", taken);
  RELEASE(view);
  weir_memory_stats stats = stats_of(place);
  CHECK(stats.in_use == 0 && stats.cached == taken && stats.peak == taken);
  OK(weir_device_synchronize(place));
  RELEASE(new_tensor(WEIR_FLOAT32, place, SHAPE(MIB)));
  CHECK(stats_of(place).peak == taken, "cached memory wasn't reused");
  OK(weir_memory_trim(place));
  CHECK(held_bytes(place) == 0 && stats_of(place).peak == 0);
}

static void check_limit(weir_place place) {
  size_t usual = stats_of(place).limit;
  OK(weir_memory_set_limit(place, 16 * MIB));
  CHECK(stats_of(place).limit == (size_t)(16 * MIB));
  weir_tensor *kept = new_pattern(place, 8 * MIB, 1), *refused = NULL;
  FAILS(weir_tensor_empty(WEIR_UINT8, SHAPE(12 * MIB), place, &refused), WEIR_ERROR_NO_MEMORY,
        NAME(place), "limit");

  char byte = 0;
  weir_tensor *large = NULL;
  OK(weir_tensor_wrap(&byte, WEIR_UINT8, SHAPE(20 * MIB), (int64_t[]){0}, weir_cpu(), NULL,
                      &large));
  FAILS(weir_tensor_copy_from(kept, large, place, NULL), WEIR_ERROR_NO_MEMORY, "limit");
  CHECK(!refused && weir_tensor_numel(kept) == 8 * MIB);
  CHECK_PATTERN(kept, 1, NULL);

  /* The cached block is in the way of a larger one. */
  RELEASE(kept, large);
  RELEASE(new_pattern(place, 12 * MIB, 2));
  CHECK(stats_of(place).peak <= (size_t)(16 * MIB));
  OK(weir_memory_set_limit(place, usual));
}

TestOnCpuAndGpu(memory, statistics_limits_and_trim) {
  weir_place places[MAX_PLACES];
  int count = places_up_to(place, places);
  for (int i = 0; i < count; i++) {
    describe_case("%s", NAME(places[i]));
    check_statistics(places[i]);
    check_limit(places[i]);
    weir_tensor *refused = NULL;
    OK(weir_memory_set_limit(places[i], SIZE_MAX));
    FAILS(weir_tensor_empty(WEIR_UINT8, SHAPE((int64_t)1 << 50), places[i], &refused),
          WEIR_ERROR_NO_MEMORY, NAME(places[i]));
    RELEASE(new_pattern(places[i], MIB, 3));
  }
}

TestOnCpuAndGpu(memory, a_host_that_runs_ahead_stays_within_the_limit) {
  weir_place places[] = {place, place.kind == WEIR_PLACE_CUDA ? weir_pinned() : weir_cpu()};
  weir_context *ctx = new_context(place);
  weir_tensor *src = new_pattern(place, MIB, 1), *dst = new_pattern(place, MIB, 2);
  for (int i = 0; i < COUNT(places); i++) {
    OK(weir_memory_set_limit(places[i], 8 * MIB));
    hold *held = hold_context(ctx, HOLD_BRIEF_MS);
    for (int step = 0; step < 40; step++) {
      weir_tensor *passing = new_unallocated(WEIR_DTYPE_NONE);
      OK(weir_tensor_copy_from(passing, src, places[i], ctx));
      OK(copy_in_place(dst, passing, ctx));
      RELEASE(passing);
    }
    CHECK(stats_of(places[i]).peak <= (size_t)(8 * MIB));
    CHECK_PATTERN(dst, 1, ctx);
    hold_release(held);
  }
  RELEASE(src, dst);
  weir_context_release(ctx);
}

TestOnCpuAndGpu(memory, trim_waits_for_pending_work) {
  weir_place places[] = {place, place.kind == WEIR_PLACE_CUDA ? weir_pinned() : weir_cpu()};
  weir_context *ctx = new_context(place);
  for (int i = 0; i < COUNT(places); i++) {
    weir_tensor *src = new_pattern(places[i], 4 * MIB, 1), *dst = new_pattern(place, 4 * MIB, 2);
    hold *held = hold_context(ctx, HOLD_BRIEF_MS);
    OK(copy_in_place(dst, src, ctx));
    RELEASE(src);
    OK(weir_memory_trim(places[i]));
    CHECK(stats_of(places[i]).cached == 0);
    CHECK_PATTERN(dst, 1, ctx);
    hold_release(held);
    RELEASE(dst);
  }
  weir_context_release(ctx);
}

TestOnGpu(memory, a_large_pinned_block_wastes_an_eighth_at_most) {
  weir_tensor *tensor = new_tensor(WEIR_UINT8, weir_pinned(), SHAPE(513 * MIB));
  size_t pinned = held_bytes(weir_pinned());
  CHECK(pinned >= (size_t)(513 * MIB) && pinned <= (size_t)(577 * MIB), "%zu", pinned);
  RELEASE(tensor);
  tensor = new_tensor(WEIR_UINT8, weir_pinned(), SHAPE(33 * MIB));
  CHECK(stats_of(weir_pinned()).in_use <= (size_t)(33 * MIB + 33 * MIB / 8));
  RELEASE(tensor);
}

Test(memory, bad_input) {
  weir_tensor *tensor = NULL;
  weir_place cpu = weir_cpu();
  weir_memory_stats unsized = {0};
  FAILS(weir_tensor_empty(WEIR_INT8, SHAPE(3, -5), cpu, &tensor), WEIR_ERROR_INVALID, "-5");
  FAILS(weir_tensor_empty(WEIR_INT8, SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1), cpu,
                          &tensor),
        WEIR_ERROR_INVALID, "rank", "17");
  FAILS(weir_tensor_empty(WEIR_INT8, -1, NULL, cpu, &tensor), WEIR_ERROR_INVALID, "rank", "-1");
  FAILS(weir_tensor_empty(WEIR_INT8, 2, NULL, cpu, &tensor), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_tensor_empty(WEIR_INT8, SHAPE(1), cpu, NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_tensor_empty(WEIR_INT8, SHAPE(4294967296, 4294967296), cpu, &tensor),
        WEIR_ERROR_INVALID, "4294967296");
  FAILS(weir_tensor_empty(WEIR_FLOAT64, SHAPE(INT64_MAX / 4), cpu, &tensor), WEIR_ERROR_INVALID,
        "2305843009213693951");
  FAILS(weir_tensor_empty(WEIR_DTYPE_NONE, SHAPE(1), cpu, &tensor), WEIR_ERROR_INVALID, "dtype");
  FAILS(weir_tensor_empty((weir_dtype)99, SHAPE(1), cpu, &tensor), WEIR_ERROR_INVALID, "99");
  FAILS(weir_tensor_create((weir_dtype)99, &tensor), WEIR_ERROR_INVALID, "99");
  FAILS(weir_memory_get_stats(cpu, &unsized), WEIR_ERROR_INVALID, "size");
  FAILS(weir_memory_get_stats(cpu, NULL), WEIR_ERROR_INVALID, "NULL");
  CHECK(!tensor && held_bytes(cpu) == 0);
  weir_tensor_release(NULL);
}
