/* The View type: a tensor as weir.run lends it to a function, in the forms that kernels take. */
#include "run.h"

static const weir_view *lent(PyObject *self) {
  const weir_view *view = ((view_object *)self)->view;
  if (!view)
    succeeded(weir_fail(WEIR_ERROR_STATE,
                        "this view has expired: it was lent only until its function returned"));
  return view;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
  const weir_view *view = lent(self);
  return view ? axes_to_tuple(view->rank, view->shape) : NULL;
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure)) {
  const weir_view *view = lent(self);
  return view ? axes_to_tuple(view->rank, view->strides) : NULL;
}

static PyObject *get_size(PyObject *self, void *Py_UNUSED(closure)) {
  const weir_view *view = lent(self);
  return view ? PyLong_FromLongLong(weir_view_numel(view)) : NULL;
}

/* Triton asks at every launch, so the names are made once. */
static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
  static PyObject *names[WEIR_DTYPE_COUNT];
  const weir_view *view = lent(self);
  if (!view) return NULL;
  if (!names[view->dtype])
    names[view->dtype] = PyUnicode_InternFromString(weir_dtype_name(view->dtype));
  return Py_XNewRef(names[view->dtype]);
}

static PyObject *data_ptr(PyObject *self, PyObject *Py_UNUSED(unused)) {
  const weir_view *view = lent(self);
  return view ? PyLong_FromVoidPtr(view->data) : NULL;
}

/* Each side has only its own interface, since a library takes the first that it finds. */
static PyObject *get_interface(PyObject *self, bool is_for_gpu) {
  const weir_view *view = lent(self);
  if (!view) return NULL;
  if (is_for_gpu != (weir_stream_place(view->stream).kind == WEIR_PLACE_CUDA))
    return PyErr_Format(PyExc_AttributeError, "the view is of %s memory",
                        is_for_gpu ? "host" : "device");
  /* NumPy refuses a null address, and PyTorch refuses device memory that is marked read-only. */
  return array_interface(view->data || is_for_gpu ? view->data : self, view->dtype, view->rank,
                         view->shape, view->strides,
                         !is_for_gpu && !((view_object *)self)->is_writable);
}

static PyObject *get_host_interface(PyObject *self, void *Py_UNUSED(closure)) {
  return get_interface(self, false);
}

static PyObject *get_cuda_interface(PyObject *self, void *Py_UNUSED(closure)) {
  return get_interface(self, true);
}

/* NumPy comes here only if there is no interface, and would otherwise make an array of objects. */
static PyObject *refuse_array(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(keywords)) {
  return none_if(succeeded(weir_fail(WEIR_ERROR_INVALID, "NumPy can't read device memory")));
}

static void view_free(PyObject *self) {
  Py_XDECREF(((view_object *)self)->operand);
  object_free(self);
}

static PyGetSetDef properties[] = {
    {"shape", get_shape, NULL, "The size of each axis.", NULL},
    {"strides", get_strides, NULL, "The step along each axis, in elements.", NULL},
    {"size", get_size, NULL, "The number of elements.", NULL},
    {"dtype", get_dtype, NULL, "The name of the element type.", NULL},
    {"__array_interface__", get_host_interface, NULL, "For NumPy.", NULL},
    {"__cuda_array_interface__", get_cuda_interface, NULL, "For CuPy, Numba and PyTorch.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"data_ptr", data_ptr, METH_NOARGS, "data_ptr($self, /)\n--\n\nThe first element's address."},
    WITH_KEYWORDS("__array__", refuse_array, NULL),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A tensor as weir.run lends it to a function. It expires when that returns."},
    {Py_tp_dealloc, view_free},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec view_spec = {"weir.View", sizeof(view_object), 0,
                         Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
