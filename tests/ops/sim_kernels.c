/* The ops' CUDA kernels on the simulated GPU, which runs host code in their place. */
#include "sim_kernels.h"

#include "sim.h"

sim_op_kernels sim_ops = {weir_cpu_map, weir_cpu_sum_scratch, weir_cpu_sum};

typedef struct op_args {
  weir_loop loop;
  weir_map map;
  sim_range scratch;
} op_args;

static weir_loop backed(weir_loop loop) {
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
    if (loop.data[k]) loop.data[k] = sim_backing(loop.data[k]);
  return loop;
}

static void run_map(const void *state) {
  const op_args *args = state;
  weir_loop loop = backed(args->loop);
  sim_ops.map(&loop, args->map);
}

static void run_sum(const void *state) {
  const op_args *args = state;
  weir_loop loop = backed(args->loop);
  sim_ops.sum(&loop, args->scratch.bytes > 0 ? sim_backing(args->scratch.start) : NULL);
}

static weir_status launch(const weir_launch_target *queue, sim_kernel kernel, op_args args) {
  sim_range ranges[WEIR_LOOP_OPERANDS + 1];
  int count = 0;
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
    if (args.loop.data[k]) ranges[count++] = sim_loop_range(&args.loop, k);
  if (args.scratch.bytes > 0) ranges[count++] = args.scratch;
  return sim_launch(queue->device, queue->stream, kernel, &args, sizeof args, ranges, count);
}

weir_status weir_cuda_map(const weir_launch_target *queue, const weir_loop *loop, weir_map map) {
  return launch(queue, run_map, (op_args){.loop = *loop, .map = map});
}

size_t weir_cuda_sum_scratch(const weir_loop *loop) { return sim_ops.sum_scratch(loop); }

weir_status weir_cuda_sum(const weir_launch_target *queue, const weir_loop *loop, void *scratch) {
  sim_range range = {scratch, sim_ops.sum_scratch(loop), true};
  return launch(queue, run_sum, (op_args){.loop = *loop, .scratch = range});
}
