/* Checks an op's dtypes, and repacks the tensors whose layout its kernels can't take. */
#include "needs.h"

#include <stdio.h>

#include "operands.h"

_Static_assert(WEIR_DTYPE_COUNT <= 64, "a set of dtypes has a bit for each");

static weir_status refuse_dtype(weir_dtype dtype, uint64_t set) {
  char names[WEIR_DTYPE_COUNT * 24] = "";
  int length = 0;
  for (int each = WEIR_BOOL; each < WEIR_DTYPE_COUNT; each++)
    if (set & WEIR_DTYPE_BIT(each))
      length += snprintf(names + length, sizeof names - (size_t)length, "%s%s",
                         length ? " or " : "", weir_dtype_name((weir_dtype)each));
  return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED, "it is %s, but the op takes %s there",
                   weir_dtype_name(dtype), length ? names : "no known dtype");
}

weir_status weir_op_check_dtype(const weir_op *op, const weir_tensor *const *tensors, int index) {
  weir_dtype dtype = tensors[index]->storage.dtype;
  uint64_t set = op->dtypes[index];
  if (set) return set & WEIR_DTYPE_BIT(dtype) ? WEIR_OK : refuse_dtype(dtype, set);
  int model = index;
  while (model >= 0 && !op->dtypes[model]) model--;
  if (model < 0) return WEIR_OK;
  weir_dtype wanted = tensors[model]->storage.dtype;
  bool is_input = model < op->input_count;
  WEIR_REQUIRE(dtype == wanted, "it is %s, but %s %d is %s; convert one of them with a copy",
               weir_dtype_name(dtype), is_input ? "input" : "output",
               is_input ? model : model - op->input_count, weir_dtype_name(wanted));
  return WEIR_OK;
}

weir_repacking weir_op_plan_repacking(const weir_op *op, const weir_view *views) {
  weir_repacking repacking = {0, op->contiguous};
  for (int i = 0; i < op->input_count + op->output_count; i++) {
    uintptr_t alignment = (uintptr_t)weir_max(op->alignment, weir_width(views[i].dtype));
    if (((uintptr_t)views[i].data & (alignment - 1)) != 0 ||
        (op->contiguous && !weir_view_is_contiguous(&views[i])))
      repacking.tensors |= 1U << i;
  }
  return repacking;
}

/* Returns all the bytes from a view's lowest address to its highest, as one row. */
static weir_view span_of(const weir_view *view) {
  int64_t begin, end;
  weir_view_span(view, &begin, &end);
  return (weir_view){(char *)view->data + begin, WEIR_UINT8, 1, {end - begin}, {1}, view->stream};
}

/* Sets `packed` to a view of new scratch memory, which gets the values of an input. */
static weir_status repack(const weir_op_call *call, const weir_view *view, bool contiguous,
                          bool is_input, weir_view *packed) {
  *packed = *view;
  if (contiguous) WEIR_TRY(weir_view_init(packed, view->dtype, view->rank, view->shape, NULL));
  packed->stream = view->stream;
  int64_t begin, end;
  weir_view_span(packed, &begin, &end);
  int64_t before = weir_round_up(-begin, 256); /* Negative strides reach below `data`. */
  void *memory;
  WEIR_TRY(weir_op_scratch(call, (size_t)(before + end), &memory));
  packed->data = (char *)memory + before;
  if (!is_input) return WEIR_OK;
  if (!weir_view_overlaps_itself(packed)) return weir_call_copy(call, packed, view);
  weir_view dst = span_of(packed), src = span_of(view); /* A copy can't write to such a view. */
  return weir_call_copy(call, &dst, &src);
}

weir_status weir_call_repacked(weir_kernel kernel, weir_op_call *call, int count,
                               weir_repacking repacking) {
  const weir_view *views = call->inputs;
  int input_count = (int)(call->outputs - views);
  weir_view packed[WEIR_MAX_OPERANDS];
  for (int i = 0; i < count; i++) {
    /* Tensors that are one stay one, so that an update in place reads what it writes. */
    int same = 0;
    while (same < i && !weir_views_identical(&views[same], &views[i])) same++;
    if (!(repacking.tensors >> i & 1))
      packed[i] = views[i];
    else if (same < i)
      packed[i] = packed[same];
    else
      WEIR_TRY(repack(call, &views[i], repacking.contiguous, i < input_count, &packed[i]));
  }
  call->inputs = packed;
  call->outputs = packed + input_count;
  weir_status status = kernel(call);
  call->inputs = views;
  call->outputs = views + input_count;
  for (int i = input_count; i < count && status == WEIR_OK; i++)
    if (repacking.tensors >> i & 1) status = weir_call_copy(call, &views[i], &packed[i]);
  return status;
}
