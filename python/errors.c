/* Raises the library's statuses as exceptions. */
#include "binding.h"

#include <string.h>

PyObject *error_type, *export_error_type;

static bool add_error(PyObject *module, const char *name, const char *doc, PyObject *bases,
                      PyObject **type) {
  *type = PyErr_NewExceptionWithDoc(name, doc, bases, NULL);
  return *type && PyModule_AddType(module, (PyTypeObject *)*type) == 0;
}

bool errors_add(PyObject *module) {
  if (!add_error(module, "weir.Error",
                 "A weir call failed. `status` names the kind, such as 'invalid argument'.",
                 PyExc_RuntimeError, &error_type))
    return false;
  PyObject *bases = PyTuple_Pack(2, error_type, PyExc_BufferError);
  bool ok = bases && add_error(module, "weir.ExportError",
                               "__dlpack__ failed. It is a BufferError too, as DLPack asks.", bases,
                               &export_error_type);
  Py_XDECREF(bases);
  return ok;
}

void raise_failure(weir_status status, PyObject *type) {
  const char *text = weir_last_error(); /* may be cut inside a character */
  PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
  PyObject *error = message ? PyObject_CallFunctionObjArgs(type, message, NULL) : NULL;
  PyObject *name = error ? PyUnicode_FromString(weir_status_name(status)) : NULL;
  if (name && PyObject_SetAttrString(error, "status", name) == 0) PyErr_SetObject(type, error);
  Py_XDECREF(name);
  Py_XDECREF(error);
  Py_XDECREF(message);
}

bool wrong_type(const char *what, PyObject *given) {
  PyErr_Format(PyExc_TypeError, "expected %s, not %R", what, Py_TYPE(given));
  return false;
}

/* Gives the pending exception the message that `reword` makes of its own, unless that is NULL.
 * Exceptions that hold more than a message are left alone. */
static void reword_exception(PyObject *(*reword)(PyObject *message, const void *with),
                             const void *with) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  PyObject *args = PyObject_GetAttrString(error, "args"), *message = NULL;
  PyObject *reworded = args && PyArg_ParseTuple(args, "U", &message) ? reword(message, with) : NULL;
  PyObject *new_args = reworded ? PyTuple_Pack(1, reworded) : NULL;
  if (new_args) PyObject_SetAttrString(error, "args", new_args);
  PyErr_Clear();
  Py_XDECREF(new_args);
  Py_XDECREF(reworded);
  Py_XDECREF(args);
  PyErr_Restore(type, error, traceback);
}

static PyObject *with_pair(PyObject *message, const void *index) {
  return PyUnicode_FromFormat("pair %zd: %U", *(const Py_ssize_t *)index, message);
}

bool blame_pair(Py_ssize_t index) {
  reword_exception(with_pair, &index);
  return false;
}

static PyObject *with_list(PyObject *message, const void *list) {
  static const char pair[] = "pair ";
  const char *text = PyUnicode_AsUTF8AndSize(message, NULL);
  if (!text || strncmp(text, pair, strlen(pair)) != 0) return NULL;
  char *rest;
  long index = strtol(text + strlen(pair), &rest, 10);
  return PyUnicode_FromFormat("%s[%ld]%s", (const char *)list, index, rest);
}

void rename_pair(const char *list) { reword_exception(with_list, list); }
