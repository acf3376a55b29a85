/* Tensor.__array__, which np.asarray calls. The array lies over a map, not an export, so it
 * involves the host alone: no GPU is fenced for it, and a forked child can have one. */
#include "reservation.h"

/* A forked child can map pinned memory for reading only, and then gets a read-only array. */
static bool map(weir_tensor *view, void **data, bool *read_only) {
  *read_only = weir_tensor_is_read_only(view) ||
               WITHOUT_GIL(weir_tensor_map(view, WEIR_MAP_WRITE, data)) != WEIR_OK;
  return !*read_only || succeeded(WITHOUT_GIL(weir_tensor_map(view, WEIR_MAP_READ, data)));
}

/* NumPy's letter for the kind of a dtype, or 'V' for one that it lacks. */
static char kind_of(weir_dtype dtype) {
  if (dtype == WEIR_BOOL) return 'b';
  if (dtype <= WEIR_INT64) return 'i';
  if (dtype <= WEIR_UINT64) return 'u';
  if (dtype <= WEIR_FLOAT64 && dtype != WEIR_BFLOAT16) return 'f';
  if (dtype == WEIR_COMPLEX64 || dtype == WEIR_COMPLEX128) return 'c';
  return 'V';
}

PyObject *array_interface(void *data, weir_dtype dtype, int rank, const int64_t *shape,
                          const int64_t *strides, bool read_only) {
  size_t size = weir_dtype_size(dtype);
  int64_t byte_strides[WEIR_MAX_RANK];
  for (int i = 0; i < rank; i++) /* A stride that is never taken may be large enough to wrap. */
    byte_strides[i] = (int64_t)((uint64_t)strides[i] * size);
  PyObject *type = PyUnicode_FromFormat("%c%c%zu", size == 1 ? '|' : '<', kind_of(dtype), size);
  return Py_BuildValue("{sisNsNsNs(NO)}", "version", 3, "typestr", type, "shape",
                       axes_to_tuple(rank, shape), "strides", axes_to_tuple(rank, byte_strides),
                       "data", PyLong_FromVoidPtr(data), read_only ? Py_True : Py_False);
}

/* Maps `view`, and describes the map. */
static PyObject *describe_map(weir_tensor *view) {
  static char no_elements; /* NumPy takes a null address for a mistake. */
  void *data = NULL;
  bool read_only;
  if (!map(view, &data, &read_only)) return NULL;
  weir_dtype dtype = weir_tensor_dtype(view);
  if (kind_of(dtype) == 'V')
    return none_if(succeeded(weir_fail(WEIR_ERROR_UNSUPPORTED,
                                       "NumPy has no dtype %s: copy into an array of ml_dtypes, "
                                       "or bitcast the tensor to integers",
                                       weir_dtype_name(dtype))));
  return array_interface(data ? data : &no_elements, dtype, weir_tensor_rank(view),
                         weir_tensor_shape(view), weir_tensor_strides(view), read_only);
}

/* An object that NumPy can make an array over. The array keeps it, it keeps a view of the tensor,
 * and the view's release ends the map. */
static PyObject *mapped_memory(PyObject *tensor) {
  weir_tensor *handle = NULL;
  PyObject *view = view_whole(tensor, &handle) ? tensor_adopt(handle, NULL) : NULL;
  PyObject *interface = view ? describe_map(handle) : NULL;
  PyObject *types = interface ? PyImport_ImportModule("types") : NULL;
  PyObject *holder = types ? PyObject_CallMethod(types, "SimpleNamespace", NULL) : NULL;
  if (holder && (PyObject_SetAttrString(holder, "__array_interface__", interface) < 0 ||
                 PyObject_SetAttrString(holder, "tensor", view) < 0))
    Py_CLEAR(holder);
  Py_XDECREF(types);
  Py_XDECREF(interface);
  Py_XDECREF(view);
  return holder;
}

PyObject *tensor_array(PyObject *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"dtype", "copy", NULL};
  PyObject *dtype = Py_None, *copy = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|OO:__array__", names, &dtype, &copy))
    return NULL;
  const weir_tensor *tensor = settled(self);
  if (!tensor) return NULL;
  weir_place place = weir_tensor_place(tensor);
  if (place.kind == WEIR_PLACE_CUDA)
    return PyErr_Format(PyExc_TypeError,
                        "NumPy can't share memory at %s: download the tensor with "
                        "np.from_dlpack(tensor, device='cpu')",
                        weir_place_name(place).text);
  PyObject *numpy = PyImport_ImportModule("numpy");
  PyObject *shared = numpy ? mapped_memory(self) : NULL;
  PyObject *convert =
      shared ? PyObject_GetAttrString(numpy, copy == Py_None ? "asarray" : "array") : NULL;
  PyObject *pair = convert ? PyTuple_Pack(2, shared, dtype) : NULL;
  /* NumPy 1 knows no copy=None. */
  PyObject *options = pair ? Py_BuildValue(copy == Py_None ? "{}" : "{sO}", "copy", copy) : NULL;
  PyObject *array = options ? PyObject_Call(convert, pair, options) : NULL;
  Py_XDECREF(options);
  Py_XDECREF(pair);
  Py_XDECREF(convert);
  Py_XDECREF(shared);
  Py_XDECREF(numpy);
  return array;
}
