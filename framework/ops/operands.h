/* What the built-in ops share: checks of their tensors, and steps that run on either device. */
#ifndef WEIR_OPERANDS_H
#define WEIR_OPERANDS_H

#include "ops/op_kernels.h"

#include <weir/op.h>

typedef struct weir_operand_text {
  char text[WEIR_MAX_RANK * 21 + 3];
} weir_operand_text;

/* The shape, as "[2, 3]". */
weir_operand_text weir_operand_shape(const weir_tensor *tensor);

/* Checks that the output and the op's inputs have storage, and one dtype that the op takes. */
weir_status weir_operands_check(const weir_op *op, const weir_tensor *out,
                                const weir_tensor *const *inputs);

/* Checks that the input's axes, without the last `inner` ones, broadcast to the output's. */
weir_status weir_operand_check_broadcast(const weir_op *op, const weir_tensor *out,
                                         const weir_tensor *const *inputs, int input, int inner);

/* The view with `out`'s rank and, apart from the last `inner` axes, its shape. */
weir_view weir_operand_broadcast(const weir_view *view, const weir_view *out, int inner);

/* Tells whether the kernel runs on a GPU, and if so, where it launches. */
bool weir_call_queue(const weir_op_call *call, weir_launch_target *queue);

/* Applies `map` to the first `count` inputs, broadcast, and writes the output. */
weir_status weir_call_map(const weir_op_call *call, weir_map map, int count);

#endif
