/* Reads Python arguments into C values. */
#include "producer.h"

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

/* A torch.device without an index means PyTorch's current GPU. */
static bool read_torch_device(PyObject *device, weir_place *out) {
  PyObject *name = PyObject_Str(device);
  bool ok = name && (PyUnicode_CompareWithASCIIString(name, "cuda") == 0 && torch_uses_cuda()
                         ? torch_current_gpu(out)
                     : PyUnicode_CompareWithASCIIString(name, "cpu:0") == 0
                         ? succeeded(weir_place_parse("cpu", out))
                         : read_place(name, out));
  Py_XDECREF(name);
  return ok;
}

int read_place(PyObject *given, void *out) {
  if (PyIndex_Check(given) && !PyBool_Check(given)) {
    int device;
    if (!PyArg_Parse(given, "i", &device)) return false;
    *(weir_place *)out = weir_cuda(device);
    return true;
  }
  if (!PyUnicode_Check(given))
    return is_loaded_subtype(Py_TYPE(given), "torch", "device")
               ? read_torch_device(given, out)
               : wrong_type(
                     "a place such as 'cpu', 'pinned' or 'cuda:0', a GPU's index or a torch.device",
                     given);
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

/* NumPy's dtypes and scalar types count, and so do types that stand for one, as JAX's do. */
static bool is_numpy_dtype(PyObject *given) {
  if (!PyType_Check(given)) return is_loaded_subtype(Py_TYPE(given), "numpy", "dtype");
  if (is_loaded_subtype((PyTypeObject *)given, "numpy", "generic")) return true;
  PyObject *dtype = PyObject_GetAttrString(given, "dtype");
  PyErr_Clear();
  bool stands_for_one = dtype && is_loaded_subtype(Py_TYPE(dtype), "numpy", "dtype");
  Py_XDECREF(dtype);
  return stands_for_one;
}

/* Both libraries print a dtype as weir names it, unless its bytes are swapped. */
static PyObject *dtype_name(PyObject *given) {
  if (PyUnicode_Check(given)) return Py_NewRef(given);
  bool is_torch = is_loaded_subtype(Py_TYPE(given), "torch", "dtype");
  if (!is_torch && !is_numpy_dtype(given))
    return none_if(
        wrong_type("a dtype's name, such as 'float32', or NumPy's or PyTorch's dtype", given));
  PyObject *dtype_class = is_torch ? NULL : loaded("numpy", "dtype");
  PyObject *object =
      dtype_class ? PyObject_CallFunctionObjArgs(dtype_class, given, NULL) : Py_NewRef(given);
  PyObject *printed = object ? PyObject_Str(object) : NULL;
  PyObject *name = printed ? PyObject_CallMethod(printed, "removeprefix", "s", "torch.") : NULL;
  Py_XDECREF(printed);
  Py_XDECREF(object);
  Py_XDECREF(dtype_class);
  return name;
}

int read_dtype(PyObject *given, void *out) {
  *(weir_dtype *)out = WEIR_DTYPE_NONE;
  if (given == Py_None) return true;
  PyObject *name = dtype_name(given);
  const char *text = name ? read_text(name) : NULL;
  bool ok = text && succeeded(weir_dtype_parse(text, out));
  Py_XDECREF(name);
  return ok;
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

/* A Tensor or an array would be iterated, and give a batch that nobody meant. */
PyObject *as_batch(PyObject *given) {
  if (PyList_CheckExact(given) || PyTuple_CheckExact(given) ||
      !PyObject_HasAttrString(given, "__dlpack__"))
    return PySequence_Tuple(given);
  wrong_type("a list of tensors", given);
  return NULL;
}
