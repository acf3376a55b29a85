/* Ops: your own kernels, run on a context's stream and ordered with every other weir call. */
#ifndef WEIR_OP_H
#define WEIR_OP_H

#include <weir/context.h>
#include <weir/tensor.h>

/* The most tensors, inputs and outputs together, and the most argument bytes that an op takes. */
#define WEIR_MAX_OPERANDS 16
#define WEIR_MAX_ARGS_SIZE 4096

/* What a kernel is given. All of it is lent until the kernel returns. Each view's data is aligned
 * to its element. A view may be empty. */
typedef struct weir_op_call {
  weir_context *context;
  const weir_view *inputs;
  const weir_view *outputs;
  const void *args;
} weir_op_call;

/* A CPU kernel does the work, on the context's worker or on the calling thread. A CUDA kernel is a
 * launcher: it runs on the calling thread with the context's GPU current, and queues the work on
 * the context's stream. Either fails with `return weir_fail(...)`. */
typedef weir_status (*weir_kernel)(const weir_op_call *call);

/* The set that holds one dtype. Join sets with `|`. */
#define WEIR_DTYPE_BIT(dtype) ((uint64_t)1 << (dtype))

/* Zero is the default for every field after `name`. */
typedef struct weir_op {
  size_t size; /* sizeof(weir_op) */
  const char *name;
  weir_kernel cpu;  /* may be NULL */
  weir_kernel cuda; /* may be NULL */
  int input_count;
  int output_count;
  size_t args_size;
  /* The layout that the kernels need. They get a copy in scratch memory of each tensor that lacks
   * it, and such an output is copied back. The copy keeps the strides unless `contiguous` is set.
   */
  bool contiguous;
  int alignment; /* of each view's data, if more than its element's: a power of two up to 256 */
  /* The set of dtypes that each tensor may have, inputs first. After the first set, 0 means the
   * very dtype of the tensor before. So one set alone makes all tensors share a dtype from it. */
  uint64_t dtypes[WEIR_MAX_OPERANDS];
  /* The CPU kernel runs on the calling thread, and has finished when weir_op_run returns. That call
   * returns either kernel's failure, and no synchronize repeats it. */
  bool on_caller;
} weir_op;

/* Queues `op` on `ctx` after the work that its tensors depend on. The op, its name and `args` are
 * copied. A CPU context takes CPU and pinned tensors, a CUDA context those of its GPU; NULL is the
 * current context where the first output, or else the first input, lives.
 *
 * An op overwrites its outputs. To update a tensor in place, pass it as an input too. Any other
 * overlap with an output is refused. Kernels on one context run one at a time.
 *
 * A launcher's failure is returned. A queued CPU kernel's failure is reported by synchronize.
 * Either marks the outputs as failed. */
WEIR_API WEIR_MUST_CHECK weir_status weir_op_run(weir_context *ctx, const weir_op *op,
                                                 const weir_tensor *const *inputs,
                                                 weir_tensor *const *outputs, const void *args);

/* Lends the stream on which a kernel's tensor is ordered, which is its context's. */
WEIR_API weir_stream *weir_tensor_stream(const weir_view *tensor);

/* Gives `bytes` of memory at the context's place, aligned to 256, for the work that this kernel
 * does or queues. weir reclaims it after that work. Call it on the kernel's own thread. */
WEIR_API WEIR_MUST_CHECK weir_status weir_op_scratch(const weir_op_call *call, size_t bytes,
                                                     void **out);

/* Lends a cublasHandle_t bound to the context's stream, with its own workspace, host pointer mode,
 * and neither TF32 nor reduced-precision sums. Loads cuBLAS on first use. Launchers only. */
WEIR_API WEIR_MUST_CHECK weir_status weir_op_cublas(const weir_op_call *call, void **out);

#endif
