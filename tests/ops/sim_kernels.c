/* The ops' CUDA kernels on the simulated GPU, which runs host code in their place. */
#include "sim_kernels.h"

#include "sim.h"

sim_op_kernels sim_ops = {weir_cpu_elementwise, weir_cpu_sum_scratch, weir_cpu_sum};

typedef struct op_args {
  weir_loop loop;
  weir_elementwise function;
  sim_range scratch;
} op_args;

static weir_loop backed(weir_loop loop) {
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
    if (loop.data[k]) loop.data[k] = sim_backing(loop.data[k]);
  return loop;
}

static void run_elementwise(const void *state) {
  const op_args *args = state;
  weir_loop loop = backed(args->loop);
  sim_ops.elementwise(&loop, args->function);
}

static void run_sum(const void *state) {
  const op_args *args = state;
  weir_loop loop = backed(args->loop);
  sim_ops.sum(&loop, args->scratch.bytes > 0 ? sim_backing(args->scratch.start) : NULL);
}

static weir_status launch(const weir_launch_target *target, sim_kernel kernel, op_args args) {
  sim_range ranges[WEIR_LOOP_OPERANDS + 1];
  int count = 0;
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
    if (args.loop.data[k]) ranges[count++] = sim_loop_range(&args.loop, k);
  if (args.scratch.bytes > 0) ranges[count++] = args.scratch;
  return sim_launch(target->device, target->stream, kernel, &args, sizeof args, ranges, count);
}

weir_status weir_cuda_elementwise(const weir_launch_target *target, const weir_loop *loop,
                                  weir_elementwise function) {
  return launch(target, run_elementwise, (op_args){.loop = *loop, .function = function});
}

size_t weir_cuda_sum_scratch(const weir_loop *loop) { return sim_ops.sum_scratch(loop); }

weir_status weir_cuda_sum(const weir_launch_target *target, const weir_loop *loop, void *scratch) {
  sim_range range = {scratch, sim_ops.sum_scratch(loop), true};
  return launch(target, run_sum, (op_args){.loop = *loop, .scratch = range});
}
