/* NCCL's all-reduce as a custom op, with one rank for each visible GPU.
 * Each rank has a thread. An NCCL group would queue the work only at ncclGroupEnd, after the
 * launchers have returned, and so behind weir's back. */
#include "example.h"

#include <nccl.h>
#include <pthread.h>

enum { COUNT = 1 << 20, PERIOD = 1000 };

typedef struct rank {
  ncclComm_t communicator;
  weir_tensor *part, *total;
  pthread_t thread;
} rank;

static weir_status from_nccl(ncclResult_t result) {
  if (result == ncclSuccess) return WEIR_OK;
  return weir_fail(WEIR_ERROR_KERNEL, "NCCL: %s", ncclGetErrorString(result));
}

/* For contiguous float32 tensors of one size. */
static weir_status launch_all_reduce(const weir_op_call *call) {
  const weir_view *in = &call->inputs[0], *out = &call->outputs[0];
  return from_nccl(ncclAllReduce(in->data, out->data, (size_t)weir_view_numel(in), ncclFloat32,
                                 ncclSum, *(const ncclComm_t *)call->args,
                                 weir_stream_handle(weir_tensor_stream(out))));
}

static void *run_rank(void *state) {
  static const weir_op op = {.size = sizeof op,
                             .name = "all_reduce",
                             .cuda = launch_all_reduce,
                             .input_count = 1,
                             .output_count = 1,
                             .args_size = sizeof(ncclComm_t)};
  rank *self = state;
  const weir_tensor *inputs[] = {self->part};
  check(weir_op_run(NULL, &op, inputs, &self->total, (const void *)&self->communicator));
  return NULL;
}

int main(void) {
  need_place("cuda");
  int count = weir_device_count(), wrong = 0;
  ncclComm_t communicators[WEIR_MAX_DEVICES];
  check(from_nccl(ncclCommInitAll(communicators, count, NULL)));

  static float values[COUNT];
  const int64_t shape[] = {COUNT};
  rank ranks[WEIR_MAX_DEVICES];
  for (int r = 0; r < count; r++) {
    ranks[r].communicator = communicators[r];
    for (int i = 0; i < COUNT; i++) values[i] = (float)((r + 1) * (i % PERIOD));
    check(weir_tensor_empty(WEIR_FLOAT32, 1, shape, weir_cuda(r), &ranks[r].total));
    check(weir_tensor_create(WEIR_FLOAT32, &ranks[r].part));
    check(
        weir_tensor_from_array(ranks[r].part, values, WEIR_FLOAT32, 1, shape, weir_cuda(r), NULL));
  }

  for (int r = 0; r < count; r++)
    if (pthread_create(&ranks[r].thread, NULL, run_rank, &ranks[r]) != 0)
      check(weir_fail(WEIR_ERROR_NO_MEMORY, "can't start the thread of rank %d", r));
  for (int r = 0; r < count; r++) pthread_join(ranks[r].thread, NULL);

  int factor = count * (count + 1) / 2;
  for (int r = 0; r < count; r++) {
    check(weir_tensor_to_array(ranks[r].total, values, WEIR_FLOAT32, COUNT, NULL));
    for (int i = 0; i < COUNT; i++) wrong += values[i] != (float)(factor * (i % PERIOD));
    weir_tensor_release(ranks[r].part);
    weir_tensor_release(ranks[r].total);
  }
  for (int r = 0; r < count; r++) check(from_nccl(ncclCommDestroy(communicators[r])));
  printf("all-reduce over %d rank%s: %d values wrong\n", count, count == 1 ? "" : "s", wrong);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
