/* Checks an op's tensors and runs its kernel as a piece of work. */
#include <stdalign.h>
#include <stdio.h>
#include <weir/op.h>

#include "base/trace.h"
#include "blas/blas.h"
#include "dispatch.h"
#include "needs.h"
#include "tensor/tensor.h"
#include "workspace.h"

enum { NAME_SIZE = 64 };

/* All that a kernel needs, in one piece, of which a CPU stream copies what is in use. */
typedef struct launch {
  weir_kernel kernel;
  char name[NAME_SIZE];
  int input_count, count;
  bool has_args;
  weir_repacking repacking;
  /* The views, inputs first, and then the arguments. */
  alignas(max_align_t) char tail[WEIR_MAX_OPERANDS * sizeof(weir_view) + WEIR_MAX_ARGS_SIZE];
} launch;

static size_t args_offset(const launch *self) {
  size_t bytes = (size_t)self->count * sizeof(weir_view);
  return (bytes + alignof(max_align_t) - 1) & -alignof(max_align_t);
}

/* The innermost kernel that this thread runs. */
static _Thread_local struct running {
  const weir_op_call *call;
  weir_work *work;
} running;

static weir_status call_kernel(weir_work *work, const launch *self) {
  const weir_view *views = (const weir_view *)self->tail;
  weir_op_call call = {work->context, views, views + self->input_count,
                       self->has_args ? self->tail + args_offset(self) : NULL};
  struct running outer = running;
  weir_stream *outer_stream = weir_kernel_stream;
  running = (struct running){&call, work};
  weir_kernel_stream = work->stream;
  weir_clear_error();
  weir_trace_begin(self->name);
  weir_status status = self->repacking.tensors
                           ? weir_call_repacked(self->kernel, &call, self->count, self->repacking)
                           : self->kernel(&call);
  weir_trace_end();
  weir_kernel_stream = outer_stream;
  running = outer;
  if (status == WEIR_OK) return WEIR_OK;
  const char *cause = *weir_last_error() ? weir_last_error() : weir_status_name(status);
  return WEIR_FAIL(status, "op \"%s\": %s", self->name, cause);
}

static weir_outcome run(weir_work *work, void *state) {
  weir_stream *stream = work->stream;
  bool on_gpu = weir_is_cuda_stream(stream);
  /* The caller's own code may wait for anything, so a CPU stream's queue must not wait for it. */
  if (!on_gpu && work->stays_on_caller) return weir_ran(call_kernel(work, state));
  weir_status status = weir_stream_begin_launch(stream);
  if (status != WEIR_OK) return weir_refused(status);
  void *previous = NULL;
  if (on_gpu) status = weir_driver.enter(stream->place.device, &previous);
  weir_outcome outcome =
      status == WEIR_OK ? weir_ran(call_kernel(work, state)) : weir_refused(status);
  if (on_gpu && status == WEIR_OK) weir_driver.leave(stream->place.device, previous);
  weir_stream_end_launch(stream);
  return outcome;
}

static weir_status read_op(const weir_op *given, const void *inputs, const void *outputs,
                           const void *args, weir_op *op) {
  WEIR_REQUIRE(given, "`op` is NULL");
  WEIR_TRY(
      weir_struct_read("weir_op", given, WEIR_SIZE_THROUGH(weir_op, args_size), sizeof *op, op));
  WEIR_REQUIRE(op->name, "the op's name is NULL");
  WEIR_REQUIRE(op->input_count >= 0 && op->output_count >= 0 &&
                   op->input_count <= WEIR_MAX_OPERANDS - op->output_count,
               "op \"%s\" has %d inputs and %d outputs: an op takes 0 to %d tensors in all",
               op->name, op->input_count, op->output_count, WEIR_MAX_OPERANDS);
  WEIR_REQUIRE(op->args_size <= WEIR_MAX_ARGS_SIZE,
               "op \"%s\" has %zu bytes of arguments: the most is %d", op->name, op->args_size,
               WEIR_MAX_ARGS_SIZE);
  WEIR_REQUIRE(op->alignment >= 0 && op->alignment <= 256 && !(op->alignment & (op->alignment - 1)),
               "op \"%s\" has an alignment of %d: it must be 0, or a power of two up to 256",
               op->name, op->alignment);
  WEIR_REQUIRE(inputs || op->input_count == 0, "op \"%s\": `inputs` is NULL", op->name);
  WEIR_REQUIRE(outputs || op->output_count == 0, "op \"%s\": `outputs` is NULL", op->name);
  WEIR_REQUIRE(args || op->args_size == 0, "op \"%s\": `args` is NULL", op->name);
  return WEIR_OK;
}

/* Checks tensor `index` against the op, the context and the tensors before it. */
static weir_status check_operand(const weir_op *op, const weir_tensor *const *tensors, int index,
                                 weir_place at) {
  int input_count = op->input_count;
  const weir_tensor *tensor = tensors[index];
  WEIR_TRY(weir_tensor_check(tensor, "it"));
  const weir_storage *storage = &tensor->storage;
  weir_place place = storage->buffer->place;
  WEIR_REQUIRE(weir_is_gpu(at) ? weir_place_equal(place, at) : !weir_is_gpu(place),
               "it is at %s, but the context is of %s; move it with weir_tensor_copy_from",
               weir_place_name(place).text, weir_place_name(at).text);
  WEIR_TRY(weir_op_check_dtype(op, tensors, index));
  if (index < input_count) return WEIR_OK;
  WEIR_TRY(weir_tensor_check_writable(tensor, "it"));
  for (int other = 0; other < index; other++) {
    bool is_input = other < input_count;
    WEIR_REQUIRE((is_input && weir_storages_identical(storage, &tensors[other]->storage)) ||
                     !weir_storages_overlap(storage, &tensors[other]->storage),
                 "it overlaps %s %d; an output may only be the very same view as an input",
                 is_input ? "input" : "output", is_input ? other : other - input_count);
  }
  return WEIR_OK;
}

