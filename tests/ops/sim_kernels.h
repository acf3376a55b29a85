/* What the simulated GPU runs for the built-in ops: the CPU's kernels, unless a program links
 * emulated.cpp. */
#ifndef WEIR_TESTS_OPS_SIM_KERNELS_H
#define WEIR_TESTS_OPS_SIM_KERNELS_H

#include "ops/op_kernels.h"

typedef struct sim_op_kernels {
  void (*elementwise)(const weir_loop *loop, weir_elementwise function);
  size_t (*sum_scratch)(const weir_loop *loop);
  void (*sum)(const weir_loop *loop, void *scratch);
} sim_op_kernels;

extern sim_op_kernels sim_ops;

#endif
