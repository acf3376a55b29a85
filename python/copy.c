/* The calls that allocate a Tensor, copy into one, or read its one element. */
#include "reservation.h"

#include <string.h>

/* What a copy is given beside its tensors. */
typedef struct copy_terms {
  optional_place place;
  weir_context *ctx;
} copy_terms;

/* Tells where a tensor will be once the earlier pairs of the batch are done. */
static optional_place eventual_place(const tensor_object *tensor) {
  if (tensor->replacer) return (optional_place){true, tensor->new_place};
  return (optional_place){weir_tensor_has_storage(tensor->handle),
                          weir_tensor_place(tensor->handle)};
}

static weir_copy_pair make_pair(const tensor_object *dst, const tensor_object *src,
                                const copy_terms *terms) {
  optional_place to = terms->place.given ? terms->place : eventual_place(dst);
  if (!to.given) to.place = terms->ctx ? weir_context_place(terms->ctx) : eventual_place(src).place;
  return (weir_copy_pair){dst->handle, src->handle, to.place};
}

static bool is_in_place(const weir_copy_pair *pair) {
  int rank = weir_tensor_rank(pair->dst);
  return weir_tensor_has_storage(pair->dst) &&
         weir_place_equal(weir_tensor_place(pair->dst), pair->place) &&
         rank == weir_tensor_rank(pair->src) &&
         memcmp(weir_tensor_shape(pair->dst), weir_tensor_shape(pair->src),
                (size_t)rank * sizeof(int64_t)) == 0;
}

/* Reserves tensors that alternate between dst and src, and fills in their pairs. */
static bool begin_copies(const reservation *use, const copy_terms *terms, weir_copy_pair *pairs) {
  if (!reservation_await(use)) return false;
  for (Py_ssize_t i = 0; i < use->count / 2; i++) {
    tensor_object *dst = use->tensors[2 * i], *src = use->tensors[2 * i + 1];
    pairs[i] = make_pair(dst, src, terms);
    if (dst->replacer || src->replacer || !is_in_place(&pairs[i]))
      reservation_replace(use, dst, pairs[i].place);
  }
  return reservation_take(use);
}

static bool copy_one(PyObject *dst, PyObject *src, const copy_terms *terms) {
  tensor_object *tensors[] = {(tensor_object *)dst, as_tensor(src)};
  if (!tensors[1]) return false;
  reservation use = {tensors, 2};
  weir_copy_pair pair;
  bool ok = begin_copies(&use, terms, &pair);
  if (ok) {
    ok = succeeded(WITHOUT_GIL(weir_tensor_copy_from(pair.dst, pair.src, pair.place, terms->ctx)));
    reservation_end(&use);
  }
  Py_DECREF(tensors[1]);
  return ok;
}

static bool read_copy(PyObject *args, PyObject *keywords, const char *format, PyObject **src,
                      copy_terms *terms) {
  static char *names[] = {"src", "place", "ctx", NULL};
  *terms = (copy_terms){.ctx = NULL};
  return PyArg_ParseTupleAndKeywords(args, keywords, format, names, src, read_optional_place,
                                     &terms->place, read_context, &terms->ctx);
}

PyObject *tensor_copy_from(PyObject *self, PyObject *args, PyObject *keywords) {
  PyObject *src;
  copy_terms terms;
  if (!read_copy(args, keywords, "O|O&O&:copy_from", &src, &terms)) return NULL;
  return copy_one(self, src, &terms) ? Py_NewRef(self) : NULL;
}

int tensor_assign(PyObject *self, PyObject *key, PyObject *value) {
  if (!value) {
    PyErr_SetString(PyExc_TypeError, "a tensor's elements can't be deleted");
    return -1;
  }
  PyObject *view = tensor_subscript(self, key);
  bool ok = view && copy_one(view, value, &(copy_terms){.ctx = NULL});
  Py_XDECREF(view);
  return ok ? 0 : -1;
}

static PyObject *explain(const weir_copy_pair *pair, weir_context *ctx) {
  weir_copy_explanation how = {.size = sizeof how};
  if (!succeeded(
          WITHOUT_GIL(weir_tensor_copy_explain(pair->dst, pair->src, pair->place, ctx, &how))))
    return NULL;
  return Py_BuildValue("{sssssLsLsOsO}", "route", how.route, "engine", how.engine, "link_bytes",
                       (long long)how.link_bytes, "temporary_bytes", (long long)how.temporary_bytes,
                       "allocates", how.allocates ? Py_True : Py_False, "blocks",
                       how.blocks ? Py_True : Py_False);
}

PyObject *tensor_explain_copy(PyObject *self, PyObject *args, PyObject *keywords) {
  PyObject *src, *result = NULL;
  copy_terms terms;
  if (!read_copy(args, keywords, "O|O&O&:explain_copy", &src, &terms)) return NULL;
  tensor_object *tensors[] = {(tensor_object *)self, as_tensor(src)};
  if (!tensors[1]) return NULL;
  reservation use = {tensors, 2};
  if (reservation_await(&use)) {
    weir_copy_pair pair = make_pair(tensors[0], tensors[1], &terms);
    if (reservation_take(&use)) {
      result = explain(&pair, terms.ctx);
      reservation_end(&use);
    }
  }
  Py_DECREF(tensors[1]);
  return result;
}

