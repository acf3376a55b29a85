/* Makes operands in random layouts, and checks results against expected values. */
#include "operand.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define GUARD 96.0

const weir_dtype op_dtypes[OP_DTYPES] = {WEIR_FLOAT16, WEIR_BFLOAT16, WEIR_FLOAT32,
                                         WEIR_FLOAT64, WEIR_INT32,    WEIR_INT64};

void run_at(weir_place place, void (*test)(weir_place, weir_context *)) {
  weir_context *ctx = new_context(place);
  test(place, ctx);
  OK(weir_context_synchronize(ctx));
  weir_context_release(ctx);
}

void run_with_isa(const char *isa, void (*test)(weir_place, weir_context *)) {
  CHECK(setenv("WEIR_CPU_ISA", isa, 1) == 0);
  run_at(weir_cpu(), test);
}

int64_t count_of(const extents *shape) {
  int64_t count = 1;
  for (int i = 0; i < shape->rank; i++) count *= shape->size[i];
  return count;
}

int64_t broadcast_index(const extents *from, const extents *to, int64_t index) {
  int64_t found = 0, step = 1;
  for (int back = 1; back <= from->rank; back++) {
    int64_t size = from->size[from->rank - back], whole = to->size[to->rank - back];
    if (size > 1) found += index % whole * step;
    index /= whole;
    step *= size;
  }
  return found;
}

extents random_broadcast_source(rng *random, extents shape) {
  if (rng_chance(random, 50)) return shape;
  extents source = {(int)rng_between(random, 0, shape.rank), {0}};
  for (int i = 0; i < source.rank; i++)
    source.size[i] = rng_chance(random, 30) ? 1 : shape.size[shape.rank - source.rank + i];
  return source;
}

double *new_doubles(int64_t count) {
  size_t bytes = (size_t)count * sizeof(double);
  return memset(checked_malloc(bytes), 0, bytes);
}

double epsilon_of(weir_dtype dtype) {
  switch (dtype) {
  case WEIR_FLOAT16: return 0x1p-10;
  case WEIR_BFLOAT16: return 0x1p-7;
  case WEIR_FLOAT32: return 0x1p-23;
  case WEIR_FLOAT64: return 0x1p-52;
  default: return 0;
  }
}

static void write_values(weir_tensor *tensor, const double *values, weir_context *ctx) {
  OK(weir_tensor_from_array(tensor, values, WEIR_FLOAT64, weir_tensor_rank(tensor),
                            weir_tensor_shape(tensor), weir_tensor_place(tensor), ctx));
}

double *read_values(const weir_tensor *tensor, weir_context *ctx) {
  double *values = new_doubles(weir_tensor_numel(tensor));
  OK(weir_tensor_to_array(tensor, values, WEIR_FLOAT64, weir_tensor_numel(tensor), ctx));
  return values;
}

static void write_all(weir_tensor *tensor, double value, weir_context *ctx) {
  double *values = new_doubles(weir_tensor_numel(tensor));
  for (int64_t i = 0; i < weir_tensor_numel(tensor); i++) values[i] = value;
  write_values(tensor, values, ctx);
  free(values);
}

weir_tensor *new_filled(weir_dtype dtype, double value, weir_context *ctx, int rank,
                        const int64_t *shape) {
  weir_tensor *tensor = new_tensor(dtype, weir_context_place(ctx), rank, shape);
  write_all(tensor, value, ctx);
  return tensor;
}

weir_tensor *new_transposed(const weir_tensor *matrix) {
  weir_tensor *view = NULL;
  OK(weir_tensor_transpose(matrix, 0, 1, &view));
  return view;
}

double item_of(const weir_tensor *tensor, weir_context *ctx) {
  double value = 0;
  OK(weir_tensor_item(tensor, &value, WEIR_FLOAT64, ctx));
  return value;
}

void check_all(const char *file, int line, const weir_tensor *tensor, double value,
               weir_context *ctx) {
  double *values = read_values(tensor, ctx);
  for (int64_t i = 0; i < weir_tensor_numel(tensor); i++)
    if (values[i] != value)
      check_failed(file, line, "wrong data", "element %" PRId64 " is %.17g, not %.17g", i,
                   values[i], value);
  free(values);
}

