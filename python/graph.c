/* The Graph type. */
#include "producer.h"

typedef enum graph_state { UNUSED, CAPTURING, ENDED } graph_state;

typedef struct graph_object {
  PyObject base;
  context_object *context;
  graph_state state;
  weir_graph *handle; /* set once, when a capture succeeds */
  PyObject *written;  /* the PyTorch tensors that a replay changes, by their ids */
  struct graph_object *next_capturing;
} graph_object;

static graph_object *capturing;

static bool records(const graph_object *self, const weir_context *ctx) {
  return ctx ? ctx == self->context->handle : context_is_current(self->context);
}

bool graph_capturing(const weir_context *ctx) {
  for (const graph_object *self = capturing; self; self = self->next_capturing)
    if (records(self, ctx)) return true;
  return false;
}

bool graph_note_write(const weir_context *ctx, PyObject *torch_tensor) {
  PyObject *id = PyLong_FromVoidPtr(torch_tensor);
  bool ok = id != NULL;
  for (const graph_object *self = capturing; ok && self; self = self->next_capturing)
    ok = !records(self, ctx) || PyDict_SetItem(self->written, id, torch_tensor) == 0;
  Py_XDECREF(id);
  return ok;
}

static weir_status end_capture(graph_object *self, weir_graph **out) {
  graph_object **link = &capturing;
  while (*link != self) link = &(*link)->next_capturing;
  *link = self->next_capturing;
  self->state = ENDED;
  return WITHOUT_GIL(weir_graph_end(self->context->handle, out));
}

static PyObject *graph_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"ctx", NULL};
  PyObject *context;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!:Graph", names, context_type, &context))
    return NULL;
  graph_object *self = object_new(type);
  if (!self) return NULL;
  self->context = (context_object *)Py_NewRef(context);
  self->written = PyDict_New();
  if (!self->written) Py_CLEAR(self);
  return (PyObject *)self;
}

static void abandon_capture(graph_object *self) {
  weir_graph *graph;
  if (end_capture(self, &graph) == WEIR_OK) weir_graph_release(graph);
}

static int graph_traverse(graph_object *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(&self->base));
  Py_VISIT(self->context);
  Py_VISIT(self->written);
  return 0;
}

static void graph_free(graph_object *self) {
  PyObject_GC_UnTrack(self);
  if (self->state == CAPTURING) WITHOUT_EXCEPTION(abandon_capture(self));
  WITHOUT_EXCEPTION(weir_graph_release(self->handle));
  Py_XDECREF(self->written);
  Py_DECREF(self->context);
  object_free(&self->base);
}

static PyObject *refuse(const char *message) {
  return none_if(succeeded(weir_fail(WEIR_ERROR_STATE, "%s", message)));
}

static PyObject *graph_enter(PyObject *object, PyObject *Py_UNUSED(unused)) {
  graph_object *self = (graph_object *)object;
  if (self->state != UNUSED) return refuse("a graph captures once: make a new one");
  if (!succeeded(weir_graph_begin(self->context->handle))) return NULL;
  self->state = CAPTURING;
  self->next_capturing = capturing;
  capturing = self;
  if (context_enter(self->context)) return Py_NewRef(object);
  abandon_capture(self);
  return NULL;
}

static PyObject *graph_exit(PyObject *object, PyObject *args) {
  graph_object *self = (graph_object *)object;
  PyObject *raised, *value, *traceback;
  if (!PyArg_ParseTuple(args, "OOO:__exit__", &raised, &value, &traceback)) return NULL;
  if (self->state != CAPTURING) return refuse("this graph is not capturing");
  if (!context_leave(self->context)) return NULL;
  if (raised != Py_None) {
    abandon_capture(self);
    Py_RETURN_NONE;
  }
  weir_graph *graph;
  if (!succeeded(end_capture(self, &graph))) return NULL;
  self->handle = graph;
  Py_RETURN_NONE;
}

static bool note_replay(const graph_object *self) {
  if (PyDict_Size(self->written) == 0) return true;
  PyObject *list = PyDict_Values(self->written), *tensors = list ? PyList_AsTuple(list) : NULL;
  bool ok = tensors && torch_note_writes(tensors);
  Py_XDECREF(tensors);
  Py_XDECREF(list);
  return ok;
}

static PyObject *graph_replay(PyObject *object, PyObject *Py_UNUSED(unused)) {
  const graph_object *self = (graph_object *)object;
  if (!self->handle)
    return refuse("a graph can be replayed only after its `with` block has succeeded");
  return none_if(succeeded(WITHOUT_GIL(weir_graph_replay(self->handle))) && note_replay(self));
}

static PyObject *graph_repr(const graph_object *self) {
  static const char *const states[] = {
      [UNUSED] = "not captured", [CAPTURING] = "capturing", [ENDED] = "failed"};
  weir_place_text place = weir_place_name(weir_context_place(self->context->handle));
  return PyUnicode_FromFormat("<weir.Graph on %s, %s>", place.text,
                              self->handle ? "captured" : states[self->state]);
}

static PyMethodDef methods[] = {
    {"replay", graph_replay, METH_NOARGS,
     "replay($self, /)\n--\n\nQueue the captured work, ordered as if its calls were made now."},
    {"__enter__", graph_enter, METH_NOARGS,
     "__enter__($self, /)\n--\n\nBegin the capture, and make the graph's context current."},
    {"__exit__", graph_exit, METH_VARARGS,
     "__exit__($self, /, *args)\n--\n\nEnd the capture. After an exception it is discarded."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Graph(ctx)\n--\n\n"
                "A CUDA graph. Inside `with graph:`, copies and ops on `ctx` are recorded instead\n"
                "of run, and no other thread may use `ctx`. The graph keeps their memory alive."},
    {Py_tp_new, graph_new},
    {Py_tp_traverse, graph_traverse},
    {Py_tp_dealloc, graph_free},
    {Py_tp_repr, graph_repr},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec graph_spec = {"weir.Graph", sizeof(graph_object), 0,
                          Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_GC, slots};
