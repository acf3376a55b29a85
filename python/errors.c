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
