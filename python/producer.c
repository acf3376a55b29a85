/* Learns what kind of array a type is, once for each type, and finds libraries' current streams. */
#include "producer.h"

#include <string.h>

/* Swallows the exception of a look-up that was only a question. */
static PyObject *if_found(PyObject *result) {
  if (!result) PyErr_Clear();
  return result;
}

PyObject *loaded(const char *module, const char *name) {
  PyObject *found = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  return found ? if_found(PyObject_GetAttrString(found, name)) : NULL;
}

bool is_subtype(PyTypeObject *type, PyObject *base) {
  return base && PyType_Check(base) && PyType_IsSubtype(type, (PyTypeObject *)base);
}

bool is_loaded_subtype(PyTypeObject *type, const char *module, const char *name) {
  PyObject *base = loaded(module, name);
  bool derives = is_subtype(type, base);
  Py_XDECREF(base);
  return derives;
}

weir_dtype dtype_from_dlpack(int code, int bits) {
  /* By DLPack's code, and then by size: 1, 2, 4, 8 or 16 bytes. */
  static const uint8_t dtypes[][5] = {
      [DL_INT] = {WEIR_INT8, WEIR_INT16, WEIR_INT32, WEIR_INT64},
      [DL_UINT] = {WEIR_UINT8, WEIR_UINT16, WEIR_UINT32, WEIR_UINT64},
      [DL_FLOAT] = {[1] = WEIR_FLOAT16, WEIR_FLOAT32, WEIR_FLOAT64},
      [DL_BFLOAT] = {[1] = WEIR_BFLOAT16},
      [DL_COMPLEX] = {[3] = WEIR_COMPLEX64, WEIR_COMPLEX128},
      [DL_BOOL] = {WEIR_BOOL},
      [DL_FLOAT8_E4M3FN] = {WEIR_FLOAT8_E4M3FN},
      [DL_FLOAT8_E5M2] = {WEIR_FLOAT8_E5M2},
      [DL_FLOAT8_E4M3FNUZ] = {WEIR_FLOAT8_E4M3FNUZ},
      [DL_FLOAT8_E5M2FNUZ] = {WEIR_FLOAT8_E5M2FNUZ},
      [DL_FLOAT8_E8M0FNU] = {WEIR_FLOAT8_E8M0FNU},
      [DL_FLOAT4_E2M1FN] = {WEIR_FLOAT4_E2M1FN_X2},
  };
  if (code >= 0 && (size_t)code < sizeof dtypes / sizeof *dtypes)
    for (int i = 0; i < 5; i++)
      if (bits == 8 << i) return (weir_dtype)dtypes[code][i];
  return WEIR_DTYPE_NONE;
}

bool layout_set_axes(array_layout *layout, const Py_ssize_t *shape,
                     const Py_ssize_t *byte_strides) {
  Py_ssize_t size = (Py_ssize_t)weir_dtype_size(layout->dtype); /* It is a power of two. */
  for (int i = 0; i < layout->rank; i++) {
    layout->shape[i] = shape[i];
    layout->strides[i] = byte_strides[i] >> __builtin_ctzll((size_t)size);
    if (shape[i] > 1 && (byte_strides[i] & (size - 1)) != 0) return false;
  }
  return true;
}

bool inherits(PyTypeObject *type, PyObject *base, const char *name) {
  PyObject *own = if_found(PyObject_GetAttrString((PyObject *)type, name));
  PyObject *inherited = if_found(PyObject_GetAttrString(base, name));
  bool same = own == inherited;
  Py_XDECREF(own);
  Py_XDECREF(inherited);
  return same;
}

static dl_exchange *table_of(PyObject *type) {
  PyObject *capsule = if_found(PyObject_GetAttrString(type, "__dlpack_c_exchange_api__"));
  dl_exchange *table = PyCapsule_IsValid(capsule, EXCHANGE_CAPSULE)
                           ? PyCapsule_GetPointer(capsule, EXCHANGE_CAPSULE)
                           : NULL;
  Py_XDECREF(capsule); /* DLPack keeps a table alive for as long as the process. */
  while (table && table->major > DL_MAJOR) table = table->older;
  return table && table->major == DL_MAJOR ? table : NULL;
}

