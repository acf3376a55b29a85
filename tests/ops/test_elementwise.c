/* Tests fill, relu, add and mul. */
#include "operand.h"

#include <math.h>
#include <stdlib.h>

TestSuite(elementwise, .timeout = TIMEOUT);

enum { FILL, RELU, ADD, MUL, FUNCTIONS };

static const double FILL_VALUE = -7.3;

static weir_status call(int function, weir_tensor *out, weir_tensor *a, weir_tensor *b,
                        weir_context *ctx) {
  switch (function) {
  case FILL: return weir_fill(out, &FILL_VALUE, WEIR_FLOAT64, ctx);
  case RELU: return weir_relu(out, a, ctx);
  case ADD: return weir_add(out, a, b, ctx);
  default: return weir_mul(out, a, b, ctx);
  }
}

static double reference(int function, double a, double b) {
  return (double[]){FILL_VALUE, fmax(a, 0), a + b, a * b}[function];
}

static void check_case(rng *random, int function, weir_dtype dtype, extents shape,
                       weir_context *ctx) {
  operand out = new_operand(random, dtype, shape, false, ctx);
  operand a = new_operand(random, dtype, random_broadcast_source(random, shape), true, ctx);
  operand b = new_operand(random, dtype, random_broadcast_source(random, shape), true, ctx);
  const operand *x = rng_chance(random, 20) ? &out : &a, *y = rng_chance(random, 10) ? &out : &b;
  double *expected = new_doubles(count_of(&shape));
  for (int64_t i = 0; i < count_of(&shape); i++)
    expected[i] = reference(function, x->values[broadcast_index(&x->shape, &shape, i)],
                            y->values[broadcast_index(&y->shape, &shape, i)]);
  OK(call(function, out.view, x->view, y->view, ctx));
  check_operand(&out, expected, NULL, ctx);
  free(expected);
  free_operand(&out);
  free_operand(&a);
  free_operand(&b);
}

static extents random_shape(rng *random) {
  static const int64_t sizes[] = {1, 2, 3, 5, 8, 16, 19, 64, 131};
  extents shape = {(int)rng_between(random, 0, rng_chance(random, 10) ? WEIR_MAX_RANK : 3), {0}};
  for (int64_t i = shape.rank - 1, room = 20000; i >= 0; i--) {
    int64_t size = sizes[rng_between(random, 0, shape.rank > 3 ? 2 : COUNT(sizes) - 1)];
    if (size > room) size = 1;
    room /= size;
    shape.size[i] = rng_chance(random, 2) ? 0 : size;
  }
  return shape;
}

TEST_ON_ALL(elementwise, random_layouts_match_float64) {
  (void)place;
  for (int seed = 0; seed < 25 * FUNCTIONS * OP_DTYPES; seed++) {
    rng random = {(uint64_t)seed};
    describe_case("seed %d", seed);
    check_case(&random, seed % FUNCTIONS, op_dtypes[seed / FUNCTIONS % OP_DTYPES],
               random_shape(&random), ctx);
  }
}

TEST_ON_BOTH(elementwise, large_tensors_match_float64) {
  (void)place;
  const extents shapes[] = {{1, {200003}}, {2, {517, 389}}, {3, {33, 2051, 3}}};
  for (int seed = 0; seed < FUNCTIONS * OP_DTYPES; seed++) {
    rng random = {(uint64_t)seed};
    describe_case("seed %d", seed);
    check_case(&random, seed % FUNCTIONS, op_dtypes[seed / FUNCTIONS], shapes[seed % COUNT(shapes)],
               ctx);
  }
}

TEST_ON_BOTH(elementwise, relu_keeps_nan_and_infinity) {
  const double values[] = {NAN, -INFINITY, INFINITY, -0.0, 0x1p-24, -1, 1, -NAN};
  for (int i = 0; i < FLOAT_DTYPES; i++) {
    describe_case("%s", weir_dtype_name(op_dtypes[i]));
    weir_tensor *tensor = new_unallocated(op_dtypes[i]);
    double found[COUNT(values)];
    OK(weir_tensor_from_array(tensor, values, WEIR_FLOAT64, SHAPE(COUNT(values)), place, ctx));
    OK(weir_relu(tensor, tensor, ctx));
    OK(weir_tensor_to_array(tensor, found, WEIR_FLOAT64, COUNT(values), ctx));
    for (int k = 0; k < COUNT(values); k++)
      CHECK(isnan(values[k]) ? isnan(found[k]) : found[k] == fmax(values[k], 0), "element %d", k);
    RELEASE(tensor);
  }
}

