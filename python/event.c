/* The Event type. */
#include "binding.h"

#include <string.h>

typedef struct event_object {
  PyObject base;
  weir_event *handle; /* NULL until the event has a place */
  weir_place place;
  unsigned flags;
} event_object;

static bool bind(event_object *self, weir_place place) {
  if (self->handle) return true;
  weir_event *handle;
  if (!succeeded(WITHOUT_GIL(weir_event_create(place, self->flags, &handle)))) return false;
  if (self->handle) { /* another thread was first */
    weir_event_release(handle);
    return true;
  }
  self->handle = handle;
  self->place = place.kind == WEIR_PLACE_CUDA ? place : weir_cpu();
  return true;
}

static PyObject *event_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"device", "enable_timing", "blocking", "interprocess", NULL};
  optional_place at = {false, current_gpu()};
  int timing = 0, blocking = 0, interprocess = 0;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&$ppp:Event", names, read_optional_place, &at,
                                   &timing, &blocking, &interprocess))
    return NULL;
  event_object *self = object_new(type);
  if (!self) return NULL;
  self->flags = (timing ? WEIR_EVENT_TIMING : 0) | (blocking ? WEIR_EVENT_BLOCKING : 0) |
                (interprocess ? WEIR_EVENT_INTERPROCESS : 0);
  if ((at.given || interprocess) && !bind(self, at.place)) Py_CLEAR(self);
  return (PyObject *)self;
}

static void event_free(event_object *self) {
  weir_event_release(self->handle);
  object_free(&self->base);
}

static weir_event *handle_of(PyObject *self) { return ((event_object *)self)->handle; }

static bool is_event(PyObject *given) {
  return Py_IS_TYPE(given, event_type) || wrong_type("a weir.Event", given);
}

bool event_record_on(PyObject *event, stream_object *stream) {
  return is_event(event) && bind((event_object *)event, weir_stream_place(stream->handle)) &&
         succeeded(WITHOUT_GIL(weir_event_record(handle_of(event), stream->handle)));
}

bool event_hold(PyObject *event, stream_object *stream) {
  return is_event(event) &&
         (!handle_of(event) ||
          succeeded(WITHOUT_GIL(weir_stream_wait_event(stream->handle, handle_of(event)))));
}

static stream_object *stream_or_current(PyObject *given, weir_place place) {
  if (given != Py_None) return as_stream(given, place);
  context_object *context = current_context(place);
  if (!context) return NULL;
  stream_object *stream = context->stream;
  Py_INCREF(stream);
  Py_DECREF(context);
  return stream;
}

static PyObject *event_record(event_object *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"stream", NULL};
  PyObject *given = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:record", names, &given)) return NULL;
  stream_object *stream = stream_or_current(given, self->handle ? self->place : current_gpu());
  bool ok = stream && event_record_on(&self->base, stream);
  Py_XDECREF((PyObject *)stream);
  return none_if(ok);
}

static PyObject *event_query(PyObject *self, PyObject *Py_UNUSED(unused)) {
  bool done = true;
  if (handle_of(self) && !succeeded(WITHOUT_GIL(weir_event_query(handle_of(self), &done))))
    return NULL;
  return PyBool_FromLong(done);
}

static PyObject *event_synchronize(PyObject *self, PyObject *Py_UNUSED(unused)) {
  const event_object *event = (event_object *)self;
  bool spins = event->place.kind == WEIR_PLACE_CUDA && !(event->flags & WEIR_EVENT_BLOCKING);
  return none_if(!event->handle || (await_event(event->handle, spins) &&
                                    succeeded(WITHOUT_GIL(weir_event_synchronize(event->handle)))));
}

static PyObject *event_elapsed_time(PyObject *self, PyObject *end) {
  if (!is_event(end)) return NULL;
  double milliseconds = 0;
  weir_status status =
      handle_of(self) && handle_of(end)
          ? WITHOUT_GIL(weir_event_elapsed(handle_of(self), handle_of(end), &milliseconds))
          : weir_fail(WEIR_ERROR_STATE, "both events must have been recorded");
  return succeeded(status) ? PyFloat_FromDouble(milliseconds) : NULL;
}

