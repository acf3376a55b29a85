/* weir_tensor_copy_many gives what the same copies in order would give. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "reference.h"

TestSuite(batches, .timeout = TIMEOUT);

TestOnGpu(batches, many_small_and_a_few_large_tensors_there_and_back) {
  enum { PAIRS = 600 };
  static weir_copy_pair up[PAIRS], down[PAIRS];
  for (int pinned = 0; pinned < 2; pinned++) {
    weir_place host = pinned ? weir_pinned() : weir_cpu();
    rng random = {1};
    for (int i = 0; i < PAIRS; i++) {
      int64_t bytes = rng_between(&random, 0, i % 150 == 7 ? 6 * MIB : i % 9 ? 5000 : 300 * KIB);
      up[i] = (weir_copy_pair){new_unallocated(i % 5 ? WEIR_UINT8 : WEIR_FLOAT16),
                               new_pattern(host, bytes, (uint64_t)i), weir_cuda(0)};
      down[i] = (weir_copy_pair){new_unallocated(WEIR_UINT8), up[i].dst, host};
    }
    weir_context *ctx = new_context(weir_cuda(0));
    hold *held = hold_context(ctx, HOLD_BRIEF_MS);
    OK(weir_tensor_copy_many(up, PAIRS, ctx));
    for (int i = 0; i < PAIRS; i++) RELEASE((weir_tensor *)up[i].src);
    OK(weir_tensor_copy_many(down, PAIRS, NULL));
    for (int i = 0; i < PAIRS; i++) {
      CHECK(maps_to_pattern(down[i].dst, (uint64_t)i), "pair %d from %s", i, NAME(host));
      RELEASE(up[i].dst, down[i].dst);
    }
    hold_release(held);
    weir_context_release(ctx);
  }
}

enum { ARENA = 40000, MAX_PAIRS = 24 };

typedef struct arena {
  weir_tensor *tensor;
  weir_dtype dtype;
  char *model;
} arena;

/* A run of `count` elements, as a tensor and as the same elements of `model`. */
static weir_tensor *random_run(rng *random, const arena *in, char *model, int64_t count,
                               weir_view *view) {
  int64_t step = rng_chance(random, 75) ? 1 : rng_chance(random, 50) ? 2 : -1;
  int64_t start = rng_between(random, 0, 300) + (step < 0 ? count : 0);
  *view = (weir_view){.data = model + start * (int64_t)weir_dtype_size(in->dtype),
                      .dtype = in->dtype,
                      .rank = 1,
                      .shape = {count},
                      .strides = {step}};
  return new_slice(in->tensor, 0, start, start + count * step, step);
}

static weir_copy_pair random_pair(rng *random, const arena *to, const arena *from) {
  static int32_t before[ARENA];
  memcpy(before, from->model, ARENA * weir_dtype_size(from->dtype));
  int64_t count = rng_between(random, 0, rng_chance(random, 90) ? 100 : ARENA / 3);
  weir_view written, read;
  weir_tensor *dst = random_run(random, to, to->model, count, &written);
  weir_tensor *src = random_run(random, from, (char *)before, count, &read);
  reference_copy(&written, &read);
  return (weir_copy_pair){dst, src, weir_tensor_place(dst)};
}

static void check_arena(const arena *checked) {
  static int32_t actual[ARENA];
  OK(weir_tensor_to_array(checked->tensor, actual, checked->dtype, ARENA, NULL));
  CHECK(memcmp(actual, checked->model, ARENA * weir_dtype_size(checked->dtype)) == 0,
        "wrong %s data at %s", weir_dtype_name(checked->dtype),
        NAME(weir_tensor_place(checked->tensor)));
}

/* Pairs read and write the same few bytes, and runs of them share a route, so they get packed. */
static void check_random_batch(uint64_t seed, arena *arenas, int count) {
  describe_case("seed %" PRIu64, seed);
  rng random = {seed};
  for (int i = 0; i < count; i++) {
    uint64_t pattern = rng_next(&random);
    pattern_fill(arenas[i].model, ARENA * weir_dtype_size(arenas[i].dtype), pattern);
    write_pattern(arenas[i].tensor, pattern, NULL);
  }
  weir_copy_pair pairs[MAX_PAIRS];
  int64_t length = rng_between(&random, 1, MAX_PAIRS), to = 0, from = 0;
  for (int i = 0; i < length; i++) {
    if (i == 0 || rng_chance(&random, 30)) to = rng_between(&random, 0, count - 1);
    if (i == 0 || rng_chance(&random, 30)) from = rng_between(&random, 0, count - 1);
    pairs[i] = random_pair(&random, &arenas[to], &arenas[from]);
  }
  OK(weir_tensor_copy_many(pairs, (size_t)length, NULL));
  for (int i = 0; i < length; i++) RELEASE(pairs[i].dst, (weir_tensor *)pairs[i].src);
  for (int i = 0; i < count; i++) check_arena(&arenas[i]);
}

