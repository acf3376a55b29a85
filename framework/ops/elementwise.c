/* fill, relu, add and mul. */
#include "base/base.h"
#include "copy/convert.h"
#include "operands.h"

#include <string.h>
#include <weir/builtins.h>

static const struct {
  const char *name;
  int inputs;
} functions[] = {
    [WEIR_FILL] = {"fill", 0},
    [WEIR_RELU] = {"relu", 1},
    [WEIR_ADD] = {"add", 2},
    [WEIR_MUL] = {"mul", 2},
};

static weir_status kernel(const weir_op_call *call) {
  const weir_map *map = call->args;
  return weir_call_map(call, *map, functions[map->kind].inputs);
}

static weir_op op_for(weir_map_kind kind) {
  return (weir_op){.size = sizeof(weir_op),
                   .name = functions[kind].name,
                   .cpu = kernel,
                   .cuda = kernel,
                   .input_count = functions[kind].inputs,
                   .output_count = 1,
                   .args_size = sizeof(weir_map)};
}

static weir_status run(weir_map_kind kind, weir_tensor *out, const weir_tensor *a,
                       const weir_tensor *b, weir_context *ctx) {
  weir_op op = op_for(kind);
  const weir_tensor *inputs[] = {a, b};
  WEIR_TRY(weir_operands_check(&op, out, inputs));
  for (int i = 0; i < op.input_count; i++)
    WEIR_TRY(weir_operand_check_broadcast(&op, out, inputs, i, 0));
  return weir_op_run(ctx, &op, inputs, &out, &(weir_map){kind, 0});
}

weir_status weir_fill(weir_tensor *out, const void *value, weir_dtype dtype, weir_context *ctx) {
  weir_op op = op_for(WEIR_FILL);
  WEIR_TRY(weir_operands_check(&op, out, NULL));
  WEIR_REQUIRE(value != NULL, "fill: `value` is NULL");
  WEIR_REQUIRE(weir_dtype_size(dtype) != 0, "fill: %d is no dtype for `value`", (int)dtype);
  if (dtype == WEIR_COMPLEX64 || dtype == WEIR_COMPLEX128)
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED, "fill: a %s value can't be converted to %s",
                     weir_dtype_name(dtype), weir_dtype_name(weir_tensor_dtype(out)));
  uint64_t bits = 0;
  memcpy(&bits, value, weir_dtype_size(dtype));
  weir_map map = {WEIR_FILL, weir_convert(bits, dtype, weir_tensor_dtype(out))};
  return weir_op_run(ctx, &op, NULL, &out, &map);
}

weir_status weir_relu(weir_tensor *out, const weir_tensor *a, weir_context *ctx) {
  return run(WEIR_RELU, out, a, NULL, ctx);
}

weir_status weir_add(weir_tensor *out, const weir_tensor *a, const weir_tensor *b,
                     weir_context *ctx) {
  return run(WEIR_ADD, out, a, b, ctx);
}

weir_status weir_mul(weir_tensor *out, const weir_tensor *a, const weir_tensor *b,
                     weir_context *ctx) {
  return run(WEIR_MUL, out, a, b, ctx);
}
