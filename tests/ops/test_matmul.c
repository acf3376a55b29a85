/* Tests matmul. */
#include "operand.h"

#include <math.h>
#include <stdlib.h>

TestSuite(matmul, .timeout = TIMEOUT);

static extents with_matrix(extents batch, int64_t rows, int64_t columns) {
  batch.size[batch.rank++] = rows;
  batch.size[batch.rank++] = columns;
  return batch;
}

static void check_case(rng *random, weir_dtype dtype, extents batch, const int64_t mnk[3],
                       weir_context *ctx) {
  int64_t m = mnk[0], n = mnk[1], k = mnk[2], count = count_of(&batch) * m * n;
  extents batch_a = random_broadcast_source(random, batch);
  extents batch_b = random_broadcast_source(random, batch);
  operand a = new_operand(random, dtype, with_matrix(batch_a, m, k), true, ctx);
  operand b = new_operand(random, dtype, with_matrix(batch_b, k, n), true, ctx);
  operand out = new_operand(random, dtype, with_matrix(batch, m, n), false, ctx);
  double *expected = new_doubles(count), *slack = new_doubles(count);
  double error = (double)k * epsilon_of(dtype == WEIR_FLOAT64 ? dtype : WEIR_FLOAT32);
  for (int64_t at = 0; at < count; at++) {
    int64_t index = at / n / m;
    const double *row = a.values + (broadcast_index(&batch_a, &batch, index) * m + at / n % m) * k;
    const double *matrix = b.values + broadcast_index(&batch_b, &batch, index) * k * n;
    for (int64_t i = 0; i < k; i++) {
      expected[at] += row[i] * matrix[i * n + at % n];
      slack[at] += fabs(row[i] * matrix[i * n + at % n]) * error;
    }
  }
  OK(weir_matmul(out.view, a.view, b.view, 0, ctx));
  check_operand(&out, expected, slack, ctx);
  free(expected);
  free(slack);
  free_operand(&a);
  free_operand(&b);
  free_operand(&out);
}

TEST_ON_ALL(matmul, random_layouts_match_float64) {
  (void)place;
  static const int64_t sizes[] = {1, 1, 2, 3, 4, 7, 8, 13, 16, 21, 32, 33};
  for (int seed = 0; seed < 100 * FLOAT_DTYPES; seed++) {
    rng random = {(uint64_t)seed};
    describe_case("seed %d", seed);
    extents batch = {(int)rng_between(&random, 0, 3), {0}};
    for (int i = 0; i < batch.rank; i++)
      batch.size[i] = rng_chance(&random, 2) ? 0 : rng_between(&random, 1, 3);
    int64_t mnk[3];
    for (int i = 0; i < 3; i++)
      mnk[i] = rng_chance(&random, 4) ? 0 : sizes[rng_between(&random, 0, COUNT(sizes) - 1)];
    check_case(&random, op_dtypes[seed % FLOAT_DTYPES], batch, mnk, ctx);
  }
}

TEST_ON_BOTH(matmul, larger_products_match_float64) {
  (void)place;
  for (int i = 0; i < FLOAT_DTYPES; i++) {
    rng random = {(uint64_t)i};
    describe_case("%s", weir_dtype_name(op_dtypes[i]));
    check_case(&random, op_dtypes[i], (extents){1, {2}}, (int64_t[]){72, 65, 96}, ctx);
    check_case(&random, op_dtypes[i], (extents){1, {70000}}, (int64_t[]){2, 1, 2}, ctx);
    check_case(&random, op_dtypes[i], (extents){2, {3, 4}}, (int64_t[]){70, 66, 64}, ctx);
    check_case(&random, op_dtypes[i], (extents){3, {7, 30, 11}}, (int64_t[]){4, 4, 4}, ctx);
    check_case(&random, op_dtypes[i], (extents){0}, (int64_t[]){5, 3, 0}, ctx);
  }
}

