/* Creates the tensors under test, and reaches their bytes with raw CUDA copies. */
#include "operand.h"

#include "raw.h"

int64_t operand_bytes(const operand *tensor) {
  return tensor->layout.extent * width_of(tensor->dtype);
}

static weir_status make_view(operand *tensor) {
  const layout *view = &tensor->layout;
  return weir_tensor_as_strided(tensor->storage, view->rank, view->shape, view->strides,
                                view->offset, &tensor->view);
}

static weir_status wrap(operand *tensor, void *data, bool read_only) {
  weir_share_options options = {.size = sizeof options, .read_only = read_only};
  TRY(weir_tensor_wrap(data, tensor->dtype, 1, &tensor->layout.extent, NULL, tensor->place,
                       &options, &tensor->storage));
  return make_view(tensor);
}

weir_status operand_wrap(operand *tensor, void *data) { return wrap(tensor, data, true); }

weir_status operand_allocate(operand *tensor) {
  if (is_pageable(tensor->place)) {
    TRY(block_take(tensor->place, operand_bytes(tensor), &tensor->memory));
    return wrap(tensor, tensor->memory.data, false);
  }
  if (!is_gpu(tensor->place)) TRY(host_has_room(operand_bytes(tensor)));
  TRY(weir_tensor_empty(tensor->dtype, 1, &tensor->layout.extent, tensor->place, &tensor->storage));
  return make_view(tensor);
}

void operand_release(operand *tensor) {
  weir_tensor_release(tensor->view);
  weir_tensor_release(tensor->storage);
  tensor->view = tensor->storage = NULL;
  block_give(&tensor->memory);
  block_give(&tensor->mirror);
}

static void *stream_of(const weir_op_call *call) {
  return weir_stream_handle(weir_context_stream(call->context));
}

static weir_status launch_load(const weir_op_call *call) {
  const block *mirror = call->args;
  return raw_copy(mirror->data, mirror->place, call->inputs[0].data,
                  weir_context_place(call->context), mirror->bytes, stream_of(call));
}

static weir_status launch_store(const weir_op_call *call) {
  const block *mirror = call->args;
  return raw_copy(call->outputs[0].data, weir_context_place(call->context), mirror->data,
                  mirror->place, mirror->bytes, stream_of(call));
}

/* The raw copy runs inside an op. Every other way to a device address would mark the tensor as
 * shared, which changes how its copies are ordered. */
static weir_status move_mirror(operand *tensor, bool store) {
  const weir_op op = {.size = sizeof op,
                      .name = "raw copy",
                      .cuda = store ? launch_store : launch_load,
                      .input_count = !store,
                      .output_count = store,
                      .args_size = sizeof(block)};
  const block used = {tensor->mirror.data, operand_bytes(tensor), tensor->mirror.place};
  const weir_tensor *input = tensor->storage;
  weir_context *context;
  TRY(weir_context_default(tensor->place, &context));
  TRY(weir_op_run(context, &op, &input, &tensor->storage, &used));
  return weir_context_synchronize(context);
}

weir_status operand_open(operand *tensor, bool load, void **out) {
  *out = tensor->memory.data;
  if (*out) return WEIR_OK;
  if (!is_gpu(tensor->place)) return weir_tensor_map(tensor->storage, WEIR_MAP_WRITE, out);
  TRY(block_take(weir_pinned(), operand_bytes(tensor), &tensor->mirror));
  *out = tensor->mirror.data;
  return load ? move_mirror(tensor, false) : WEIR_OK;
}

weir_status operand_close(operand *tensor, bool store) {
  if (tensor->memory.data) return WEIR_OK;
  if (!is_gpu(tensor->place)) return weir_tensor_unmap(tensor->storage);
  if (store) TRY(move_mirror(tensor, true));
  block_give(&tensor->mirror);
  return WEIR_OK;
}

weir_status operand_fill(operand *tensor, values data) {
  void *storage;
  TRY(operand_open(tensor, false, &storage));
  values_fill(data, storage, tensor->layout.extent);
  return operand_close(tensor, true);
}

weir_status operand_poison(operand *tensor) {
  void *storage;
  TRY(operand_open(tensor, false, &storage));
  values_poison(storage, operand_bytes(tensor));
  return operand_close(tensor, true);
}
