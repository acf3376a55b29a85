/* Checks and queues the elementwise ops: fill, relu, add and mul. */
#include "operands.h"
#include <weir/convert.h>

#include <weir/builtins.h>

static weir_status kernel(const weir_op_call *call);

static const weir_op ops[] = {
    [WEIR_FILL] = {sizeof(weir_op), "fill", kernel, kernel, 0, 1,
                   .args_size = sizeof(weir_elementwise)},
    [WEIR_RELU] = {sizeof(weir_op), "relu", kernel, kernel, 1, 1,
                   .args_size = sizeof(weir_elementwise)},
    [WEIR_ADD] = {sizeof(weir_op), "add", kernel, kernel, 2, 1,
                  .args_size = sizeof(weir_elementwise)},
    [WEIR_MUL] = {sizeof(weir_op), "mul", kernel, kernel, 2, 1,
                  .args_size = sizeof(weir_elementwise)},
};

static weir_status kernel(const weir_op_call *call) {
  const weir_elementwise *function = call->args;
  return weir_call_elementwise(call, *function, ops[function->kind].input_count);
}

static weir_status run(weir_elementwise_kind kind, weir_tensor *out, const weir_tensor *a,
                       const weir_tensor *b, weir_context *ctx) {
  const weir_tensor *inputs[] = {a, b};
  WEIR_TRY(weir_operands_check(&ops[kind], out, inputs));
  WEIR_TRY(weir_operands_check_broadcast(&ops[kind], out, inputs, 0));
  return weir_op_run(ctx, &ops[kind], inputs, &out, &(weir_elementwise){kind, 0});
}

static bool converts(weir_dtype dtype) {
  return weir_conversion_check(dtype, WEIR_FLOAT64) == WEIR_OK;
}

weir_status weir_fill(weir_tensor *out, const void *value, weir_dtype dtype, weir_context *ctx) {
  WEIR_TRY(weir_operand_check(&ops[WEIR_FILL], out, "`out`"));
  WEIR_REQUIRE(value != NULL, "fill: `value` is NULL");
  WEIR_REQUIRE(weir_dtype_size(dtype) != 0, "fill: %d is no dtype for `value`", (int)dtype);
  if (!converts(dtype) || !converts(weir_tensor_dtype(out)))
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                     "fill: `value` is %s and `out` is %s, but both must be bool, integer or "
                     "floating-point types that convert",
                     weir_dtype_name(dtype), weir_dtype_name(weir_tensor_dtype(out)));
  uint64_t bits = 0;
  memcpy(&bits, value, weir_dtype_size(dtype));
  weir_elementwise function = {WEIR_FILL, weir_convert(bits, dtype, weir_tensor_dtype(out))};
  return weir_op_run(ctx, &ops[WEIR_FILL], NULL, &out, &function);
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