/* Sets the strides and the offset of the first element, and returns the elements spanned. */
static int64_t random_layout(rng *random, const extents *shape, bool may_repeat, int64_t *strides,
                             int64_t *offset) {
  int disorder = rng_chance(random, 40) ? 0 : 25, order[WEIR_MAX_RANK] = {0};
  for (int i = 0; i < shape->rank; i++) {
    int other = rng_chance(random, 2 * disorder) ? (int)rng_between(random, 0, i) : i;
    order[i] = i;
    order[i] = order[other];
    order[other] = i;
  }
  int64_t span = rng_chance(random, disorder) ? 2 : 1;
  *offset = 0;
  for (int i = shape->rank - 1; i >= 0; i--) {
    int64_t size = shape->size[order[i]] > 0 ? shape->size[order[i]] : 1;
    bool repeated = may_repeat && rng_chance(random, disorder / 4);
    bool reversed = !repeated && rng_chance(random, disorder / 2);
    strides[order[i]] = repeated ? 0 : reversed ? -span : span;
    if (reversed) *offset += (size - 1) * span;
    if (!repeated) span *= size;
    if (rng_chance(random, disorder)) span += rng_chance(random, 50) ? 1 : 8 - span % 8;
  }
  return span;
}

operand new_operand(rng *random, weir_dtype dtype, extents shape, bool is_input,
                    weir_context *ctx) {
  int64_t strides[WEIR_MAX_RANK] = {0}, offset;
  int64_t span = random_layout(random, &shape, is_input, strides, &offset);
  int64_t margin = rng_chance(random, 75) ? 8 : rng_between(random, 1, 7);
  operand tensor = {shape, new_filled(dtype, GUARD, ctx, SHAPE(span + 2 * margin)), NULL, NULL};
  OK(weir_tensor_as_strided(tensor.base, shape.rank, shape.size, strides, margin + offset,
                            &tensor.view));

  extents distinct = shape;
  for (int i = 0; i < shape.rank; i++)
    if (strides[i] == 0 && shape.size[i] > 1) distinct.size[i] = 1;
  weir_tensor *writable = NULL;
  OK(weir_tensor_as_strided(tensor.view, shape.rank, distinct.size, strides, 0, &writable));
  double *values = new_doubles(count_of(&distinct));
  double range = epsilon_of(dtype) > 0 ? 2 : 1000;
  for (int64_t i = 0; i < count_of(&distinct); i++)
    values[i] = (double)(int64_t)rng_next(random) * 0x1p-63 * range;
  write_values(writable, values, ctx);
  free(values);
  weir_tensor_release(writable);
  tensor.values = read_values(tensor.view, ctx);
  return tensor;
}

void check_operand(const operand *out, const double *expected, const double *slack,
                   weir_context *ctx) {
  weir_dtype dtype = weir_tensor_dtype(out->view);
  weir_tensor *narrow = new_tensor(dtype, weir_cpu(), out->shape.rank, out->shape.size);
  write_values(narrow, expected, NULL);
  double *rounded = read_values(narrow, NULL), *found = read_values(out->view, ctx);
  for (int64_t i = 0; i < count_of(&out->shape); i++) {
    /* The slack may tip the rounding, by one step. */
    double step = epsilon_of(dtype) * fmax(fabs(rounded[i]), dtype == WEIR_FLOAT16 ? 0x1p-14 : 0);
    CHECK(found[i] == rounded[i] || (slack && fabs(found[i] - rounded[i]) <= slack[i] + step),
          "element %" PRId64 " is %.17g, not %.17g", i, found[i], rounded[i]);
  }
  free(found);
  free(rounded);
  weir_tensor_release(narrow);
  write_all(out->view, GUARD, ctx);
  CHECK_ALL(out->base, GUARD, ctx);
}

void free_operand(operand *tensor) {
  RELEASE(tensor->view, tensor->base);
  free(tensor->values);
}
