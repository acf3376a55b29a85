/* The Stream type. */
#include "binding.h"

static LIST_HEAD(, stream_object) live_streams;

stream_object *stream_adopt(weir_stream *handle) {
  stream_object *self = object_new(stream_type);
  if (!self) {
    weir_stream_release(handle);
    return NULL;
  }
  self->handle = handle;
  LIST_INSERT_HEAD(&live_streams, self, link);
  return self;
}

PyObject *streams_at(weir_place place) {
  PyObject *list = PyList_New(0);
  for (stream_object *self = LIST_FIRST(&live_streams); list && self; self = LIST_NEXT(self, link))
    if (!self->owner && weir_place_equal(weir_stream_place(self->handle), place) &&
        PyList_Append(list, &self->base) < 0)
      Py_CLEAR(list);
  return list;
}

stream_object *stream_create(weir_place place, weir_priority priority) {
  weir_stream *handle;
  if (!succeeded(WITHOUT_GIL(weir_stream_create(place, priority, &handle)))) return NULL;
  stream_object *self = stream_adopt(handle);
  if (self) self->priority = priority;
  return self;
}

static int read_address(PyObject *given, void *out) {
  if (!PyLong_Check(given) || PyBool_Check(given))
    return wrong_type("a stream: a weir.Stream, an integer handle, or an object with "
                      "__cuda_stream__",
                      given);
  *(void **)out = PyLong_AsVoidPtr(given);
  return !PyErr_Occurred();
}

static bool read_cuda_stream(PyObject *given, void **out) {
  if (!PyObject_HasAttrString(given, "__cuda_stream__")) return read_address(given, out);
  PyObject *pair = PyObject_CallMethod(given, "__cuda_stream__", NULL);
  int protocol = 0;
  bool ok = pair && PyArg_Parse(pair, "(iO&);__cuda_stream__ must return (version, handle)",
                                &protocol, read_address, out);
  Py_XDECREF(pair);
  return ok && (protocol == 0 ||
                succeeded(weir_fail(WEIR_ERROR_UNSUPPORTED,
                                    "__cuda_stream__ has version %d, but weir reads 0", protocol)));
}

stream_object *as_stream(PyObject *given, weir_place place) {
  if (Py_IS_TYPE(given, stream_type)) return (stream_object *)Py_NewRef(given);
  void *cuda_stream = NULL;
  weir_stream *handle;
  if (!read_cuda_stream(given, &cuda_stream) ||
      !succeeded(WITHOUT_GIL(weir_stream_borrow(place, cuda_stream, &handle))))
    return NULL;
  stream_object *self = stream_adopt(handle);
  if (self) self->owner = Py_NewRef(given);
  return self;
}

/* Takes the names, and CUDA's numbers. */
static int read_priority(PyObject *given, void *out) {
  bool is_name = PyUnicode_Check(given), is_number = PyLong_Check(given) && !PyBool_Check(given);
  long number = is_number ? PyLong_AsLong(given) : 1;
  if (number == -1 && PyErr_Occurred()) return false;
  bool high = number < 0 || (is_name && PyUnicode_CompareWithASCIIString(given, "high") == 0);
  *(weir_priority *)out = high ? WEIR_PRIORITY_HIGH : WEIR_PRIORITY_NORMAL;
  if (high || number == 0 || (is_name && PyUnicode_CompareWithASCIIString(given, "normal") == 0))
    return true;
  PyErr_Format(PyExc_ValueError, "priority is 'normal' (or 0) or 'high' (or -1), not %R", given);
  return false;
}

static PyObject *stream_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords) {
  static char *names[] = {"device", "priority", NULL};
  weir_place place = current_gpu();
  weir_priority priority = WEIR_PRIORITY_NORMAL;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&O&:Stream", names, read_device, &place,
                                   read_priority, &priority))
    return NULL;
  return (PyObject *)stream_create(place, priority);
}

static int stream_traverse(stream_object *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(&self->base));
  Py_VISIT(self->owner);
  return 0;
}

static void stream_free(stream_object *self) {
  PyObject_GC_UnTrack(self);
  LIST_REMOVE(self, link);
  weir_stream_release(self->handle);
  Py_XDECREF(self->owner);
  object_free(&self->base);
}

static weir_stream *handle_of(PyObject *self) { return ((stream_object *)self)->handle; }

static PyObject *get_place(PyObject *self, void *Py_UNUSED(closure)) {
  return place_to_string(weir_stream_place(handle_of(self)));
}

static PyObject *get_priority(PyObject *object, void *Py_UNUSED(closure)) {
  const stream_object *self = (stream_object *)object;
  if (self->owner) Py_RETURN_NONE;
  return PyUnicode_FromString(self->priority == WEIR_PRIORITY_HIGH ? "high" : "normal");
}