static PyObject *event_ipc_handle(PyObject *self, PyObject *Py_UNUSED(unused)) {
  weir_event_handle handle;
  weir_status status =
      ((event_object *)self)->flags & WEIR_EVENT_INTERPROCESS
          ? WITHOUT_GIL(weir_event_export(handle_of(self), &handle))
          : weir_fail(WEIR_ERROR_INVALID, "only an event made with interprocess=True has a handle");
  return succeeded(status) ? PyBytes_FromStringAndSize(handle.bytes, sizeof handle.bytes) : NULL;
}

static weir_status open_handle(weir_place place, const char *bytes, Py_ssize_t size,
                               weir_event **out) {
  weir_event_handle handle;
  if (size != sizeof handle.bytes)
    return weir_fail(WEIR_ERROR_INVALID, "an event's handle has %zu bytes, not %zd",
                     sizeof handle.bytes, size);
  memcpy(handle.bytes, bytes, sizeof handle.bytes);
  return weir_event_import(place, &handle, out);
}

static PyObject *event_from_ipc_handle(PyObject *Py_UNUSED(type), PyObject *args,
                                       PyObject *keywords) {
  static char *names[] = {"device", "handle", NULL};
  weir_place place;
  const char *bytes;
  Py_ssize_t size;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&y#:from_ipc_handle", names, read_device,
                                   &place, &bytes, &size))
    return NULL;
  event_object *self = object_new(event_type);
  if (!self) return NULL;
  self->place = place;
  self->flags = WEIR_EVENT_INTERPROCESS;
  if (!succeeded(WITHOUT_GIL(open_handle(place, bytes, size, &self->handle)))) Py_CLEAR(self);
  return (PyObject *)self;
}

static PyObject *get_place(PyObject *self, void *Py_UNUSED(closure)) {
  if (!handle_of(self)) Py_RETURN_NONE;
  return place_to_string(((event_object *)self)->place);
}

static PyObject *event_repr(const event_object *self) {
  weir_place_text place = weir_place_name(self->place);
  return PyUnicode_FromFormat("<weir.Event %s%s%s%s%s>", self->handle ? "on " : "not yet recorded",
                              self->handle ? place.text : "",
                              self->flags & WEIR_EVENT_TIMING ? ", timing" : "",
                              self->flags & WEIR_EVENT_BLOCKING ? ", blocking" : "",
                              self->flags & WEIR_EVENT_INTERPROCESS ? ", interprocess" : "");
}

static PyGetSetDef properties[] = {
    {"place", get_place, NULL, "'cpu' or 'cuda:N'; None until the event has one.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    WITH_KEYWORDS("record", event_record,
                  "record($self, stream=None)\n--\n\n"
                  "Move the event to the end of what `stream`, or the current stream, has queued."),
    {"query", event_query, METH_NOARGS,
     "query($self, /)\n--\n\nTell whether the work before the last record is done."},
    {"synchronize", event_synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nWait for the work before the last record."},
    {"elapsed_time", event_elapsed_time, METH_O,
     "elapsed_time($self, end, /)\n--\n\n"
     "The milliseconds until `end`. Both must have timing enabled, and be done."},
    {"ipc_handle", event_ipc_handle, METH_NOARGS,
     "ipc_handle($self, /)\n--\n\n"
     "The 64 bytes with which another process opens this interprocess event."},
    {"from_ipc_handle", (PyCFunction)(void (*)(void))event_from_ipc_handle,
     METH_VARARGS | METH_KEYWORDS | METH_CLASS,
     "from_ipc_handle($type, device, handle)\n--\n\n"
     "Open another process's event, which must outlive its use here."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Event(device=None, *, enable_timing=False, blocking=False, interprocess=False)"
                "\n--\n\n"
                "A point in a stream, to wait for or to time. Without a device it takes that of\n"
                "its first record, or the current GPU if it is interprocess. With `blocking`,\n"
                "synchronize sleeps instead of spinning."},
    {Py_tp_new, event_new},
    {Py_tp_dealloc, event_free},
    {Py_tp_repr, event_repr},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec event_spec = {"weir.Event", sizeof(event_object), 0, Py_TPFLAGS_IMMUTABLETYPE, slots};