/* The batch has two axes that don't merge. A GPU packs such small matrices, to multiply them all in
 * one call. */
TEST_ON_BOTH(matmul, permuted_heads_are_packed_on_a_gpu_only) {
  weir_tensor *stored = new_filled(WEIR_FLOAT32, 2, ctx, SHAPE(3, 16, 4, 8));
  weir_tensor *out = new_tensor(WEIR_FLOAT32, place, SHAPE(3, 4, 16, 16));
  weir_tensor *queries = NULL, *keys = NULL;
  OK(weir_tensor_permute(stored, 4, (int[]){0, 2, 1, 3}, &queries));
  OK(weir_tensor_permute(stored, 4, (int[]){0, 2, 3, 1}, &keys));
  OK(weir_context_synchronize(ctx));
  size_t before = stats_of(place).in_use;
  OK(weir_matmul(out, queries, keys, 0, ctx));
  OK(weir_context_synchronize(ctx));
  CHECK((stats_of(place).peak > before) == (place.kind == WEIR_PLACE_CUDA));
  CHECK_ALL(out, 32, ctx);
  RELEASE(stored, out, queries, keys);
}

/* TF32 would drop the last bit of `a`. */
TEST_ON_BOTH(matmul, float32_is_true_float32_unless_tf32_is_asked_for) {
  weir_tensor *a = new_filled(WEIR_FLOAT32, 1 + 0x1p-14, ctx, SHAPE(128, 128));
  weir_tensor *b = new_filled(WEIR_FLOAT32, 1, ctx, SHAPE(128, 128));
  weir_tensor *out = new_tensor(WEIR_FLOAT32, place, SHAPE(128, 128));
  OK(weir_matmul(out, b, b, WEIR_MATMUL_TF32, ctx));
  CHECK_ALL(out, 128, ctx);
  OK(weir_matmul(out, a, b, 0, ctx));
  CHECK_ALL(out, 128 + 0x1p-7, ctx);
  RELEASE(a, b, out);
}

TEST_ON_BOTH(matmul, half_types_accumulate_in_float32) {
  for (int i = 0; i < 2; i++) {
    weir_tensor *a = new_filled(op_dtypes[i], 1, ctx, SHAPE(2, 32768)), *b = new_transposed(a);
    weir_tensor *out = new_tensor(op_dtypes[i], place, SHAPE(2, 2));
    OK(weir_matmul(out, a, b, 0, ctx));
    CHECK_ALL(out, 32768, ctx);
    RELEASE(a, b, out);
  }
}

TEST_ON_BOTH(matmul, the_output_may_be_an_input_and_its_old_values_dont_matter) {
  (void)place;
  weir_tensor *a = new_filled(WEIR_FLOAT32, 2, ctx, SHAPE(33, 33));
  weir_tensor *out = new_filled(WEIR_FLOAT32, NAN, ctx, SHAPE(33, 33));
  OK(weir_matmul(out, a, a, 0, ctx));
  CHECK_ALL(out, 132, ctx);
  OK(weir_matmul(a, a, a, 0, ctx));
  CHECK_ALL(a, 132, ctx);
  RELEASE(a, out);
}

TEST_ON_BOTH(matmul, transposed_views_need_no_scratch) {
  weir_tensor *plain[3], *views[3];
  for (int k = 0; k < 3; k++) {
    plain[k] = new_filled(WEIR_FLOAT32, k, ctx, SHAPE(64, 64));
    views[k] = new_transposed(plain[k]);
  }
  OK(weir_context_synchronize(ctx));
  OK(weir_memory_trim(place));
  size_t before = stats_of(place).peak;
  for (int turned = 0; turned < 8; turned++)
    OK(weir_matmul((turned & 1 ? views : plain)[0], (turned & 2 ? views : plain)[1],
                   (turned & 4 ? views : plain)[2], 0, ctx));
  OK(weir_context_synchronize(ctx));
  CHECK(stats_of(place).peak == before);

  weir_tensor *reversed = new_slice(plain[1], 1, INT64_MAX, INT64_MIN, -1);
  OK(weir_matmul(plain[0], reversed, plain[2], 0, ctx));
  OK(weir_context_synchronize(ctx));
  CHECK(stats_of(place).peak > before, "the statistics don't show scratch memory");
  CHECK_ALL(plain[0], 128, ctx);
  RELEASE(reversed);
  release_tensors(plain, 3);
  release_tensors(views, 3);
}

