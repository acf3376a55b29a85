/* The Context type. */
#include "binding.h"

context_object *context_adopt(weir_context *handle, stream_object *stream) {
  context_object *self = stream ? object_new(context_type) : NULL;
  if (self) {
    self->handle = handle;
    self->stream = stream;
  } else {
    weir_context_release(handle);
    Py_XDECREF((PyObject *)stream);
  }
  return self;
}

static weir_status create_on(const stream_object *stream, optional_place at, weir_context **out) {
  weir_place have = weir_stream_place(stream->handle);
  weir_place want = at.place.kind == WEIR_PLACE_PINNED ? weir_cpu() : at.place;
  if (!at.given || weir_place_equal(have, want)) return weir_context_create_on(stream->handle, out);
  return weir_fail(WEIR_ERROR_INVALID, "a context of %s can't use a stream of %s",
                   weir_place_name(want).text, weir_place_name(have).text);
}

static PyObject *context_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords) {
  static char *names[] = {"place", "stream", NULL};
  optional_place at = {false, current_gpu()};
  PyObject *given = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&O:Context", names, read_optional_place, &at,
                                   &given))
    return NULL;
  stream_object *stream =
      given == Py_None ? stream_create(at.place, WEIR_PRIORITY_NORMAL) : as_stream(given, at.place);
  if (!stream) return NULL;
  weir_context *handle = NULL;
  if (succeeded(create_on(stream, at, &handle))) return (PyObject *)context_adopt(handle, stream);
  Py_DECREF(stream);
  return NULL;
}

static int context_traverse(context_object *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(&self->base));
  Py_VISIT(self->stream);
  return 0;
}

static void context_free(context_object *self) {
  PyObject_GC_UnTrack(self);
  weir_context_release(self->handle);
  Py_DECREF(self->stream);
  object_free(&self->base);
}

static PyObject *context_repr(const context_object *self) {
  return PyUnicode_FromFormat("<weir.Context of %R>", self->stream);
}

static PyObject *get_place(PyObject *self, void *Py_UNUSED(closure)) {
  return place_to_string(weir_context_place(((context_object *)self)->handle));
}

static PyObject *get_stream(PyObject *self, void *Py_UNUSED(closure)) {
  return Py_NewRef(&((context_object *)self)->stream->base);
}

static PyObject *context_synchronize(PyObject *self, PyObject *Py_UNUSED(unused)) {
  weir_context *handle = ((context_object *)self)->handle;
  return none_if(await_stream(weir_context_stream(handle)) &&
                 succeeded(WITHOUT_GIL(weir_context_synchronize(handle))));
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused)) {
  return context_enter((context_object *)self) ? Py_NewRef(self) : NULL;
}

static PyObject *leave(PyObject *self, PyObject *Py_UNUSED(args)) {
  return none_if(context_leave((context_object *)self));
}

static PyGetSetDef properties[] = {
    {"place", get_place, NULL, "'cpu' or 'cuda:N'.", NULL},
    {"stream", get_stream, NULL, "The Stream on which its work is queued.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"synchronize", context_synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nWait for all queued work, and raise if a write failed."},
    {"__enter__", enter, METH_NOARGS,
     "__enter__($self, /)\n--\n\nMake this the thread's current context on its device."},
    {"__exit__", leave, METH_VARARGS,
     "__exit__($self, /, *args)\n--\n\nGo back to the context before, without waiting."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Context(place=None, stream=None)\n--\n\n"
                "One device's stream and resources; by default, the current GPU's. `stream` is a\n"
                "weir.Stream, an integer cudaStream_t, or an object with __cuda_stream__, which\n"
                "the context keeps alive. Inside `with ctx:`, this thread's calls on that device\n"
                "use it unless they name another."},
    {Py_tp_new, context_new},
    {Py_tp_traverse, context_traverse},
    {Py_tp_dealloc, context_free},
    {Py_tp_repr, context_repr},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec context_spec = {"weir.Context", sizeof(context_object), 0,
                            Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_GC, slots};
