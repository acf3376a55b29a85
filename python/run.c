/* weir.run, which makes a Python function the kernel of an op. */
#include "run.h"

#include "operands.h"

static PyTypeObject *call_type;

typedef struct launch {
  PyObject *function;
  PyObject *given[2];                 /* These are tuples of the inputs and of the outputs. */
  PyObject *type, *value, *traceback; /* What the function raised is kept here. */
} launch;

/* Makes a tuple with a View for each of `given`. */
static PyObject *lend(PyObject *given, const weir_view *views, bool is_writable) {
  Py_ssize_t count = PyTuple_Size(given);
  PyObject *tuple = PyTuple_New(count);
  for (Py_ssize_t i = 0; tuple && i < count; i++) {
    view_object *view = object_new(view_type);
    if (!view) {
      Py_DECREF(tuple);
      return NULL;
    }
    view->view = &views[i];
    view->is_writable = is_writable;
    view->operand = Py_NewRef(PyTuple_GetItem(given, i));
    PyTuple_SetItem(tuple, i, &view->base);
  }
  return tuple;
}

static void expire(PyObject *views) {
  for (Py_ssize_t i = 0; views && i < PyTuple_Size(views); i++)
    ((view_object *)PyTuple_GetItem(views, i))->view = NULL;
}

/* The stream counts as borrowed, since it may be another library's. */
static PyObject *lend_stream(weir_stream *handle) {
  stream_object *stream = stream_adopt(weir_stream_retain(handle));
  if (stream) stream->owner = Py_NewRef(Py_None);
  return (PyObject *)stream;
}

static PyObject *call_on_stream(PyObject *function, PyObject *call, weir_stream *stream) {
  static PyObject *call_on_gpu;
  weir_place place = weir_stream_place(stream);
  if (place.kind != WEIR_PLACE_CUDA) return PyObject_CallFunctionObjArgs(function, call, NULL);
  if (!call_on_gpu) {
    PyObject *module = PyImport_ImportModule("weir._launch");
    call_on_gpu = module ? PyObject_GetAttrString(module, "call_on_gpu") : NULL;
    Py_XDECREF(module);
  }
  return call_on_gpu ? PyObject_CallFunction(call_on_gpu, "OOiN", function, call, place.device,
                                             PyLong_FromVoidPtr(weir_stream_handle(stream)))
                     : NULL;
}

static bool call_function(const launch *self, const weir_op_call *op) {
  weir_stream *stream = weir_context_stream(op->context);
  PyObject *call = PyStructSequence_New(call_type);
  if (!call) return false;
  PyObject *inputs = lend(self->given[0], op->inputs, false);
  PyObject *outputs = inputs ? lend(self->given[1], op->outputs, true) : NULL;
  PyObject *lent_stream = outputs ? lend_stream(stream) : NULL;
  PyStructSequence_SetItem(call, 0, inputs);
  PyStructSequence_SetItem(call, 1, outputs);
  PyStructSequence_SetItem(call, 2, lent_stream);
  PyObject *result = lent_stream ? call_on_stream(self->function, call, stream) : NULL;
  if (result && result != Py_None && PyObject_HasAttrString(result, "throw")) {
    Py_CLEAR(result);
    PyErr_SetString(PyExc_TypeError,
                    "the function is a coroutine or a generator, so it did nothing");
  }
  expire(inputs);
  expire(outputs);
  Py_XDECREF(result);
  Py_DECREF(call);
  return result != NULL;
}

static weir_status kernel(const weir_op_call *op) {
  launch *self = *(launch *const *)op->args;
  PyGILState_STATE state = PyGILState_Ensure();
  weir_status status = WEIR_OK;
  if (!call_function(self, op)) {
    PyErr_Fetch(&self->type, &self->value, &self->traceback);
    status = weir_fail(WEIR_ERROR_KERNEL, "the function raised an exception");
  }
  PyGILState_Release(state);
  return status;
}

static bool run_op(launch *self, operands *set) {
  weir_op op = {sizeof op,
                "weir.run",
                kernel,
                kernel,
                (int)PyTuple_Size(self->given[0]),
                (int)PyTuple_Size(self->given[1]),
                sizeof(launch *),
                .on_caller = true};
  weir_tensor *tensors[WEIR_MAX_OPERANDS];
  for (int i = 0; i < op.input_count + op.output_count; i++) {
    int side = i >= op.input_count;
    PyObject *given = PyTuple_GetItem(self->given[side], side ? i - op.input_count : i);
    if (!operands_add(set, given, side ? OPERAND_WRITTEN : OPERAND_READ)) return false;
    tensors[i] = set->items[i].handle;
  }
  if (!reservation_await(&set->use) || !operands_take(set)) return false;
  weir_status status = WITHOUT_GIL(weir_op_run(set->ctx, &op, (const weir_tensor **)tensors,
                                               tensors + op.input_count, (const void *)&self));
  if (!self->type) return succeeded(status);
  set->may_have_written = true;
  PyErr_Restore(self->type, self->value, self->traceback);
  return false;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                     PyObject *keywords) {
  static const signature form = {"run", 1, 4, {"function", "inputs", "outputs", "ctx"}};
  PyObject *given[MAX_PARAMETERS];
  weir_context *ctx = NULL;
  if (!match_arguments(&form, args, count, keywords, given) ||
      (given[3] && !read_context(given[3], &ctx)))
    return NULL;
  if (!PyCallable_Check(given[0])) return none_if(wrong_type("a function", given[0]));
  launch self = {.function = given[0]};
  bool ok = true;
  for (int i = 0; ok && i < 2; i++)
    ok = (self.given[i] = given[1 + i] ? as_batch(given[1 + i]) : PyTuple_New(0)) != NULL;
  Py_ssize_t total = ok ? PyTuple_Size(self.given[0]) + PyTuple_Size(self.given[1]) : 0;
  if (total > WEIR_MAX_OPERANDS)
    ok = succeeded(weir_fail(WEIR_ERROR_INVALID, "%zd tensors are too many: an op takes at most %d",
                             total, WEIR_MAX_OPERANDS));
  operands set;
  if (ok) ok = operands_finish(&set, operands_start(&set, total, ctx) && run_op(&self, &set));
  Py_XDECREF(self.given[0]);
  Py_XDECREF(self.given[1]);
  return none_if(ok);
}

bool run_add(PyObject *module) {
  static PyStructSequence_Field fields[] = {
      {"inputs", "A View of each input."},
      {"outputs", "A View of each output."},
      {"stream", "The Stream on which the function queues its GPU work."},
      {0},
  };
  static PyStructSequence_Desc call = {"weir.Call", "What weir.run gives its function.", fields, 3};
  static PyMethodDef functions[] = {
      FAST_CALL("run", run,
                "run(function, inputs=(), outputs=(), ctx=None)\n--\n\n"
                "Call function(call) on this thread, as an op that reads `inputs` and overwrites\n"
                "`outputs`. On a GPU it queues its work on call.stream, which is PyTorch's and\n"
                "CuPy's current stream meanwhile."),
      {0},
  };
  call_type = PyStructSequence_NewType(&call);
  return call_type && PyModule_AddType(module, call_type) == 0 &&
         PyModule_AddFunctions(module, functions) == 0;
}
