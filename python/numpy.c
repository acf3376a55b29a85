/* Reads a NumPy array's own fields, which spares a capsule, and serves the dtypes of ml_dtypes that
 * NumPy's DLPack refuses. The fields are NumPy's binary interface: every extension that is compiled
 * against version 1 or 2 reads them in the same way. */
#include "producer.h"

#include <string.h>

typedef struct numpy_dtype {
  PyObject base;
  PyTypeObject *scalar_type;
  char kind, letter, byte_order, unused;
  int number;
} numpy_dtype;

typedef struct numpy_array {
  PyObject base;
  char *data;
  int rank;
  Py_ssize_t *shape, *byte_strides;
  PyObject *owner;
  numpy_dtype *dtype;
  int flags;
} numpy_array;

enum { NUMPY_WRITEABLE = 0x400 };
enum { NUMPY_SWAPPED = PY_LITTLE_ENDIAN ? '>' : '<' };

bool numpy_recognize(PyTypeObject *type) {
  PyObject *ndarray = loaded("numpy", "ndarray"), *version = loaded("numpy", "__version__");
  const char *text = version ? PyUnicode_AsUTF8AndSize(version, NULL) : NULL;
  PyErr_Clear();
  bool readable = text && (strncmp(text, "1.", 2) == 0 || strncmp(text, "2.", 2) == 0) &&
                  is_subtype(type, ndarray) && inherits(type, ndarray, "__dlpack__");
  Py_XDECREF(version);
  Py_XDECREF(ndarray);
  return readable;
}

/* NumPy and ml_dtypes name their dtypes as weir does. */
static weir_dtype dtype_by_name(numpy_dtype *dtype) {
  PyObject *name = PyObject_GetAttrString(&dtype->base, "name");
  weir_dtype found = WEIR_DTYPE_NONE;
  for (int i = WEIR_BOOL; name && PyUnicode_Check(name) && i < WEIR_DTYPE_COUNT; i++)
    if (PyUnicode_CompareWithASCIIString(name, weir_dtype_name((weir_dtype)i)) == 0)
      found = (weir_dtype)i;
  PyErr_Clear();
  Py_XDECREF(name);
  return found;
}

/* A dtype keeps its number for the life of the process. Those of ml_dtypes start at 256. */
static weir_dtype dtype_by_number(numpy_dtype *dtype) {
  static uint8_t known[512];
  int number = dtype->number;
  if (number < 0 || number >= (int)sizeof known) return WEIR_DTYPE_NONE;
  if (known[number] == WEIR_DTYPE_NONE) known[number] = (uint8_t)dtype_by_name(dtype);
  return (weir_dtype)known[number];
}

bool numpy_describe(PyObject *array, array_layout *out) {
  const numpy_array *self = (const numpy_array *)array;
  out->dtype = dtype_by_number(self->dtype);
  if (out->dtype == WEIR_DTYPE_NONE || self->dtype->byte_order == NUMPY_SWAPPED ||
      self->rank > WEIR_MAX_RANK)
    return false;
  out->data = self->data;
  out->place = weir_cpu();
  out->read_only = !(self->flags & NUMPY_WRITEABLE);
  out->rank = self->rank;
  return layout_set_axes(out, self->shape, self->byte_strides);
}
