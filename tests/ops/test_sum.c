/* Tests sum. */
#include "operand.h"

#include <math.h>
#include <stdlib.h>

TestSuite(sum, .timeout = TIMEOUT);

/* `summed` has a bit for each axis. */
static void check_case(rng *random, weir_dtype dtype, extents shape, unsigned summed,
                       weir_context *ctx) {
  extents kept = shape, dropped = {0};
  int axes[WEIR_MAX_RANK], count = 0;
  for (int i = shape.rank - 1; i >= 0; i--) {
    if (!(summed >> i & 1)) continue;
    axes[count++] = rng_chance(random, 50) ? i : i - shape.rank;
    kept.size[i] = 1;
  }
  for (int i = 0; i < shape.rank; i++)
    if (!(summed >> i & 1)) dropped.size[dropped.rank++] = shape.size[i];
  operand a = new_operand(random, dtype, shape, true, ctx);
  operand out = new_operand(random, dtype, rng_chance(random, 50) ? kept : dropped, false, ctx);
  double *expected = new_doubles(count_of(&kept)), *slack = new_doubles(count_of(&kept));
  for (int64_t i = 0; i < count_of(&shape); i++) {
    expected[broadcast_index(&kept, &shape, i)] += a.values[i];
    slack[broadcast_index(&kept, &shape, i)] += fabs(a.values[i]) * 0x1p-36;
  }
  bool all = count == shape.rank && rng_chance(random, 50);
  OK(weir_sum(out.view, a.view, count, all ? NULL : axes, ctx));
  check_operand(&out, expected, slack, ctx);
  free(expected);
  free(slack);
  free_operand(&a);
  free_operand(&out);
}

TEST_ON_ALL(sum, random_layouts_match_float64) {
  (void)place;
  static const int64_t sizes[] = {1, 2, 3, 8, 17, 64, 300};
  for (int seed = 0; seed < 80 * OP_DTYPES; seed++) {
    rng random = {(uint64_t)seed};
    describe_case("seed %d", seed);
    extents shape = {(int)rng_between(&random, 0, seed % 7 == 0 ? WEIR_MAX_RANK : 4), {0}};
    for (int64_t i = shape.rank - 1, room = 20000; i >= 0; i--) {
      int64_t size = sizes[rng_between(&random, 0, shape.rank > 4 ? 2 : COUNT(sizes) - 1)];
      if (size > room) size = 1;
      room /= size;
      shape.size[i] = rng_chance(&random, 3) ? 0 : size;
    }
    check_case(&random, op_dtypes[seed % OP_DTYPES], shape, (unsigned)rng_next(&random), ctx);
  }
}

TEST_ON_BOTH(sum, long_sums_in_several_parts_match_float64) {
  (void)place;
  static const struct {
    extents shape;
    unsigned summed;
  } cases[] = {{{1, {200000}}, 1},    {{1, {150001}}, 1},   {{2, {50001, 3}}, 1},
               {{2, {3, 70000}}, 2},  {{2, {70, 2500}}, 1}, {{3, {300, 7, 96}}, 5},
               {{3, {2, 999, 67}}, 2}};
  for (int seed = 0; seed < COUNT(cases) * OP_DTYPES; seed++) {
    rng random = {(uint64_t)seed};
    describe_case("seed %d", seed);
    int which = seed / OP_DTYPES;
    check_case(&random, op_dtypes[seed % OP_DTYPES], cases[which].shape, cases[which].summed, ctx);
  }
}

/* Which way a kernel loads depends on the lengths of rows and on where they start. So these shapes
 * have one long axis, at any place, among short ones that do or don't fill vectors. */
TEST_ON_BOTH(sum, one_long_axis_among_short_ones_matches_float64) {
  (void)place;
  static const int64_t sizes[] = {2, 3, 4, 5, 8, 16, 33, 136};
  for (int seed = 0; seed < 30 * OP_DTYPES; seed++) {
    rng random = {(uint64_t)seed};
    describe_case("seed %d", seed);
    extents shape = {(int)rng_between(&random, 2, 3), {0}};
    int long_axis = (int)rng_between(&random, 0, shape.rank - 1);
    for (int i = 0; i < shape.rank; i++)
      shape.size[i] = i == long_axis ? 1 : sizes[rng_between(&random, 0, COUNT(sizes) - 1)];
    int64_t length = (seed % 5 == 0 ? 140000 : 12000) / count_of(&shape);
    shape.size[long_axis] = rng_chance(&random, 50) ? length + 1 : length + 8 - length % 8;
    unsigned summed = (unsigned)rng_between(&random, 1, (1 << shape.rank) - 2);
    check_case(&random, op_dtypes[seed % OP_DTYPES], shape, summed, ctx);
  }
}

#ifndef WEIR_SIMULATED
/* A GPU numbers this many terms with 64 bits. The view repeats its elements, to save memory. */
TestOnGpu(sum, adds_over_four_billion_terms) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *base = new_unallocated(WEIR_INT64), *a = NULL;
  weir_tensor *out = new_tensor(WEIR_INT64, weir_cuda(0), 0, NULL);
  const int64_t values[] = {1, 10, 100, 0, 1000, 10000, 100000}, repeats = 1000000007;
  OK(weir_tensor_from_array(base, values, WEIR_INT64, SHAPE(COUNT(values)), weir_cuda(0), ctx));
  OK(weir_tensor_as_strided(base, SHAPE(repeats, 2, 3), (int64_t[]){0, 4, 1}, 0, &a));
  OK(weir_sum(out, a, 0, NULL, ctx));
  CHECK_ALL(out, 111111.0 * (double)repeats, ctx);
  RELEASE(base, a, out);
  weir_context_release(ctx);
}
#endif

