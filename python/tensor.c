/* The Tensor type and its properties. */
#include "reservation.h"

PyObject *tensor_adopt(weir_tensor *handle, PyObject *torch_tensor) {
  tensor_object *self = object_new(tensor_type);
  if (!self) {
    WITHOUT_EXCEPTION(weir_tensor_release(handle));
    return NULL;
  }
  self->handle = handle;
  self->torch_tensor = Py_XNewRef(torch_tensor);
  return &self->base;
}

static PyObject *tensor_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords) {
  static char *names[] = {"dtype", NULL};
  weir_dtype dtype = WEIR_DTYPE_NONE;
  weir_tensor *handle;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&:Tensor", names, read_dtype, &dtype) ||
      !succeeded(weir_tensor_create(dtype, &handle)))
    return NULL;
  return tensor_adopt(handle, NULL);
}

static void tensor_free(PyObject *self) {
  WITHOUT_EXCEPTION(weir_tensor_release(((tensor_object *)self)->handle));
  Py_XDECREF(torch_tensor_of(self));
  object_free(self);
}

PyObject *axes_to_tuple(int rank, const int64_t *values) {
  PyObject *tuple = PyTuple_New(rank);
  for (int i = 0; tuple && i < rank; i++) {
    PyObject *value = PyLong_FromLongLong(values[i]);
    if (!value || PyTuple_SetItem(tuple, i, value) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *shape_of(const weir_tensor *tensor) {
  return axes_to_tuple(weir_tensor_rank(tensor), weir_tensor_shape(tensor));
}

static PyObject *strides_of(const weir_tensor *tensor) {
  if (weir_tensor_is_indexed(tensor)) Py_RETURN_NONE;
  return axes_to_tuple(weir_tensor_rank(tensor), weir_tensor_strides(tensor));
}

static PyObject *dtype_of(const weir_tensor *tensor) {
  weir_dtype dtype = weir_tensor_dtype(tensor);
  if (dtype == WEIR_DTYPE_NONE) Py_RETURN_NONE;
  return PyUnicode_FromString(weir_dtype_name(dtype));
}

static PyObject *place_of(const weir_tensor *tensor) {
  if (!weir_tensor_has_storage(tensor)) Py_RETURN_NONE;
  return place_to_string(weir_tensor_place(tensor));
}

static PyObject *rank_of(const weir_tensor *tensor) {
  return PyLong_FromLong(weir_tensor_rank(tensor));
}

static PyObject *size_of(const weir_tensor *tensor) {
  return PyLong_FromLongLong(weir_tensor_numel(tensor));
}

static PyObject *bytes_of(const weir_tensor *tensor) {
  return PyLong_FromSize_t((size_t)weir_tensor_numel(tensor) *
                           weir_dtype_size(weir_tensor_dtype(tensor)));
}

static PyObject *has_storage(const weir_tensor *tensor) {
  return PyBool_FromLong(weir_tensor_has_storage(tensor));
}

static PyObject *is_contiguous(const weir_tensor *tensor) {
  return PyBool_FromLong(weir_tensor_is_contiguous(tensor));
}

static PyObject *is_read_only(const weir_tensor *tensor) {
  return PyBool_FromLong(weir_tensor_is_read_only(tensor));
}

static PyObject *is_indexed(const weir_tensor *tensor) {
  return PyBool_FromLong(weir_tensor_is_indexed(tensor));
}

static PyObject *describe(const weir_tensor *tensor) {
  const char *dtype = weir_dtype_name(weir_tensor_dtype(tensor));
  if (!weir_tensor_has_storage(tensor))
    return weir_tensor_dtype(tensor) == WEIR_DTYPE_NONE
               ? PyUnicode_FromString("<weir.Tensor without storage>")
               : PyUnicode_FromFormat("<weir.Tensor %s without storage>", dtype);
  PyObject *shape = shape_of(tensor), *strides = shape ? strides_of(tensor) : NULL, *text = NULL;
  weir_place_text place = weir_place_name(weir_tensor_place(tensor));
  const char *access = weir_tensor_is_read_only(tensor) ? ", read-only" : "";
  if (strides)
    text = PyUnicode_FromFormat(weir_tensor_is_contiguous(tensor) ? "<weir.Tensor %s %R at %s%s>"
                                : weir_tensor_is_indexed(tensor)
                                    ? "<weir.Tensor %s %R at %s%s, indexed>"
                                    : "<weir.Tensor %s %R at %s%s, strides %R>",
                                dtype, shape, place.text, access, strides);
  Py_XDECREF(shape);
  Py_XDECREF(strides);
  return text;
}

/* Reads under a reservation, since making an object may run the collector, and so other threads. */
static PyObject *get(PyObject *self, void *reader) {
  tensor_object *tensor = (tensor_object *)self;
  reservation use = {&tensor, 1};
  if (!reservation_begin(&use)) return NULL;
  PyObject *value = ((PyObject * (*)(const weir_tensor *)) reader)(tensor->handle);
  reservation_end(&use);
  return value;
}

static PyObject *tensor_repr(PyObject *self) { return get(self, describe); }

static PyObject *tensor_reduce(PyObject *self, PyObject *Py_UNUSED(unused)) {
  PyObject *pickles = PyImport_ImportModule("weir._pickles");
  PyObject *reduced = pickles ? PyObject_CallMethod(pickles, "reduce", "O", self) : NULL;
  Py_XDECREF(pickles);
  return reduced;
}

static PyObject *tensor_duplicate(PyObject *self, PyObject *Py_UNUSED(memo)) {
  const weir_tensor *tensor = settled(self);
  weir_tensor *handle;
  if (!tensor || !succeeded(weir_tensor_create(weir_tensor_dtype(tensor), &handle))) return NULL;
  bool has_values = weir_tensor_has_storage(tensor);
  PyObject *duplicate = tensor_adopt(handle, NULL);
  if (!duplicate || !has_values) return duplicate;
  PyObject *filled = tensor_copy_from(duplicate, &self, 1, NULL);
  Py_DECREF(duplicate);
  return filled;
}

static PyGetSetDef properties[] = {
    {"shape", get, NULL, "The size of each axis.", shape_of},
    {"strides", get, NULL, "The step of each axis, in elements; None if it is indexed.",
     strides_of},
    {"dtype", get, NULL, "A name such as 'float32'; None until the tensor has one.", dtype_of},
    {"place", get, NULL, "'cpu', 'pinned' or 'cuda:N'; None without storage.", place_of},
    {"ndim", get, NULL, "The number of axes.", rank_of},
    {"size", get, NULL, "The number of elements.", size_of},
    {"nbytes", get, NULL, "The number of elements times the bytes of one.", bytes_of},
    {"has_storage", get, NULL, "False until a copy has allocated the tensor.", has_storage},
    {"is_contiguous", get, NULL, "Whether it is row-major without gaps.", is_contiguous},
    {"is_indexed", get, NULL, "Whether a list or array chose its positions.", is_indexed},
    {"is_read_only", get, NULL, "Whether writes are refused.", is_read_only},
    {0},
};

static PyMethodDef methods[] = {
    FAST_CALL("copy_from", tensor_copy_from,
              "copy_from($self, src, place=None, ctx=None)\n--\n\n"
              "Make this tensor hold the values of `src`, a Tensor or any DLPack producer,\n"
              "converted to this tensor's dtype. Returns this tensor.\n\n"
              "`place` defaults to this tensor's, or without storage to that of `ctx`, or\n"
              "else of `src`. A tensor at `place` in the shape of `src` is written in place.\n"
              "Any other gets new storage, unless it is a view, viewed or shared."),
    FAST_CALL("explain_copy", tensor_explain_copy,
              "explain_copy($self, src, place=None, ctx=None)\n--\n\n"
              "Say what copy_from would do, as a dict, or fail as it would."),
    WITH_KEYWORDS("item", tensor_item,
                  "item($self, ctx=None)\n--\n\nWait for the one element, and return it."),
    {"permute", tensor_permute, METH_VARARGS,
     "permute($self, /, *axes)\n--\n\nA view whose axis i is axes[i] of this tensor."},
    {"reshape", tensor_reshape, METH_VARARGS,
     "reshape($self, /, *shape)\n--\n\n"
     "A view in another shape. One size may be -1. Fails if it would need a copy."},
    {"expand", tensor_expand, METH_VARARGS,
     "expand($self, /, *shape)\n--\n\nA view broadcast to `shape` by NumPy's rules."},
    WITH_KEYWORDS("flip", tensor_flip, "flip($self, axis)\n--\n\nA view with one axis reversed."),
    WITH_KEYWORDS("bitcast", tensor_bitcast,
                  "bitcast($self, dtype)\n--\n\n"
                  "A view of the same bytes as another dtype. If the sizes differ, the last axis\n"
                  "must have stride 1, and it grows or shrinks."),
    WITH_KEYWORDS("as_strided", tensor_as_strided,
                  "as_strided($self, shape, strides, offset=0)\n--\n\n"
                  "A view in any layout within the buffer. Strides and offset count elements."),
    WITH_KEYWORDS("__dlpack__", tensor_dlpack,
                  "__dlpack__($self, *, stream=None, max_version=None, dl_device=None, copy=None)"
                  "\n--\n\nShare this tensor's memory, ordered with the consumer's work."),
    {"__dlpack_device__", tensor_dlpack_device, METH_NOARGS,
     "__dlpack_device__($self, /)\n--\n\nDLPack's device type (CPU 1, CUDA 2, pinned 3) and "
     "index."},
    WITH_KEYWORDS("__array__", tensor_array,
                  "__array__($self, dtype=None, copy=None)\n--\n\n"
                  "A NumPy array that shares this tensor's host memory, unless `dtype` or `copy`\n"
                  "calls for a copy."),
    {"__reduce__", tensor_reduce, METH_NOARGS,
     "__reduce__($self, /)\n--\n\nPickle the values, the dtype, the shape and the place."},
    {"__copy__", tensor_duplicate, METH_NOARGS,
     "__copy__($self, /)\n--\n\nA contiguous copy at the same place."},
    {"__deepcopy__", tensor_duplicate, METH_O,
     "__deepcopy__($self, memo, /)\n--\n\nA contiguous copy at the same place."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Tensor(dtype=None)\n--\n\n"
                "A view of a buffer. A new one has no storage: copy_from allocates it, in `dtype`\n"
                "or else in the source's. Indexing by integers, slices, ... and None gives views,\n"
                "and `tensor[index] = src` copies into one. One list or array of integers may\n"
                "choose positions on an axis, which gives a view that only copies take."},
    {Py_tp_new, tensor_new},
    {Py_tp_dealloc, tensor_free},
    {Py_tp_repr, tensor_repr},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {Py_nb_bool, tensor_truth},
    {Py_mp_subscript, tensor_subscript},
    {Py_mp_ass_subscript, tensor_assign},
    {0},
};

PyType_Spec tensor_spec = {"weir.Tensor", sizeof(tensor_object), 0, Py_TPFLAGS_IMMUTABLETYPE,
                           slots};
