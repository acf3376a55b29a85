/* The Graph type. */
#include "binding.h"

typedef enum graph_state { UNUSED, CAPTURING, ENDED } graph_state;

typedef struct graph_object {
  PyObject base;
  context_object *context;
  graph_state state;
  weir_graph *handle; /* set once, when a capture succeeds */
} graph_object;

static PyObject *graph_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"ctx", NULL};
  PyObject *context;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!:Graph", names, context_type, &context))
    return NULL;
  graph_object *self = object_new(type);
  if (self) self->context = (context_object *)Py_NewRef(context);
  return (PyObject *)self;
}

static void abandon_capture(graph_object *self) {
  weir_graph *graph;
  self->state = ENDED;
  if (WITHOUT_GIL(weir_graph_end(self->context->handle, &graph)) == WEIR_OK)
    weir_graph_release(graph);
}

static int graph_traverse(graph_object *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(&self->base));
  Py_VISIT(self->context);
  return 0;
}

static void graph_free(graph_object *self) {
  PyObject_GC_UnTrack(self);
  PyObject *type, *value, *traceback; /* deleters may run, as when a tensor is freed */
  PyErr_Fetch(&type, &value, &traceback);
  if (self->state == CAPTURING) abandon_capture(self);
  weir_graph_release(self->handle);
  PyErr_Restore(type, value, traceback);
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
  self->state = ENDED;
  weir_graph *graph;
  if (!succeeded(WITHOUT_GIL(weir_graph_end(self->context->handle, &graph)))) return NULL;
  self->handle = graph;
  Py_RETURN_NONE;
}

static PyObject *graph_replay(PyObject *object, PyObject *Py_UNUSED(unused)) {
  weir_graph *graph = ((graph_object *)object)->handle;
  if (!graph) return refuse("a graph can be replayed only after its `with` block has succeeded");
  return none_if(succeeded(WITHOUT_GIL(weir_graph_replay(graph))));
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