/* In its own type, each of these sums would lose the ones, or overflow. */
TEST_ON_BOTH(sum, accumulates_in_a_wider_type) {
  static const struct {
    weir_dtype dtype;
    double large;
  } cases[] = {{WEIR_FLOAT16, 60000}, {WEIR_BFLOAT16, 0x1p30}, {WEIR_FLOAT32, 0x1p30}};
  for (int i = 0; i < COUNT(cases); i++) {
    describe_case("%s", weir_dtype_name(cases[i].dtype));
    double values[3 * 128];
    for (int k = 0; k < COUNT(values); k++)
      values[k] = (double[]){cases[i].large, 1, -cases[i].large}[k / 128];
    weir_tensor *a = new_unallocated(cases[i].dtype);
    weir_tensor *out = new_tensor(cases[i].dtype, place, 0, NULL);
    OK(weir_tensor_from_array(a, values, WEIR_FLOAT64, SHAPE(COUNT(values)), place, ctx));
    OK(weir_sum(out, a, 0, NULL, ctx));
    CHECK_ALL(out, 128, ctx);
    RELEASE(a, out);
  }
}

/* Each row holds one of the 65,536 bit patterns among zeros, so its sum must be that number. The
 * patterns include subnormals, infinities and NaNs, and they take each column in turn. */
static void keeps_every_half(weir_place place, weir_context *ctx) {
  enum { PATTERNS = 1 << 16, COLUMNS = 67 };
  static uint16_t rows[PATTERNS][COLUMNS], patterns[PATTERNS];
  for (int i = 0; i < PATTERNS; i++) rows[i][i % COLUMNS] = patterns[i] = (uint16_t)i;
  static const weir_dtype halves[] = {WEIR_FLOAT16, WEIR_BFLOAT16};
  for (int k = 0; k < COUNT(halves); k++) {
    weir_tensor *a = new_unallocated(halves[k]), *alone = new_unallocated(halves[k]);
    weir_tensor *out = new_tensor(halves[k], place, SHAPE(PATTERNS));
    OK(weir_tensor_from_array(a, rows, halves[k], SHAPE(PATTERNS, COLUMNS), place, ctx));
    OK(weir_tensor_from_array(alone, patterns, halves[k], SHAPE(PATTERNS), place, ctx));
    OK(weir_sum(out, a, 1, (int[]){1}, ctx));
    double *sums = read_values(out, ctx), *expected = read_values(alone, ctx);
    for (int i = 0; i < PATTERNS; i++) {
      describe_case("%s 0x%04x", weir_dtype_name(halves[k]), i);
      CHECK(isnan(expected[i]) ? isnan(sums[i]) : sums[i] == expected[i]);
    }
    free(sums);
    free(expected);
    RELEASE(a, alone, out);
  }
}

/* Only the CPU has loads of its own for the half types, one for each instruction set. */
Test(sum, keeps_every_half_without_vectors) { run_with_isa("scalar", keeps_every_half); }
Test(sum, keeps_every_half_with_avx2) { run_with_isa("avx2", keeps_every_half); }
Test(sum, keeps_every_half_on_cpu) { run_at(weir_cpu(), keeps_every_half); }

TEST_ON_BOTH(sum, gives_the_same_bits_with_any_number_of_threads) {
  rng random = {1};
  operand a = new_operand(&random, WEIR_FLOAT64, (extents){2, {701, 997}}, false, ctx);
  weir_tensor *out = new_tensor(WEIR_FLOAT64, place, 0, NULL);
  OK(weir_sum(out, a.view, 0, NULL, ctx));
  double first = item_of(out, ctx);
  for (int threads = 1; threads <= 8; threads++) {
    OK(weir_set_num_threads(threads));
    OK(weir_sum(out, a.view, 0, NULL, ctx));
    CHECK_ALL(out, first, ctx);
  }
  RELEASE(out);
  free_operand(&a);
}

TEST_ON_BOTH(sum, refused_calls_change_nothing) {
  weir_tensor *a = new_tensor(WEIR_FLOAT32, place, SHAPE(2, 3));
  weir_tensor *out = new_filled(WEIR_FLOAT32, 5, ctx, SHAPE(3));
  FAILS(weir_sum(out, a, 1, (int[]){1}, ctx), WEIR_ERROR_INVALID, "sum", "[3]", "[2, 3]");
  FAILS(weir_sum(out, a, 0, NULL, ctx), WEIR_ERROR_INVALID, "[3]", "[2, 3]");
  FAILS(weir_sum(out, a, 1, (int[]){2}, ctx), WEIR_ERROR_INVALID, "no axis 2");
  FAILS(weir_sum(out, a, 1, (int[]){-3}, ctx), WEIR_ERROR_INVALID, "no axis -3");
  FAILS(weir_sum(out, a, 2, ((int[]){0, -2}), ctx), WEIR_ERROR_INVALID, "axis 0", "twice");
  FAILS(weir_sum(out, a, -1, (int[]){0}, ctx), WEIR_ERROR_INVALID, "-1 axes");
  FAILS(weir_sum(out, NULL, 0, NULL, ctx), WEIR_ERROR_INVALID, "`a` is NULL");
  CHECK_ALL(out, 5, ctx);
  RELEASE(a, out);
}
