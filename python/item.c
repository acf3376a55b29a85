/* Reads a Tensor's one element as a Python number. */
#include "reservation.h"

/* The dtype that holds every value of `dtype`, and has a Python type. */
static weir_dtype widest(weir_dtype dtype) {
  if (dtype >= WEIR_INT8 && dtype <= WEIR_UINT32) return WEIR_INT64;
  if (dtype >= WEIR_FLOAT16 && dtype <= WEIR_FLOAT8_E5M2) return WEIR_FLOAT64;
  return dtype == WEIR_DTYPE_NONE || dtype > WEIR_COMPLEX128 ? WEIR_FLOAT64 : dtype;
}

static PyObject *read_item(const tensor_object *self, weir_context *ctx) {
  const weir_tensor *tensor = self->handle;
  weir_place place = weir_tensor_place(tensor);
  /* The read queues behind the context's work, unless it runs on PyTorch's stream. */
  if (place.kind == WEIR_PLACE_CUDA && weir_tensor_numel(tensor) == 1 && !self->torch_tensor &&
      !await_context(ctx, place))
    return NULL;
  union {
    uint8_t truth;
    int64_t integer;
    uint64_t natural;
    float floats[2];
    double doubles[2];
  } value;
  weir_dtype dtype = widest(weir_tensor_dtype(tensor));
  if (!succeeded(WITHOUT_GIL(weir_tensor_item(tensor, &value, dtype, ctx)))) return NULL;
  switch (dtype) {
  case WEIR_BOOL: return PyBool_FromLong(value.truth);
  case WEIR_INT64: return PyLong_FromLongLong(value.integer);
  case WEIR_UINT64: return PyLong_FromUnsignedLongLong(value.natural);
  case WEIR_COMPLEX64: return PyComplex_FromDoubles(value.floats[0], value.floats[1]);
  case WEIR_COMPLEX128: return PyComplex_FromDoubles(value.doubles[0], value.doubles[1]);
  default: return PyFloat_FromDouble(value.doubles[0]);
  }
}

PyObject *tensor_item(PyObject *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"ctx", NULL};
  weir_context *ctx = NULL;
  tensor_object *tensor = (tensor_object *)self;
  reservation use = {&tensor, 1};
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&:item", names, read_context, &ctx) ||
      !reservation_begin(&use))
    return NULL;
  PyObject *value = read_item(tensor, ctx);
  reservation_end(&use);
  return value;
}

int tensor_truth(PyObject *self) {
  tensor_object *tensor = (tensor_object *)self;
  reservation use = {&tensor, 1};
  if (!reservation_begin(&use)) return -1;
  PyObject *value = NULL;
  long long count = weir_tensor_numel(tensor->handle);
  if (!weir_tensor_has_storage(tensor->handle))
    succeeded(weir_fail(WEIR_ERROR_INVALID, "a tensor with no storage has no truth value"));
  else if (count != 1)
    succeeded(weir_fail(WEIR_ERROR_INVALID,
                        "a truth value needs exactly one element, but the tensor has %lld", count));
  else
    value = read_item(tensor, NULL);
  reservation_end(&use);
  int truth = value ? PyObject_IsTrue(value) : -1;
  Py_XDECREF(value);
  return truth;
}
