/* Meets what an op declares that it needs: its dtypes are checked, and its layout is supplied. */
#ifndef WEIR_FRAMEWORK_OPS_NEEDS_H
#define WEIR_FRAMEWORK_OPS_NEEDS_H

#include <weir/op.h>

/* Checks the dtype of tensor `index`, where the inputs come first. The message calls it "it". */
weir_status weir_op_check_dtype(const weir_op *op, const weir_tensor *const *tensors, int index);

/* To repack a tensor is to give the kernel a copy of it in scratch memory. */
typedef struct weir_repacking {
  unsigned tensors; /* This has a bit for each tensor to repack, inputs first. */
  bool contiguous;  /* The copies are contiguous. Otherwise they keep their strides. */
} weir_repacking;

/* Finds the views that the op's kernels can't take as they are. */
weir_repacking weir_op_plan_repacking(const weir_op *op, const weir_view *views);

/* Repacks, calls the kernel, and copies the outputs back. `call` is the one that this thread is
 * running, and its `count` views lie side by side. */
weir_status weir_call_repacked(weir_kernel kernel, weir_op_call *call, int count,
                               weir_repacking repacking);

#endif
