/* Tensor's views, and indexing. Views never wait, so they keep the GIL. */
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

/* An index being applied: the tensor's axes from `next` on are still to be taken. */
typedef struct selection {
  const int64_t *shape, *strides;
  int next;
  int_list new_shape;
  int64_t new_strides[WEIR_MAX_RANK], offset;
} selection;

static bool add_axis(selection *self, int64_t size, int64_t stride) {
  if (self->new_shape.count == WEIR_MAX_RANK) {
    PyErr_Format(PyExc_IndexError, "the index gives more than %d axes", WEIR_MAX_RANK);
    return false;
  }
  self->new_strides[self->new_shape.count] = stride;
  self->new_shape.values[self->new_shape.count++] = size;
  return true;
}

static bool take_whole(selection *self, Py_ssize_t count) {
  for (; count > 0; count--, self->next++)
    if (!add_axis(self, self->shape[self->next], self->strides[self->next])) return false;
  return true;
}

static bool take_slice(selection *self, PyObject *slice) {
  Py_ssize_t start, stop, step;
  if (PySlice_Unpack(slice, &start, &stop, &step) < 0) return false;
  Py_ssize_t size = PySlice_AdjustIndices(self->shape[self->next], &start, &stop, step);
  int64_t stride = self->strides[self->next++];
  if (size > 0) self->offset += start * stride;
  return add_axis(self, size, size > 1 ? stride * step : stride);
}

static bool take_one(selection *self, PyObject *item) {
  if (!PyIndex_Check(item) || PyBool_Check(item))
    return wrong_type("an index of integers, slices, ... and None", item);
  Py_ssize_t size = self->shape[self->next], index = PyNumber_AsSsize_t(item, PyExc_IndexError);
  if (index == -1 && PyErr_Occurred()) return false;
  if (index < -size || index >= size) {
    PyErr_Format(PyExc_IndexError, "index %zd is out of range for axis %d, of size %zd", index,
                 self->next, size);
    return false;
  }
  self->offset += (index < 0 ? index + size : index) * self->strides[self->next++];
  return true;
}

/* How many axes no item names, or -1 if the items don't suit the rank. */
static Py_ssize_t count_unnamed(PyObject *items, int rank) {
  Py_ssize_t named = 0, ellipses = 0;
  for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++) {
    PyObject *item = PyTuple_GetItem(items, i);
    ellipses += item == Py_Ellipsis;
    named += item != Py_Ellipsis && item != Py_None;
  }
  if (ellipses > 1)
    PyErr_SetString(PyExc_IndexError, "an index can have only one ellipsis");
  else if (named > rank)
    PyErr_Format(PyExc_IndexError, "%zd indices are too many for rank %d", named, rank);
  else
    return rank - named;
  return -1;
}

static PyObject *select_view(const tensor_object *from, PyObject *items) {
  const weir_tensor *tensor = from->handle;
  int rank = weir_tensor_rank(tensor);
  Py_ssize_t unnamed = count_unnamed(items, rank);
  selection self = {weir_tensor_shape(tensor), weir_tensor_strides(tensor), .next = 0};
  bool ok = unnamed >= 0;
  for (Py_ssize_t i = 0; ok && i < PyTuple_Size(items); i++) {
    PyObject *item = PyTuple_GetItem(items, i);
    ok = item == Py_None       ? add_axis(&self, 1, 1)
         : item == Py_Ellipsis ? take_whole(&self, unnamed)
         : PySlice_Check(item) ? take_slice(&self, item)
                               : take_one(&self, item);
  }
  weir_tensor *view;
  if (!ok || !take_whole(&self, rank - self.next) ||
      !succeeded(weir_tensor_as_strided(tensor, self.new_shape.count, self.new_shape.values,
                                        self.new_strides, self.offset, &view)))
    return NULL;
  return tensor_adopt(view, from->torch_tensor);
}

PyObject *tensor_subscript(PyObject *self, PyObject *key) {
  tensor_object *tensor = (tensor_object *)self;
  reservation use = {&tensor, 1};
  if (!reservation_begin(&use)) return NULL;
  PyObject *items = PyTuple_Check(key) ? Py_NewRef(key) : PyTuple_Pack(1, key);
  PyObject *view = items ? select_view(tensor, items) : NULL;
  reservation_end(&use);
  Py_XDECREF(items);
  return view;
}
