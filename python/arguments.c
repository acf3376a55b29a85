/* Reads Python arguments into C values. */
#include "binding.h"

#include <string.h>

static int find_parameter(const signature *form, PyObject *keyword) {
  for (int i = 0; i < MAX_PARAMETERS && form->names[i]; i++)
    if (form->names[i][0] && PyUnicode_CompareWithASCIIString(keyword, form->names[i]) == 0)
      return i;
  return -1;
}

bool match_arguments(const signature *form, PyObject *const *args, Py_ssize_t count,
                     PyObject *keywords, PyObject *out[MAX_PARAMETERS]) {
  for (int i = 0; i < MAX_PARAMETERS; i++) out[i] = i < count ? args[i] : NULL;
  if (count > form->positional) {
    PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments (%zd given)",
                 form->function, form->positional, count);
    return false;
  }
  for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++) {
    PyObject *keyword = PyTuple_GetItem(keywords, i);
    int index = find_parameter(form, keyword);
    if (index < 0 || out[index]) {
      PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", form->function,
                   index < 0 ? "an unexpected keyword" : "multiple values for", keyword);
      return false;
    }
    out[index] = args[count + i];
  }
  for (int i = 0; i < form->required; i++)
    if (!out[i]) {
      PyErr_Format(PyExc_TypeError, "%s() is missing required argument %d%s%s", form->function,
                   i + 1, form->names[i][0] ? ", " : "", form->names[i]);
      return false;
    }
  return true;
}

static const char *read_text(PyObject *string) {
  Py_ssize_t size;
  const char *text = PyUnicode_AsUTF8AndSize(string, &size);
  if (!text || strlen(text) == (size_t)size) return text;
  PyErr_SetString(PyExc_ValueError, "embedded null character");
  return NULL;
}

int read_place(PyObject *given, void *out) {
  if (PyIndex_Check(given) && !PyBool_Check(given)) {
    int device;
    if (!PyArg_Parse(given, "i", &device)) return false;
    *(weir_place *)out = weir_cuda(device);
    return true;
  }
  if (!PyUnicode_Check(given))
    return wrong_type("a place such as 'cpu', 'pinned' or 'cuda:0', or a GPU's index", given);
  const char *text = read_text(given);
  return text && succeeded(weir_place_parse(text, out));
}

int read_optional_place(PyObject *given, void *out) {
  optional_place *result = out;
  result->given = given != Py_None;
  return !result->given || read_place(given, &result->place);
}

int read_device(PyObject *given, void *out) {
  if (given != Py_None) return read_place(given, out);
  *(weir_place *)out = current_gpu();
  return true;
}

int read_dtype(PyObject *given, void *out) {
  *(weir_dtype *)out = WEIR_DTYPE_NONE;
  if (given == Py_None) return true;
  if (!PyUnicode_Check(given)) return wrong_type("a dtype's name, such as 'float32'", given);
  const char *text = read_text(given);
  return text && succeeded(weir_dtype_parse(text, out));
}

int read_context(PyObject *given, void *out) {
  if (given != Py_None && !Py_IS_TYPE(given, context_type))
    return wrong_type("a weir.Context or None", given);
  *(weir_context **)out = given == Py_None ? NULL : ((context_object *)given)->handle;
  return true;
}

static bool append_int(int_list *list, PyObject *given) {
  int64_t value = PyLong_AsLongLong(given);
  list->values[list->count++] = value;
  return value != -1 || !PyErr_Occurred();
}

static bool read_tuple(PyObject *tuple, int_list *list) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count > WEIR_MAX_RANK)
    return succeeded(weir_fail(WEIR_ERROR_INVALID, "%zd axes are too many: the highest rank is %d",
                               count, WEIR_MAX_RANK));
  while (list->count < count)
    if (!append_int(list, PyTuple_GetItem(tuple, list->count))) return false;
  return true;
}

/* An array without axes passes for a sequence, but has no length. */
static bool is_sequence(PyObject *given) {
  if (!PySequence_Check(given)) return false;
  if (PySequence_Size(given) >= 0) return true;
  PyErr_Clear();
  return false;
}

int read_ints(PyObject *given, void *out) {
  ((int_list *)out)->count = 0;
  if (!is_sequence(given)) return append_int(out, given);
  PyObject *tuple = PySequence_Tuple(given);
  bool ok = tuple && read_tuple(tuple, out);
  Py_XDECREF(tuple);
  return ok;
}

bool read_axes(const int_list *list, int axes[WEIR_MAX_RANK]) {
  for (int i = 0; i < list->count; i++) {
    axes[i] = (int)list->values[i];
    if (axes[i] != list->values[i])
      return succeeded(
          weir_fail(WEIR_ERROR_INVALID, "axis %lld is out of range", (long long)list->values[i]));
  }
  return true;
}

PyObject *place_to_string(weir_place place) {
  weir_place_text name = weir_place_name(place);
  return PyUnicode_FromString(name.text);
}