TestOnCpuAndGpu(batches, dependent_pairs_on_mixed_routes) {
  weir_place places[MAX_PLACES];
  arena arenas[2 * MAX_PLACES];
  int count = 2 * places_up_to(place, places);
  for (int i = 0; i < count; i++) {
    weir_dtype dtype = i % 2 ? WEIR_INT16 : WEIR_INT32;
    arenas[i] = (arena){new_tensor(dtype, places[i / 2], SHAPE(ARENA)), dtype,
                        checked_malloc(ARENA * weir_dtype_size(dtype))};
  }
  for (uint64_t seed = 0; seed < 200; seed++) check_random_batch(seed, arenas, count);
  for (int i = 0; i < count; i++) {
    RELEASE(arenas[i].tensor);
    free(arenas[i].model);
  }
}

TestOnCpuAndGpu(batches, later_pairs_see_new_storage) {
  weir_tensor *first = new_pattern(weir_cpu(), 100, 1), *second = new_pattern(weir_cpu(), 200, 2);
  weir_tensor *moved = new_pattern(weir_cpu(), 300, 3), *copy = new_unallocated(WEIR_DTYPE_NONE);
  weir_copy_pair pairs[] = {
      {moved, first, place}, {copy, moved, weir_cpu()}, {moved, second, place}};
  OK(weir_tensor_copy_many(pairs, COUNT(pairs), NULL));
  CHECK(weir_tensor_numel(copy) == 100 && weir_tensor_numel(moved) == 200);
  CHECK_PATTERN(copy, 1, NULL);
  CHECK_PATTERN(moved, 2, NULL);
  RELEASE(first, second, moved, copy);
}

TestOnCpuAndGpu(batches, one_bad_pair_refuses_the_batch) {
  enum { PAIRS = 30, BAD = 17 };
  weir_tensor *src = new_pattern(weir_cpu(), 64, 1), *kept = new_pattern(place, 64, 2);
  weir_tensor *fresh = new_unallocated(WEIR_DTYPE_NONE), *part = new_slice(kept, 0, 0, 5, 1);
  weir_copy_pair pairs[PAIRS];
  for (int i = 0; i < PAIRS; i++) pairs[i] = (weir_copy_pair){i % 2 ? kept : fresh, src, place};
  /* `fresh` is no source yet when the batch is checked. */
  weir_copy_pair bad[] = {{part, src, place}, {NULL, src, place}, {kept, fresh, place}};
  for (int i = 0; i < COUNT(bad); i++) {
    pairs[BAD] = bad[i];
    FAILS(weir_tensor_copy_many(pairs, PAIRS, NULL), WEIR_ERROR_INVALID, "17");
    CHECK(!weir_tensor_has_storage(fresh));
    CHECK_PATTERN(kept, 2, NULL);
  }
  FAILS(weir_tensor_copy_many(NULL, 1, NULL), WEIR_ERROR_INVALID, "NULL");
  OK(weir_tensor_copy_many(NULL, 0, NULL));
  RELEASE(src, kept, fresh, part);
}

TestOnGpu(batches, a_pinned_batch_only_enqueues_and_is_ordered) {
  enum { PAIRS = 200 };
  weir_context *ctx = new_context(weir_cuda(0)), *other = new_context(weir_cuda(0));
  weir_copy_pair up[PAIRS], down[PAIRS];
  for (int i = 0; i < PAIRS; i++) {
    up[i] = (weir_copy_pair){new_unallocated(WEIR_UINT8),
                             new_pattern(weir_pinned(), 1000 + i, (uint64_t)i), weir_cuda(0)};
    down[PAIRS - 1 - i] = (weir_copy_pair){new_unallocated(WEIR_UINT8), up[i].dst, weir_pinned()};
  }
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(weir_tensor_copy_many(up, PAIRS, ctx));
  OK(weir_tensor_copy_many(down, PAIRS, other));
  CHECK_HELD(held);
  hold_release(held);
  for (int i = 0; i < PAIRS; i++) {
    CHECK(maps_to_pattern(down[PAIRS - 1 - i].dst, (uint64_t)i), "pair %d", i);
    RELEASE(up[i].dst, (weir_tensor *)up[i].src, down[PAIRS - 1 - i].dst);
  }
  weir_context_release(ctx);
  weir_context_release(other);
}