/* Whether `module`, which may be any object or NULL, names `package` or a module inside it. */
static bool is_within(PyObject *module, const char *package) {
  const char *name = module ? PyUnicode_AsUTF8AndSize(module, NULL) : "";
  if (!name) PyErr_Clear();
  size_t length = strlen(package);
  return name && strncmp(name, package, length) == 0 && (!name[length] || name[length] == '.');
}

static producer learn(PyTypeObject *type) {
  PyObject *module = if_found(PyObject_GetAttrString((PyObject *)type, "__module__"));
  producer learned = {table_of((PyObject *)type), .is_numpy = numpy_recognize(type)};
  learned.is_immutable = is_within(module, "jaxlib") || is_within(module, "jax");
  Py_XDECREF(module);
  learned.is_masked = is_loaded_subtype(type, "numpy.ma", "MaskedArray") ||
                      is_loaded_subtype(type, "torch.masked", "MaskedTensor");
  learned.is_scalar = is_loaded_subtype(type, "numpy", "generic");
  learned.is_buffer =
      buffer_recognize(type) && !PyObject_HasAttrString((PyObject *)type, "__dlpack__");
  torch_recognize(type, &learned);
  return learned;
}

producer producer_of(PyObject *array) {
  enum { CAPACITY = 16 };
  /* An entry holds its type, so that no other type can take that address. */
  static struct {
    PyTypeObject *type;
    producer learned;
  } known[CAPACITY];
  static int oldest;
  PyTypeObject *type = Py_TYPE(array);
  for (int i = 0; i < CAPACITY; i++)
    if (known[i].type == type) return known[i].learned;

  producer learned = learn(type);
  PyTypeObject *forgotten = known[oldest].type;
  known[oldest].type = (PyTypeObject *)Py_NewRef((PyObject *)type);
  known[oldest].learned = learned;
  oldest = (oldest + 1) % CAPACITY;
  Py_XDECREF((PyObject *)forgotten);
  return learned;
}

dl_exchange *loaded_table(bool *is_caller) {
  static const char *const packages[] = {"torch", "paddle"};
  dl_exchange *first = NULL;
  for (size_t i = 0; i < sizeof packages / sizeof *packages; i++) {
    PyObject *type = loaded(packages[i], "Tensor");
    dl_exchange *table = type ? table_of(type) : NULL;
    Py_XDECREF(type);
    PyObject *globals = table ? PyEval_GetGlobals() : NULL;
    *is_caller = globals && is_within(PyDict_GetItemString(globals, "__name__"), packages[i]);
    if (*is_caller) return table;
    if (!first) first = table;
  }
  return first;
}

/* A library keeps its current stream in a thread-local variable, and touches Python only to report
 * a failure. Taking the GIL here would make each call wait for other threads a second time. */
weir_status table_current_stream(void *table, int device, void **cuda_stream) {
  if (((const dl_exchange *)table)->current_stream(DL_CUDA, device, cuda_stream) == 0)
    return WEIR_OK;
  PyGILState_STATE state = PyGILState_Ensure();
  PyErr_Clear();
  PyGILState_Release(state);
  return weir_fail(WEIR_ERROR_STATE, "the array's library can't tell its current stream on cuda:%d",
                   device);
}

/* Pinned memory doesn't prove that the library's own CUDA works. Its table crashes if it fails
 * without the GIL, so it is first tried here. */
static bool has_streams(dl_exchange *table) {
  static dl_exchange *proven;
  void *stream;
  if (table != proven && weir_device_count() > 0 &&
      table_current_stream(table, current_gpu().device, &stream) == WEIR_OK)
    proven = table;
  return table == proven;
}

void follow_current_stream(weir_share_options *options, dl_exchange *table, weir_place_kind kind) {
  if (kind == WEIR_PLACE_CPU || (kind == WEIR_PLACE_PINNED && !has_streams(table))) return;
  options->sharing = WEIR_SHARE_CURRENT_STREAM;
  options->current_stream = table_current_stream;
  options->library = table;
}