TEST_ON_BOTH(matmul, refused_calls_change_nothing) {
  weir_tensor *out = new_filled(WEIR_FLOAT32, 5, ctx, SHAPE(2, 2));
  weir_tensor *a = new_tensor(WEIR_FLOAT32, place, SHAPE(2, 3)), *b = new_transposed(a);
  weir_tensor *vector = new_tensor(WEIR_FLOAT32, place, SHAPE(3));
  weir_tensor *batch = new_tensor(WEIR_FLOAT32, place, SHAPE(4, 2, 3));
  weir_tensor *integers = new_tensor(WEIR_INT32, place, SHAPE(2, 2));
  weir_tensor *turned = new_transposed(out), *wide = NULL;
  OK(weir_tensor_as_strided(a, SHAPE(2, (int64_t)1 << 31), (int64_t[]){0, 0}, 0, &wide));
  weir_tensor *tall = new_transposed(wide);

  FAILS(weir_matmul(out, a, a, 0, ctx), WEIR_ERROR_INVALID, "matmul", "[2, 2] = [2, 3] [2, 3]");
  FAILS(weir_matmul(out, a, vector, 0, ctx), WEIR_ERROR_INVALID, "[3]");
  FAILS(weir_matmul(out, batch, b, 0, ctx), WEIR_ERROR_INVALID, "[4, 2, 3]", "broadcast");
  FAILS(weir_matmul(out, a, b, 2, ctx), WEIR_ERROR_INVALID, "flags");
  FAILS(weir_matmul(out, turned, turned, 0, ctx), WEIR_ERROR_INVALID, "overlap");
  FAILS(weir_matmul(integers, integers, integers, 0, ctx), WEIR_ERROR_UNSUPPORTED, "int32");
  FAILS(weir_matmul(out, wide, tall, 0, ctx), WEIR_ERROR_UNSUPPORTED, "2^31", "2147483648");
  CHECK_ALL(out, 5, ctx);
  RELEASE(out, a, b, vector, batch, integers, turned, wide, tall);
}

static void check_absent(weir_place place, const char *variable, const char *file,
                         const char *cause) {
  CHECK(setenv(variable, file, 1) == 0);
  weir_context *ctx = new_context(place);
  weir_tensor *out = new_filled(WEIR_FLOAT32, 5, ctx, SHAPE(2, 2));
  for (int attempt = 0; attempt < 2; attempt++)
    FAILS(weir_matmul(out, out, out, 0, ctx), WEIR_ERROR_UNSUPPORTED, variable, file, cause);
  OK(weir_add(out, out, out, ctx));
  CHECK_ALL(out, 10, ctx);
  RELEASE(out);
  weir_context_release(ctx);
}

Test(matmul, a_missing_openblas_is_named) {
  check_absent(weir_cpu(), "WEIR_OPENBLAS", "/nonexistent/libopenblas.so", "can't be loaded");
}

Test(matmul, a_library_that_isnt_openblas_is_named) {
  check_absent(weir_cpu(), "WEIR_OPENBLAS", "libm.so.6", "cblas_sgemm");
}

#ifndef WEIR_SIMULATED
TestOnGpu(matmul, a_missing_cublas_is_named) {
  check_absent(weir_cuda(0), "WEIR_CUBLAS", "/nonexistent/libcublas.so", "can't be loaded");
}
#endif
