/* Checks the built-in ops' tensors, and runs the steps that those ops share. */
#include "operands.h"

#include "copy/copy_kernels.h"
#include "stream/stream.h"

static const char *input_name(int input) { return input == 0 ? "`a`" : "`b`"; }

weir_status weir_operand_check(const weir_op *op, const weir_tensor *tensor, const char *name) {
  weir_status status = weir_tensor_check(tensor, name);
  return status == WEIR_OK ? WEIR_OK : WEIR_FAIL(status, "%s: %s", op->name, weir_last_error());
}

static bool has_kernels(weir_dtype dtype) {
  weir_dtype compute = weir_compute_dtype(dtype);
  return compute == WEIR_FLOAT32 || compute == WEIR_FLOAT64 || compute == WEIR_INT32 ||
         compute == WEIR_INT64;
}

weir_status weir_operands_check(const weir_op *op, const weir_tensor *out,
                                const weir_tensor *const *inputs) {
  WEIR_TRY(weir_operand_check(op, out, "`out`"));
  weir_dtype dtype = weir_tensor_dtype(out);
  for (int i = 0; i < op->input_count; i++) {
    WEIR_TRY(weir_operand_check(op, inputs[i], input_name(i)));
    WEIR_REQUIRE(weir_tensor_dtype(inputs[i]) == dtype,
                 "%s: %s is %s but `out` is %s; convert one of them with a copy", op->name,
                 input_name(i), weir_dtype_name(weir_tensor_dtype(inputs[i])),
                 weir_dtype_name(dtype));
  }
  if (has_kernels(dtype)) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                   "%s: takes float16, bfloat16, float32, float64, int32 and int64, not %s",
                   op->name, weir_dtype_name(dtype));
}

weir_status weir_operands_check_broadcast(const weir_op *op, const weir_tensor *out,
                                          const weir_tensor *const *inputs, int inner) {
  for (int i = 0; i < op->input_count; i++) {
    weir_view view = weir_storage_view(&inputs[i]->storage),
              like = weir_storage_view(&out->storage);
    view.rank -= inner;
    like.rank -= inner;
    WEIR_REQUIRE(weir_view_broadcast(&view, &like),
                 "%s: %s of shape %s doesn't broadcast to `out` of shape %s", op->name,
                 input_name(i), weir_tensor_shape_name(inputs[i]).text,
                 weir_tensor_shape_name(out).text);
  }
  return WEIR_OK;
}

bool weir_call_target(const weir_op_call *call, weir_launch_target *target) {
  if (weir_context_place(call->context).kind != WEIR_PLACE_CUDA) return false;
  *target = weir_stream_target(weir_context_stream(call->context));
  return true;
}

weir_status weir_call_copy(const weir_op_call *call, const weir_view *dst, const weir_view *src) {
  if (weir_view_numel(dst) == 0) return WEIR_OK;
  weir_loop loop;
  weir_loop_init(&loop, (const weir_view *[]){dst, src}, 2);
  weir_launch_target target;
  if (weir_call_target(call, &target)) return weir_cuda_copy(&target, &loop, -1);
  weir_cpu_copy_parallel(&loop);
  return WEIR_OK;
}

weir_status weir_call_elementwise(const weir_op_call *call, weir_elementwise function, int count) {
  const weir_view *out = &call->outputs[0];
  if (weir_view_numel(out) == 0) return WEIR_OK;
  weir_view inputs[WEIR_LOOP_OPERANDS - 1];
  for (int i = 0; i < count; i++) {
    inputs[i] = call->inputs[i];
    weir_view_broadcast(&inputs[i], out);
  }
  weir_loop loop;
  weir_loop_init(&loop, (const weir_view *[]){out, &inputs[0], &inputs[1]}, 1 + count);
  weir_launch_target target;
  if (weir_call_target(call, &target)) return weir_cuda_elementwise(&target, &loop, function);
  weir_cpu_elementwise(&loop, function);
  return WEIR_OK;
}