/* The dtype that holds every value of `dtype`, and has a Python type. */
static weir_dtype widest(weir_dtype dtype) {
  if (dtype >= WEIR_INT8 && dtype <= WEIR_UINT32) return WEIR_INT64;
  if (dtype >= WEIR_FLOAT16 && dtype <= WEIR_FLOAT8_E5M2) return WEIR_FLOAT64;
  return dtype == WEIR_DTYPE_NONE ? WEIR_FLOAT64 : dtype;
}

static PyObject *read_item(const weir_tensor *tensor, weir_context *ctx) {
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
  PyObject *value = read_item(tensor->handle, ctx);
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
    value = read_item(tensor->handle, NULL);
  reservation_end(&use);
  int truth = value ? PyObject_IsTrue(value) : -1;
  Py_XDECREF(value);
  return truth;
}

/* A Tensor or an array would be iterated, and give a batch that nobody meant. */
static PyObject *as_batch(PyObject *given) {
  if (!PyObject_HasAttrString(given, "__dlpack__")) return PySequence_Tuple(given);
  wrong_type("a list of tensors", given);
  return NULL;
}

/* Puts the pair's index before the message of a weir.Error or TypeError. */
static void blame(Py_ssize_t index) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (type == error_type || type == PyExc_TypeError || type == PyExc_BufferError) {
    PyObject *args = Py_BuildValue("(N)", PyUnicode_FromFormat("pair %zd: %S", index, error));
    if (!args || PyObject_SetAttrString(error, "args", args) < 0) PyErr_Clear();
    Py_XDECREF(args);
  }
  PyErr_Restore(type, error, traceback);
}

static bool copy_batch(PyObject *dsts, PyObject *srcs, const copy_terms *terms) {
  Py_ssize_t count = PyTuple_Size(dsts);
  if (count != PyTuple_Size(srcs))
    return succeeded(weir_fail(WEIR_ERROR_INVALID, "there are %zd destinations but %zd sources",
                               count, PyTuple_Size(srcs)));
  tensor_object **tensors = PyMem_Calloc((size_t)count, 2 * sizeof *tensors);
  weir_copy_pair *pairs = PyMem_Calloc((size_t)count, sizeof *pairs);
  bool ok = tensors && pairs;
  if (!ok) PyErr_NoMemory();
  reservation use = {tensors, 0};
  for (; ok && use.count < 2 * count; use.count++) {
    tensors[use.count] = as_tensor(PyTuple_GetItem(use.count % 2 ? srcs : dsts, use.count / 2));
    ok = tensors[use.count] != NULL;
    if (!ok) blame(use.count / 2);
  }
  ok = ok && begin_copies(&use, terms, pairs);
  if (ok) {
    ok = succeeded(WITHOUT_GIL(weir_tensor_copy_many(pairs, (size_t)count, terms->ctx)));
    reservation_end(&use);
  }
  for (Py_ssize_t i = 0; i < use.count; i++) Py_XDECREF((PyObject *)tensors[i]);
  PyMem_Free(tensors);
  PyMem_Free(pairs);
  return ok;
}

static PyObject *copy_many(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  static char *names[] = {"dsts", "srcs", "ctx", "place", NULL};
  PyObject *dsts, *srcs;
  copy_terms terms = {.ctx = NULL};
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|O&$O&:copy_many", names, &dsts, &srcs,
                                   read_context, &terms.ctx, read_optional_place, &terms.place))
    return NULL;
  dsts = as_batch(dsts);
  srcs = dsts ? as_batch(srcs) : NULL;
  bool ok = srcs && copy_batch(dsts, srcs, &terms);
  Py_XDECREF(dsts);
  Py_XDECREF(srcs);
  return none_if(ok);
}

static PyObject *empty(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  static char *names[] = {"shape", "dtype", "place", NULL};
  int_list shape;
  weir_dtype dtype = WEIR_FLOAT32;
  weir_place place = weir_cpu();
  weir_tensor *handle;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&|O&O&:empty", names, read_ints, &shape,
                                   read_dtype, &dtype, read_place, &place) ||
      !succeeded(WITHOUT_GIL(weir_tensor_empty(dtype, shape.count, shape.values, place, &handle))))
    return NULL;
  return tensor_adopt(handle);
}

PyMethodDef copy_functions[] = {
    WITH_KEYWORDS("empty", empty,
                  "empty(shape, dtype='float32', place='cpu')\n--\n\n"
                  "Allocate a contiguous tensor with undefined contents."),
    WITH_KEYWORDS("copy_many", copy_many,
                  "copy_many(dsts, srcs, ctx=None, *, place=None)\n--\n\n"
                  "Give what dst.copy_from(src, place, ctx) on each pair in order would give, in\n"
                  "few transfers. Both lists take Tensors and DLPack producers. One bad pair\n"
                  "refuses the batch before anything is written."),
    {0},
};