/* A CPU stream's 0 would be taken for CUDA's default stream. */
static PyObject *get_cuda_stream(PyObject *self, void *Py_UNUSED(closure)) {
  if (weir_stream_place(handle_of(self)).kind == WEIR_PLACE_CUDA)
    return PyLong_FromVoidPtr(weir_stream_handle(handle_of(self)));
  return none_if(succeeded(weir_fail(WEIR_ERROR_INVALID, "a cpu stream has no cudaStream_t")));
}

static PyObject *stream_protocol(PyObject *self, PyObject *Py_UNUSED(unused)) {
  return Py_BuildValue("(iN)", 0, get_cuda_stream(self, NULL));
}

static PyObject *stream_repr(PyObject *object) {
  const stream_object *self = (stream_object *)object;
  weir_place place = weir_stream_place(self->handle);
  weir_place_text name = weir_place_name(place);
  if (place.kind != WEIR_PLACE_CUDA) return PyUnicode_FromFormat("<weir.Stream on %s>", name.text);
  return PyUnicode_FromFormat("<weir.Stream on %s, cuda_stream=%zu%s>", name.text,
                              (size_t)weir_stream_handle(self->handle),
                              self->owner                            ? ", borrowed"
                              : self->priority == WEIR_PRIORITY_HIGH ? ", high priority"
                                                                     : "");
}

static PyObject *stream_query(PyObject *self, PyObject *Py_UNUSED(unused)) {
  bool done;
  if (!succeeded(WITHOUT_GIL(weir_stream_query(handle_of(self), &done)))) return NULL;
  return PyBool_FromLong(done);
}

static PyObject *stream_synchronize(PyObject *self, PyObject *Py_UNUSED(unused)) {
  return none_if(await_stream(handle_of(self)) &&
                 succeeded(WITHOUT_GIL(weir_stream_synchronize(handle_of(self)))));
}

static PyObject *stream_wait_stream(PyObject *self, PyObject *given) {
  weir_place place = weir_stream_place(handle_of(self));
  stream_object *other = as_stream(given, place.kind == WEIR_PLACE_CUDA ? place : current_gpu());
  if (!other) return NULL;
  bool ok = succeeded(WITHOUT_GIL(weir_stream_wait_stream(handle_of(self), other->handle)));
  Py_DECREF(other);
  return none_if(ok);
}

static PyObject *stream_wait_event(PyObject *self, PyObject *event) {
  return none_if(event_hold(event, (stream_object *)self));
}

static PyObject *stream_record_event(PyObject *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"event", NULL};
  PyObject *event = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:record_event", names, &event)) return NULL;
  event = event == Py_None ? PyObject_CallNoArgs((PyObject *)event_type) : Py_NewRef(event);
  if (event && !event_record_on(event, (stream_object *)self)) Py_CLEAR(event);
  return event;
}

static PyGetSetDef properties[] = {
    {"place", get_place, NULL, "'cpu' or 'cuda:N'.", NULL},
    {"priority", get_priority, NULL, "'normal' or 'high'; None if it is borrowed.", NULL},
    {"cuda_stream", get_cuda_stream, NULL, "The cudaStream_t, as an integer.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"query", stream_query, METH_NOARGS,
     "query($self, /)\n--\n\nTell whether all queued work is done, without waiting."},
    {"synchronize", stream_synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nWait for all queued work, and raise if a write failed."},
    {"wait_stream", stream_wait_stream, METH_O,
     "wait_stream($self, stream, /)\n--\n\nMake later work wait for what `stream` has queued."},
    {"wait_event", stream_wait_event, METH_O,
     "wait_event($self, event, /)\n--\n\nMake later work wait for the event's last record."},
    WITH_KEYWORDS("record_event", stream_record_event,
                  "record_event($self, event=None)\n--\n\n"
                  "Record `event`, or a new one, on this stream, and return it."),
    {"__cuda_stream__", stream_protocol, METH_NOARGS,
     "__cuda_stream__($self, /)\n--\n\nThe CUDA stream protocol: (0, cuda_stream)."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Stream(device=None, priority='normal')\n--\n\n"
                "An in-order queue on the CPU or a GPU; by default, on the current GPU.\n"
                "Tensors need none of its waits: they serve work that is queued outside weir."},
    {Py_tp_new, stream_new},
    {Py_tp_traverse, stream_traverse},
    {Py_tp_dealloc, stream_free},
    {Py_tp_repr, stream_repr},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec stream_spec = {"weir.Stream", sizeof(stream_object), 0,
                           Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_GC, slots};
