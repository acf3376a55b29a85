/* Gathers the tensors of one call, and lets them go afterwards. */
#include "operands.h"

#include "import.h"

bool operands_start(operands *self, Py_ssize_t capacity, weir_context *ctx) {
  bool few = capacity <= FEW_OPERANDS;
  self->items = few ? self->few_items : PyMem_New(operand, (size_t)capacity);
  self->tensors = few ? self->few_tensors : PyMem_New(tensor_object *, (size_t)capacity);
  self->count = self->written_count = 0;
  self->use = (reservation){self->tensors, 0};
  self->is_reserved = self->may_have_written = false;
  self->ctx = ctx;
  return (self->items && self->tensors) || PyErr_NoMemory();
}

bool operands_add(operands *self, PyObject *given, operand_role role) {
  operand item = {NULL, NULL, NULL};
  PyObject *torch_tensor;
  if (role == OPERAND_NEW && graph_capturing(self->ctx)) role = OPERAND_WRITTEN;
  if (Py_IS_TYPE(given, tensor_type)) {
    item.tensor = self->tensors[self->use.count++] = (tensor_object *)given;
    item.handle = item.tensor->handle;
    torch_tensor = item.tensor->torch_tensor;
  } else {
    /* A graph goes on using the memory after the call, and reads it anew at each replay. */
    bool is_brief = !graph_capturing(self->ctx);
    import_terms terms = {.is_brief = is_brief, .may_snapshot = is_brief && role == OPERAND_READ};
    terms.is_new = role == OPERAND_NEW;
    if (!import_array(given, &terms, &item.handle)) return false;
    torch_tensor = terms.producer.is_torch ? given : NULL;
  }
  item.written = role == OPERAND_WRITTEN ? torch_tensor : NULL;
  self->items[self->count++] = item;
  self->written_count += item.written != NULL;
  return !item.written || torch_check_write(item.written);
}

bool operands_take(operands *self) { return self->is_reserved = reservation_take(&self->use); }

static bool note_writes(const operands *self) {
  PyObject *tensors = PyTuple_New(self->written_count);
  bool ok = tensors != NULL, capturing = graph_capturing(self->ctx);
  for (Py_ssize_t i = 0, next = 0; ok && i < self->count; i++) {
    const operand *item = &self->items[i];
    if (!item->written) continue;
    PyTuple_SetItem(tensors, next++, Py_NewRef(item->written));
    /* A write to pageable memory is never recorded: it ran on another context. */
    if (capturing && weir_tensor_place(item->handle).kind != WEIR_PLACE_CPU)
      ok = graph_note_write(self->ctx, item->written);
  }
  ok = ok && torch_note_writes(tensors);
  Py_XDECREF(tensors);
  return ok;
}

/* Last first. In the other order malloc shrinks its heap after a large batch, and the next batch
 * spends more on page faults than on its imports. */
static void release_imports(const operands *self) {
  for (Py_ssize_t i = self->count - 1; i >= 0; i--)
    if (!self->items[i].tensor) weir_tensor_release(self->items[i].handle);
}

bool operands_finish(operands *self, bool ok) {
  if (self->is_reserved) reservation_end(&self->use);
  if (!ok && self->may_have_written && self->written_count > 0)
    WITHOUT_EXCEPTION(note_writes(self));
  ok = ok && (self->written_count == 0 || note_writes(self));
  if (ok)
    release_imports(self);
  else
    WITHOUT_EXCEPTION(release_imports(self));
  if (self->items != self->few_items) {
    PyMem_Free(self->items);
    PyMem_Free(self->tensors);
  }
  return ok;
}