/* Every value meets another, in a dense array and in a stepped one. So the results include
 * subnormals, ties, overflows and NaNs. */
TEST_ON_ALL(elementwise, every_half_value_gives_the_rounded_result) {
  enum { VALUES = 1 << 16 };
  static uint16_t bits[2][VALUES];
  static double given[2][VALUES], expected[VALUES], found[VALUES];
  rng random = {0};
  for (int i = 0; i < VALUES; i++) {
    bits[0][i] = (uint16_t)i;
    bits[1][i] = (uint16_t)(i % 2 ? rng_next(&random) : i ^ (rng_next(&random) & 0x87ff));
  }
  for (int nth = 0; nth < 2 * 2 * 3; nth++) {
    weir_dtype dtype = op_dtypes[nth % 2];
    int step = 1 + nth / 2 % 2, function = RELU + nth / 4;
    describe_case("%s, step %d, function %d", weir_dtype_name(dtype), step, function);
    weir_tensor *inputs[2] = {new_unallocated(dtype), new_unallocated(dtype)};
    for (int k = 0; k < 2; k++) {
      OK(weir_tensor_from_array(inputs[k], bits[k], dtype, SHAPE(VALUES), place, ctx));
      OK(weir_tensor_to_array(inputs[k], given[k], WEIR_FLOAT64, VALUES, ctx));
    }
    weir_tensor *base = new_tensor(dtype, place, SHAPE((int64_t)step * VALUES));
    weir_tensor *out = new_slice(base, 0, 0, INT64_MAX, step);
    OK(call(function, out, inputs[0], inputs[1], ctx));
    OK(weir_tensor_to_array(out, found, WEIR_FLOAT64, VALUES, ctx));
    for (int i = 0; i < VALUES; i++)
      expected[i] = isnan(given[0][i]) ? NAN : reference(function, given[0][i], given[1][i]);
    OK(weir_tensor_from_array(out, expected, WEIR_FLOAT64, SHAPE(VALUES), place, ctx));
    OK(weir_tensor_to_array(out, expected, WEIR_FLOAT64, VALUES, ctx));
    for (int i = 0; i < VALUES; i++)
      CHECK(isnan(expected[i]) ? isnan(found[i]) : found[i] == expected[i], "element %d", i);
    RELEASE(inputs[0], inputs[1], base, out);
  }
}

TEST_ON_BOTH(elementwise, integers_wrap) {
  weir_tensor *narrow = new_filled(WEIR_INT32, INT32_MAX, ctx, SHAPE(9));
  OK(weir_add(narrow, narrow, narrow, ctx));
  CHECK_ALL(narrow, -2, ctx);
  weir_tensor *wide = new_tensor(WEIR_INT64, place, SHAPE(9));
  OK(weir_fill(wide, &(int64_t){INT64_MAX - 2}, WEIR_INT64, ctx));
  OK(weir_mul(wide, wide, wide, ctx));
  CHECK_ALL(wide, 9, ctx);
  RELEASE(narrow, wide);
}

TEST_ON_BOTH(elementwise, fill_converts_as_a_copy_does) {
  weir_tensor *integers = new_tensor(WEIR_INT32, place, SHAPE(5));
  OK(weir_fill(integers, &(float){1e20F}, WEIR_FLOAT32, ctx));
  CHECK_ALL(integers, INT32_MAX, ctx);
  OK(weir_fill(integers, &(int8_t){-3}, WEIR_INT8, ctx));
  CHECK_ALL(integers, -3, ctx);
  weir_tensor *halves = new_tensor(WEIR_FLOAT16, place, SHAPE(5));
  OK(weir_fill(halves, &(double){1 + 0x1p-11 + 0x1p-40}, WEIR_FLOAT64, ctx));
  CHECK_ALL(halves, 1 + 0x1p-10, ctx);
  RELEASE(integers, halves);
}

