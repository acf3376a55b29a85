/* Tensor's methods that make views. Views never wait, so they keep the GIL. */
#include "reservation.h"

bool view_whole(PyObject *tensor, weir_tensor **out) {
  const weir_tensor *whole = settled(tensor);
  return whole &&
         succeeded(weir_tensor_as_strided(whole, weir_tensor_rank(whole), weir_tensor_shape(whole),
                                          weir_tensor_strides(whole), 0, out));
}

/* Takes both f(2, 3) and f((2, 3)). */
static bool read_spread(PyObject *args, int_list *out) {
  return read_ints(PyTuple_Size(args) == 1 ? PyTuple_GetItem(args, 0) : args, out);
}

PyObject *tensor_permute(PyObject *self, PyObject *args) {
  int_list list;
  int axes[WEIR_MAX_RANK];
  if (!read_spread(args, &list) || !read_axes(&list, axes)) return NULL;
  weir_tensor *tensor = settled(self), *view;
  if (!tensor || !succeeded(weir_tensor_permute(tensor, list.count, axes, &view))) return NULL;
  return tensor_adopt(view, torch_tensor_of(self));
}

static PyObject *view_in_shape(PyObject *self, PyObject *args,
                               weir_status (*make)(const weir_tensor *, int, const int64_t *,
                                                   weir_tensor **)) {
  int_list shape;
  if (!read_spread(args, &shape)) return NULL;
  weir_tensor *tensor = settled(self), *view;
  if (!tensor || !succeeded(make(tensor, shape.count, shape.values, &view))) return NULL;
  return tensor_adopt(view, torch_tensor_of(self));
}

PyObject *tensor_reshape(PyObject *self, PyObject *args) {
  return view_in_shape(self, args, weir_tensor_reshape);
}

PyObject *tensor_expand(PyObject *self, PyObject *args) {
  return view_in_shape(self, args, weir_tensor_expand);
}

PyObject *tensor_flip(PyObject *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"axis", NULL};
  int axis;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "i:flip", names, &axis)) return NULL;
  weir_tensor *tensor = settled(self), *view;
  if (!tensor || !succeeded(weir_tensor_flip(tensor, axis, &view))) return NULL;
  return tensor_adopt(view, torch_tensor_of(self));
}

PyObject *tensor_bitcast(PyObject *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"dtype", NULL};
  weir_dtype dtype;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&:bitcast", names, read_dtype, &dtype))
    return NULL;
  weir_tensor *tensor = settled(self), *view;
  if (!tensor || !succeeded(weir_tensor_bitcast(tensor, dtype, &view))) return NULL;
  return tensor_adopt(view, torch_tensor_of(self));
}

PyObject *tensor_as_strided(PyObject *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"shape", "strides", "offset", NULL};
  int_list shape, strides;
  long long offset = 0;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&O&|L:as_strided", names, read_ints, &shape,
                                   read_ints, &strides, &offset))
    return NULL;
  weir_tensor *tensor = settled(self), *view = NULL;
  if (!tensor) return NULL;
  weir_status status =
      shape.count == strides.count
          ? weir_tensor_as_strided(tensor, shape.count, shape.values, strides.values, offset, &view)
          : weir_fail(WEIR_ERROR_INVALID, "the shape has %d axes, but the strides have %d",
                      shape.count, strides.count);
  return succeeded(status) ? tensor_adopt(view, torch_tensor_of(self)) : NULL;
}
