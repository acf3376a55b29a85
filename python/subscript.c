/* Applies an index, tensor[...], by NumPy's rules. */
#include "operands.h"

#include "producer.h"

/* An index being applied: the tensor's axes from `next` on are still to be taken. */
typedef struct selection {
  const int64_t *shape, *strides;
  int next;
  int_list new_shape;
  int64_t new_strides[WEIR_MAX_RANK], offset;
  PyObject *positions; /* the one list or array among the items, or NULL */
  int positions_axis;  /* of the new shape */
  /* These tell where the items that are integers or `positions` stand, and how many there are. */
  Py_ssize_t first_choice, last_choice, choices;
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

static bool refuse_mask(void) {
  PyErr_SetString(PyExc_TypeError, "an index can't be a boolean or a mask: pass the positions that "
                                   "it chooses, as nonzero() gives them");
  return false;
}

/* Tells whether an object's attribute prints as `text`. */
static bool prints_as(PyObject *object, const char *attribute, const char *text) {
  PyObject *value = PyObject_GetAttrString(object, attribute);
  PyObject *printed = value ? PyObject_Str(value) : NULL;
  bool same = printed && PyUnicode_CompareWithASCIIString(printed, text) == 0;
  PyErr_Clear();
  Py_XDECREF(printed);
  Py_XDECREF(value);
  return same;
}

static bool has_axes(PyObject *object) {
  PyObject *rank = PyObject_GetAttrString(object, "ndim");
  bool has = rank && PyObject_IsTrue(rank);
  PyErr_Clear();
  Py_XDECREF(rank);
  return has;
}

/* PyTorch lets any tensor of one element pass for an integer, even a mask. */
static bool is_integer(PyObject *item) {
  if (PyLong_Check(item)) return !PyBool_Check(item);
  return PyIndex_Check(item) && !has_axes(item) && !prints_as(item, "dtype", "torch.bool") &&
         !prints_as(item, "dtype", "bool");
}

static bool is_list(PyObject *item) {
  return PyList_Check(item) || PyTuple_Check(item) || PyRange_Check(item);
}

static bool take_positions(selection *self, PyObject *item) {
  if (PyBool_Check(item)) return refuse_mask();
  if (!is_list(item) && !buffer_recognize(Py_TYPE(item)) &&
      !PyObject_HasAttrString(item, "__dlpack__"))
    return wrong_type("an index of integers, slices, ..., None and one list or array", item);
  if (self->positions) {
    PyErr_SetString(PyExc_IndexError, "an index can have only one list or array");
    return false;
  }
  self->positions = item;
  self->positions_axis = self->new_shape.count;
  return take_whole(self, 1);
}

static bool take_choice(selection *self, PyObject *item, Py_ssize_t at) {
  if (self->choices++ == 0) self->first_choice = at;
  self->last_choice = at;
  return is_integer(item) ? take_one(self, item) : take_positions(self, item);
}

/* NumPy puts the list's axis first if anything stands between the list and an integer. */
static void place_positions(selection *self) {
  if (!self->positions || self->last_choice - self->first_choice < self->choices) return;
  int64_t *shape = self->new_shape.values, *strides = self->new_strides;
  int axis = self->positions_axis;
  int64_t size = shape[axis], stride = strides[axis];
  for (; axis > 0; axis--) {
    shape[axis] = shape[axis - 1];
    strides[axis] = strides[axis - 1];
  }
  shape[0] = size;
  strides[0] = stride;
  self->positions_axis = 0;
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

/* Applies all items but `positions`, whose axis it leaves whole. */
static bool select_view(const weir_tensor *tensor, PyObject *items, selection *self,
                        weir_tensor **view) {
  int rank = weir_tensor_rank(tensor);
  Py_ssize_t unnamed = count_unnamed(items, rank);
  *self = (selection){weir_tensor_shape(tensor), weir_tensor_strides(tensor), .next = 0};
  bool ok = unnamed >= 0;
  for (Py_ssize_t i = 0; ok && i < PyTuple_Size(items); i++) {
    PyObject *item = PyTuple_GetItem(items, i);
    ok = item == Py_None       ? add_axis(self, 1, 1)
         : item == Py_Ellipsis ? take_whole(self, unnamed)
         : PySlice_Check(item) ? take_slice(self, item)
                               : take_choice(self, item, i);
  }
  if (!ok || !take_whole(self, rank - self->next)) return false;
  place_positions(self);
  return succeeded(weir_tensor_as_strided(tensor, self->new_shape.count, self->new_shape.values,
                                          self->new_strides, self->offset, view));
}

/* Replaces `view` by the positions that an array names on one of its axes. */
static bool take_tensor(weir_tensor **view, int axis, const weir_tensor *positions) {
  weir_dtype dtype = weir_tensor_dtype(positions);
  if (dtype == WEIR_BOOL) return refuse_mask();
  if (dtype < WEIR_INT8 || dtype > WEIR_UINT64) {
    PyErr_Format(PyExc_TypeError, "an index must hold integers, not %s", weir_dtype_name(dtype));
    return false;
  }
  weir_tensor *whole = *view;
  weir_status status = WITHOUT_GIL(weir_tensor_take(whole, axis, positions, view));
  if (status == WEIR_OK)
    weir_tensor_release(whole);
  else
    raise_failure(status, status == WEIR_ERROR_INVALID ? PyExc_IndexError : error_type);
  return status == WEIR_OK;
}

static bool take_array(weir_tensor **view, int axis, PyObject *array) {
  operands set;
  return operands_finish(&set, operands_start(&set, 1, NULL) &&
                                   operands_add(&set, array, OPERAND_READ) &&
                                   reservation_await(&set.use) && operands_take(&set) &&
                                   take_tensor(view, axis, set.items[0].handle));
}

static bool read_position(PyObject *item, int64_t *out) {
  if (PyBool_Check(item)) return refuse_mask();
  if (!is_integer(item)) return wrong_type("integers in an index's list", item);
  *out = PyNumber_AsSsize_t(item, PyExc_IndexError);
  return *out != -1 || !PyErr_Occurred();
}

static bool take_list(weir_tensor **view, int axis, PyObject *list) {
  PyObject *items = PySequence_Tuple(list);
  if (!items) return false;
  int64_t count = PyTuple_Size(items), *values = PyMem_New(int64_t, (size_t)count);
  bool ok = values || PyErr_NoMemory();
  for (int64_t i = 0; ok && i < count; i++)
    ok = read_position(PyTuple_GetItem(items, i), &values[i]);
  weir_tensor *positions = NULL;
  ok = ok &&
       succeeded(
           weir_tensor_wrap(values, WEIR_INT64, 1, &count, NULL, weir_cpu(), NULL, &positions)) &&
       take_tensor(view, axis, positions);
  WITHOUT_EXCEPTION(weir_tensor_release(positions));
  PyMem_Free(values);
  Py_DECREF(items);
  return ok;
}

PyObject *tensor_subscript(PyObject *self, PyObject *key) {
  tensor_object *tensor = (tensor_object *)self;
  reservation use = {&tensor, 1};
  if (!reservation_begin(&use)) return NULL;
  PyObject *items = PyTuple_Check(key) ? Py_NewRef(key) : PyTuple_Pack(1, key);
  selection chosen;
  weir_tensor *view = NULL;
  bool ok = items && select_view(tensor->handle, items, &chosen, &view);
  reservation_end(&use);
  if (ok && chosen.positions)
    ok = (is_list(chosen.positions) ? take_list : take_array)(&view, chosen.positions_axis,
                                                              chosen.positions);
  Py_XDECREF(items);
  if (ok) return tensor_adopt(view, tensor->torch_tensor);
  WITHOUT_EXCEPTION(weir_tensor_release(view));
  return NULL;
}
