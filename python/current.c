/* Each thread's current contexts. The library knows only the innermost of each device; the list
 * here has all that the thread has entered, and keeps their borrowed streams alive. */
#include "binding.h"

/* Lends this thread's list, or NULL if it has none. Sets no exception. */
static PyObject *entered(void) {
  PyObject *locals = PyThreadState_GetDict();
  return locals ? PyDict_GetItem(locals, (PyObject *)context_type) : NULL;
}

static Py_ssize_t length(PyObject *list) { return list ? PyList_Size(list) : 0; }

static context_object *entry(PyObject *list, Py_ssize_t index) {
  return (context_object *)PyList_GetItem(list, index);
}

static context_object *innermost(weir_place place) {
  PyObject *list = entered();
  for (Py_ssize_t i = length(list) - 1; i >= 0; i--)
    if (weir_place_equal(weir_context_place(entry(list, i)->handle), place)) return entry(list, i);
  return NULL;
}

bool context_is_current(const context_object *context) {
  return innermost(weir_context_place(context->handle)) == context;
}

weir_place current_gpu(void) {
  PyObject *list = entered();
  for (Py_ssize_t i = length(list) - 1; i >= 0; i--) {
    weir_place place = weir_context_place(entry(list, i)->handle);
    if (place.kind == WEIR_PLACE_CUDA) return place;
  }
  return weir_cuda(0);
}

static PyObject *start_list(void) {
  PyObject *locals = PyThreadState_GetDict();
  PyObject *list = locals ? PyList_New(0) : PyErr_NoMemory();
  bool ok = list && PyDict_SetItem(locals, (PyObject *)context_type, list) == 0;
  Py_XDECREF(list);
  return ok ? list : NULL;
}

static weir_status tell_library(weir_place place) {
  const context_object *context = innermost(place);
  return weir_context_set_current(place, context ? context->handle : NULL);
}

bool context_enter(context_object *context) {
  PyObject *list = entered() ? entered() : start_list();
  if (!list || PyList_Append(list, &context->base) < 0) return false;
  weir_status status = tell_library(weir_context_place(context->handle));
  if (status != WEIR_OK) PySequence_DelItem(list, length(list) - 1);
  return succeeded(status);
}

/* Generators and coroutines may leave their contexts in any order. */
bool context_leave(context_object *context) {
  PyObject *list = entered();
  for (Py_ssize_t i = length(list) - 1; i >= 0; i--)
    if (entry(list, i) == context)
      return PySequence_DelItem(list, i) == 0 &&
             succeeded(tell_library(weir_context_place(context->handle)));
  return succeeded(weir_fail(WEIR_ERROR_STATE, "this thread has not entered this context"));
}

/* A device's default context keeps one object, so that `is` and == hold between calls. */
static context_object *default_object(weir_context *handle) {
  static context_object *defaults[1 + WEIR_MAX_DEVICES];
  weir_place place = weir_context_place(handle);
  context_object **slot = &defaults[place.kind == WEIR_PLACE_CUDA ? 1 + place.device : 0];
  if (!*slot || (*slot)->handle != handle) /* a fork brings a new one */
    *slot = context_adopt(weir_context_retain(handle),
                          stream_adopt(weir_stream_retain(weir_context_stream(handle))));
  return *slot;
}

context_object *current_context(weir_place place) {
  weir_context *handle;
  if (!succeeded(WITHOUT_GIL(weir_context_current(place, &handle)))) return NULL;
  context_object *context = innermost(weir_context_place(handle));
  if (!context || context->handle != handle) context = default_object(handle);
  Py_XINCREF((PyObject *)context);
  return context;
}

static context_object *read_current(PyObject *args, PyObject *keywords, const char *format) {
  static char *names[] = {"device", NULL};
  weir_place place = current_gpu();
  if (!PyArg_ParseTupleAndKeywords(args, keywords, format, names, read_device, &place)) return NULL;
  return current_context(place);
}

static PyObject *get_context(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  return (PyObject *)read_current(args, keywords, "|O&:current_context");
}

static PyObject *get_stream(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  context_object *context = read_current(args, keywords, "|O&:current_stream");
  if (!context) return NULL;
  PyObject *stream = Py_NewRef(&context->stream->base);
  Py_DECREF(context);
  return stream;
}

static bool synchronize_device(weir_place place) {
  return await_device(place) && succeeded(WITHOUT_GIL(weir_device_synchronize(place)));
}

static bool has_gpu(void) {
  PyThreadState *thread = PyEval_SaveThread();
  int count = weir_device_count();
  PyEval_RestoreThread(thread);
  return count > 0;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  static char *names[] = {"device", NULL};
  optional_place at = {false, current_gpu()};
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&:synchronize", names, read_optional_place,
                                   &at))
    return NULL;
  if (at.given) return none_if(synchronize_device(at.place));
  return none_if(synchronize_device(weir_cpu()) && (!has_gpu() || synchronize_device(at.place)));
}

PyMethodDef current_functions[] = {
    WITH_KEYWORDS("current_context", get_context,
                  "current_context(device=None)\n--\n\n"
                  "This thread's innermost entered context on `device`, or else the default one.\n"
                  "None is the current GPU: that of the innermost CUDA context, or GPU 0."),
    WITH_KEYWORDS("current_stream", get_stream,
                  "current_stream(device=None)\n--\n\nThe stream of current_context(device)."),
    WITH_KEYWORDS("synchronize", synchronize,
                  "synchronize(device=None)\n--\n\n"
                  "Wait for everything queued on a GPU, or for every CPU stream if `device` is\n"
                  "'cpu'. None waits for the CPU streams and, if there is one, the current GPU."),
    {0},
};
