/* Checks and queues a sum. Its kernel's argument is the set of summed axes, with a bit for each. */
#include "operands.h"

#include <weir/builtins.h>

static bool has_axis(unsigned axes, int axis) { return (axes >> axis) & 1; }

/* Returns `out` in `a`'s shape, with a stride of 0 on the summed axes. */
static weir_view spread(const weir_view *out, const weir_view *a, unsigned summed) {
  weir_view wide = *a;
  wide.data = out->data;
  for (int i = 0, from = 0; i < a->rank; i++) {
    wide.strides[i] = has_axis(summed, i) ? 0 : out->strides[from];
    from += out->rank == a->rank || !has_axis(summed, i);
  }
  return wide;
}

static weir_status kernel(const weir_op_call *call) {
  const weir_view *a = &call->inputs[0];
  if (weir_view_numel(a) == 0)
    return weir_call_elementwise(call, (weir_elementwise){WEIR_FILL, 0}, 0);
  weir_view out = spread(&call->outputs[0], a, *(const unsigned *)call->args);
  weir_loop loop;
  weir_loop_init(&loop, (const weir_view *[]){&out, a}, 2);
  weir_loop_simplify(&loop, WEIR_SRC);

  weir_launch_target target;
  bool on_gpu = weir_call_target(call, &target);
  size_t bytes = on_gpu ? weir_cuda_sum_scratch(&loop) : weir_cpu_sum_scratch(&loop);
  void *scratch = NULL;
  if (bytes > 0) WEIR_TRY(weir_op_scratch(call, bytes, &scratch));
  if (on_gpu) return weir_cuda_sum(&target, &loop, scratch);
  weir_cpu_sum(&loop, scratch);
  return WEIR_OK;
}

static weir_status read_axes(const weir_tensor *a, int count, const int *axes, unsigned *out) {
  int rank = weir_tensor_rank(a);
  WEIR_REQUIRE(count >= 0 && count <= rank, "sum: %d axes were given for `a` of shape %s", count,
               weir_tensor_shape_name(a).text);
  unsigned summed = 0;
  for (int i = 0; i < count; i++) {
    WEIR_REQUIRE(axes[i] >= -rank && axes[i] < rank, "sum: `a` of shape %s has no axis %d",
                 weir_tensor_shape_name(a).text, axes[i]);
    int axis = axes[i] < 0 ? axes[i] + rank : axes[i];
    WEIR_REQUIRE(!has_axis(summed, axis), "sum: axis %d is given twice", axis);
    summed |= 1U << axis;
  }
  *out = summed;
  return WEIR_OK;
}

static weir_status check_shape(const weir_tensor *out, const weir_tensor *a, unsigned summed) {
  int rank = weir_tensor_rank(a), count = __builtin_popcount(summed);
  bool kept = weir_tensor_rank(out) == rank, fits = kept || weir_tensor_rank(out) == rank - count;
  for (int i = 0, at = 0; fits && i < rank; i++)
    if (kept || !has_axis(summed, i))
      fits = weir_tensor_shape(out)[at++] == (has_axis(summed, i) ? 1 : weir_tensor_shape(a)[i]);
  WEIR_REQUIRE(fits,
               "sum: `out` has shape %s, but needs `a`'s shape %s with the summed axes (%d of "
               "them) dropped, or kept with size 1",
               weir_tensor_shape_name(out).text, weir_tensor_shape_name(a).text, count);
  return WEIR_OK;
}

weir_status weir_sum(weir_tensor *out, const weir_tensor *a, int count, const int *axes,
                     weir_context *ctx) {
  static const weir_op op = {sizeof op, "sum", kernel, kernel, 1, 1, .args_size = sizeof(unsigned)};
  WEIR_TRY(weir_operands_check(&op, out, &a));
  unsigned summed = (1U << weir_tensor_rank(a)) - 1;
  if (axes) WEIR_TRY(read_axes(a, count, axes, &summed));
  WEIR_TRY(check_shape(out, a, summed));
  return weir_op_run(ctx, &op, &a, &out, &summed);
}