TEST_ON_BOTH(elementwise, fill_takes_every_dtype_that_converts) {
  const double value = 1;
  for (weir_dtype dtype = WEIR_BOOL; dtype < WEIR_DTYPE_COUNT; dtype++) {
    describe_case("%s", weir_dtype_name(dtype));
    weir_tensor *base = new_unallocated(dtype);
    if (weir_tensor_from_array(base, &value, WEIR_FLOAT64, SHAPE(1), place, ctx) != WEIR_OK) {
      weir_tensor *out = new_tensor(dtype, place, SHAPE(2));
      FAILS(weir_fill(out, &value, WEIR_FLOAT64, ctx), WEIR_ERROR_UNSUPPORTED, "fill",
            weir_dtype_name(dtype));
      RELEASE(out, base);
      continue;
    }
    RELEASE(base);
    for (int64_t start = 0; start < 2; start++) { /* The rows are aligned, and then not. */
      weir_tensor *whole = new_filled(dtype, 0, ctx, SHAPE(3, 320));
      weir_tensor *part = new_slice(whole, 1, start, 301, 1);
      weir_tensor *rest = new_slice(whole, 1, 301, 320, 1);
      OK(weir_fill(part, &value, WEIR_FLOAT64, ctx));
      CHECK_ALL(part, 1, ctx);
      CHECK_ALL(rest, 0, ctx);
      RELEASE(whole, part, rest);
    }
  }
}

TEST_ON_BOTH(elementwise, refused_calls_change_nothing) {
  weir_tensor *out = new_filled(WEIR_FLOAT32, 5, ctx, SHAPE(4, 4));
  weir_tensor *short_row = new_tensor(WEIR_FLOAT32, place, SHAPE(3));
  weir_tensor *deeper = new_tensor(WEIR_FLOAT32, place, SHAPE(2, 4, 4));
  weir_tensor *doubles = new_tensor(WEIR_FLOAT64, place, SHAPE(4, 4));
  weir_tensor *bytes = new_tensor(WEIR_UINT8, place, SHAPE(4));
  weir_tensor *bare = new_unallocated(WEIR_FLOAT32), *turned = new_transposed(out);
  weir_tensor *row = new_slice(out, 0, 0, 1, 1);
  const double value[2] = {0};

  FAILS(weir_add(NULL, out, out, ctx), WEIR_ERROR_INVALID, "add", "`out` is NULL");
  FAILS(weir_mul(out, out, NULL, ctx), WEIR_ERROR_INVALID, "mul", "`b` is NULL");
  FAILS(weir_relu(out, bare, ctx), WEIR_ERROR_INVALID, "relu", "`a` has no storage");
  FAILS(weir_add(out, out, short_row, ctx), WEIR_ERROR_INVALID, "`b`", "[3]", "[4, 4]");
  FAILS(weir_relu(out, deeper, ctx), WEIR_ERROR_INVALID, "[2, 4, 4]", "broadcast");
  FAILS(weir_add(out, doubles, out, ctx), WEIR_ERROR_INVALID, "`a` is float64", "float32");
  FAILS(weir_relu(bytes, bytes, ctx), WEIR_ERROR_UNSUPPORTED, "relu", "not uint8");
  FAILS(weir_add(out, out, turned, ctx), WEIR_ERROR_INVALID, "add", "overlap");
  FAILS(weir_add(out, out, row, ctx), WEIR_ERROR_INVALID, "add", "overlap");
  FAILS(weir_fill(out, NULL, WEIR_FLOAT32, ctx), WEIR_ERROR_INVALID, "`value` is NULL");
  FAILS(weir_fill(out, value, WEIR_DTYPE_COUNT, ctx), WEIR_ERROR_INVALID, "no dtype");
  FAILS(weir_fill(out, value, WEIR_COMPLEX128, ctx), WEIR_ERROR_UNSUPPORTED, "complex128");
  CHECK_ALL(out, 5, ctx);
  RELEASE(out, short_row, deeper, doubles, bytes, bare, turned, row);
}
