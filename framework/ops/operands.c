#include "operands.h"

#include "base/base.h"
#include "copy/copy_kernels.h"
#include "stream/stream.h"

#include <inttypes.h>
#include <stdio.h>

weir_operand_text weir_operand_shape(const weir_tensor *tensor) {
  weir_operand_text out = {"["};
  size_t used = 1;
  for (int i = 0; i < weir_tensor_rank(tensor); i++)
    used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                             i > 0 ? ", " : "", weir_tensor_shape(tensor)[i]);
  out.text[used] = ']';
  return out;
}

static const char *input_name(int input) { return input == 0 ? "a" : "b"; }

static weir_status check_storage(const weir_op *op, const weir_tensor *tensor, const char *name) {
  WEIR_REQUIRE(tensor != NULL, "%s: `%s` is NULL", op->name, name);
  WEIR_REQUIRE(weir_tensor_has_storage(tensor), "%s: `%s` has no storage", op->name, name);
  return WEIR_OK;
}

static bool has_kernels(weir_dtype dtype) {
  weir_dtype compute = weir_compute_dtype(dtype);
  return compute == WEIR_FLOAT32 || compute == WEIR_FLOAT64 || compute == WEIR_INT32 ||
         compute == WEIR_INT64;
}

weir_status weir_operands_check(const weir_op *op, const weir_tensor *out,
                                const weir_tensor *const *inputs) {
  WEIR_TRY(check_storage(op, out, "out"));
  weir_dtype dtype = weir_tensor_dtype(out);
  for (int i = 0; i < op->input_count; i++) {
    WEIR_TRY(check_storage(op, inputs[i], input_name(i)));
    WEIR_REQUIRE(weir_tensor_dtype(inputs[i]) == dtype,
                 "%s: `%s` is %s but `out` is %s; convert one of them with a copy", op->name,
                 input_name(i), weir_dtype_name(weir_tensor_dtype(inputs[i])),
                 weir_dtype_name(dtype));
  }
  if (!has_kernels(dtype))
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                     "%s: the built-in ops take float16, bfloat16, float32, float64, int32 and "
                     "int64, not %s",
                     op->name, weir_dtype_name(dtype));
  return weir_tensor_place(out).kind == WEIR_PLACE_CUDA ? WEIR_OK : weir_cpu_check();
}

weir_status weir_operand_check_broadcast(const weir_op *op, const weir_tensor *out,
                                         const weir_tensor *const *inputs, int input, int inner) {
  const weir_tensor *tensor = inputs[input];
  int rank = weir_tensor_rank(tensor), added = weir_tensor_rank(out) - rank;
  bool fits = added >= 0;
  for (int i = 0; fits && i < rank - inner; i++) {
    int64_t size = weir_tensor_shape(tensor)[i];
    fits = size == 1 || size == weir_tensor_shape(out)[added + i];
  }
  WEIR_REQUIRE(fits, "%s: `%s` of shape %s doesn't broadcast to `out` of shape %s", op->name,
               input_name(input), weir_operand_shape(tensor).text, weir_operand_shape(out).text);
  return WEIR_OK;
}

weir_view weir_operand_broadcast(const weir_view *view, const weir_view *out, int inner) {
  weir_view wide = *view;
  wide.rank = out->rank;
  for (int i = 0; i < out->rank; i++) {
    int from = i - (out->rank - view->rank);
    wide.shape[i] = i < out->rank - inner ? out->shape[i] : view->shape[from];
    wide.strides[i] = from >= 0 && view->shape[from] > 1 ? view->strides[from] : 0;
  }
  return wide;
}

bool weir_call_queue(const weir_op_call *call, weir_launch_target *queue) {
  if (weir_context_place(call->context).kind != WEIR_PLACE_CUDA) return false;
  *queue = weir_stream_target(weir_context_stream(call->context));
  return true;
}

weir_status weir_call_map(const weir_op_call *call, weir_map map, int count) {
  const weir_view *out = &call->outputs[0];
  if (weir_view_numel(out) == 0) return WEIR_OK;
  weir_view inputs[WEIR_LOOP_OPERANDS - 1];
  for (int i = 0; i < count; i++) inputs[i] = weir_operand_broadcast(&call->inputs[i], out, 0);
  weir_loop loop;
  weir_loop_init(&loop, (const weir_view *[]){out, &inputs[0], &inputs[1]}, 1 + count);
  weir_launch_target queue;
  if (weir_call_queue(call, &queue)) return weir_cuda_map(&queue, &loop, map);
  weir_cpu_map(&loop, map);
  return WEIR_OK;
}
