/* Declares what the built-in ops share: checks of tensors, and steps that run on either device. */
#ifndef WEIR_FRAMEWORK_OPS_OPERANDS_H
#define WEIR_FRAMEWORK_OPS_OPERANDS_H

#include "ops/op_kernels.h"
#include "tensor/tensor.h"

#include <weir/op.h>

/* Checks that a tensor has storage. A failure names the op, and the tensor by `name`. */
weir_status weir_operand_check(const weir_op *op, const weir_tensor *tensor, const char *name);

/* Checks that the output and the op's inputs have storage, and one dtype that the op takes. */
weir_status weir_operands_check(const weir_op *op, const weir_tensor *out,
                                const weir_tensor *const *inputs);

/* Checks that each input's axes, without the last `inner` ones, broadcast to the output's. */
weir_status weir_operands_check_broadcast(const weir_op *op, const weir_tensor *out,
                                          const weir_tensor *const *inputs, int inner);

/* Tells whether the kernel runs on a GPU, and if so, where it launches. */
bool weir_call_target(const weir_op_call *call, weir_launch_target *target);

/* Copies between two views of one shape at the kernel's place, as part of its work. */
weir_status weir_call_copy(const weir_op_call *call, const weir_view *dst, const weir_view *src);

/* Applies `function` to the first `count` inputs, broadcast, and writes the output. */
weir_status weir_call_elementwise(const weir_op_call *call, weir_elementwise function, int count);

#endif