static weir_status check(const weir_op *op, const weir_tensor *const *tensors, weir_context **ctx,
                         weir_owner *owner) {
  int inputs = op->input_count, count = inputs + op->output_count;
  bool is_named = *ctx != NULL;
  if (!is_named) {
    const weir_tensor *first = count == 0 ? NULL : tensors[op->output_count ? inputs : 0];
    WEIR_TRY(weir_context_current(weir_tensor_place(first), ctx));
  }
  weir_place at = (*ctx)->stream->place;
  for (int i = 0; i < count; i++) {
    weir_status status = check_operand(op, tensors, i, at);
    if (status != WEIR_OK)
      return WEIR_FAIL(status, "op \"%s\", %s %d: %s", op->name, i < inputs ? "input" : "output",
                       i < inputs ? i : i - inputs, weir_last_error());
  }
  int64_t bytes = 0;
  for (int i = 0; i < count; i++) {
    WEIR_TRY(weir_dispatch_owner(owner, *ctx, tensors[i]->storage.buffer));
    weir_dispatch_count(&bytes, tensors[i]);
  }
  /* Other ops stay on weir's streams, or each outside stream would get a cuBLAS workspace. */
  if (!is_named && op->on_caller) *ctx = weir_dispatch_context(owner, *ctx, bytes);
  for (int i = 0; i < count && owner->is_capturing; i++)
    WEIR_TRY(weir_owner_check_capture(owner, tensors[i]->storage.buffer));
  if (owner->is_capturing) *ctx = owner->context;
  if (weir_is_gpu(at) ? op->cuda : op->cpu)
    return owner->is_capturing ? WEIR_OK : weir_dispatch_check(*ctx);
  return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                   "op \"%s\" has no %s kernel, which a context of %s needs", op->name,
                   weir_is_gpu(at) ? "CUDA" : "CPU", weir_place_name(at).text);
}

weir_status weir_op_run(weir_context *ctx, const weir_op *op, const weir_tensor *const *inputs,
                        weir_tensor *const *outputs, const void *args) {
  weir_op known;
  WEIR_TRY(read_op(op, (const void *)inputs, (const void *)outputs, args, &known));
  launch self;
  self.input_count = known.input_count;
  self.count = known.input_count + known.output_count;
  const weir_tensor *tensors[WEIR_MAX_OPERANDS];
  for (int i = 0; i < self.count; i++)
    tensors[i] = i < self.input_count ? inputs[i] : outputs[i - self.input_count];
  weir_owner owner = {.context = NULL};
  WEIR_TRY(check(&known, tensors, &ctx, &owner));

  weir_access accesses[WEIR_MAX_OPERANDS];
  weir_view *views = (weir_view *)self.tail;
  for (int i = 0; i < self.count; i++) {
    accesses[i] = weir_storage_access(&tensors[i]->storage, i >= self.input_count);
    accesses[i].same_operation = i > 0;
    views[i] = (weir_view){.stream = ctx->stream};
    weir_storage_unpack(&tensors[i]->storage, &views[i]);
  }
  self.repacking = weir_op_plan_repacking(&known, views);
  self.kernel = weir_is_cuda_stream(ctx->stream) ? known.cuda : known.cpu;
  *(char *)mempcpy(self.name, known.name, strnlen(known.name, NAME_SIZE - 1)) = '\0';
  self.has_args = known.args_size > 0;
  if (self.has_args) memcpy(self.tail + args_offset(&self), args, known.args_size);

  weir_work work = {WEIR_WORK_KERNEL, ctx->stream,    {accesses, (size_t)self.count}, run, &self,
                    .context = ctx,   .owner = &owner};
  work.stays_on_caller = known.on_caller;
  work.state_size = offsetof(launch, tail) + args_offset(&self) + known.args_size;
  weir_status status = weir_dispatch(&work).status;
  weir_buffers_collect();
  return status;
}

weir_stream *weir_tensor_stream(const weir_view *tensor) { return tensor ? tensor->stream : NULL; }

static weir_status check_running(const weir_op_call *call, void **out) {
  WEIR_NOT_NULL(call);
  WEIR_NOT_NULL(out);
  if (call == running.call) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_STATE, "`call` is not the kernel that this thread is running");
}

weir_status weir_op_scratch(const weir_op_call *call, size_t bytes, void **out) {
  WEIR_TRY(check_running(call, out));
  WEIR_REQUIRE(bytes <= WEIR_MAX_ELEMENTS, "%zu bytes of scratch memory overflow 2^56", bytes);
  return weir_workspace_take(running.work, running.work->stream, bytes, out);
}

weir_status weir_op_cublas(const weir_op_call *call, void **out) {
  WEIR_TRY(check_running(call, out));
  const weir_stream *stream = running.work->stream;
  WEIR_REQUIRE(weir_is_cuda_stream(stream), "a cuBLAS handle needs a CUDA context, not a cpu one");
  weir_status status = weir_blas_handle(stream, out);
  if (status != WEIR_ERROR_NO_MEMORY) return status;
  weir_device_free_spare_memory(stream->place.device);
  return weir_blas_handle(stream, out);
}
