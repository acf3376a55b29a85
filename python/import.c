/* Makes Tensors over the memory of other libraries' arrays. */
#include "binding.h"

#include <stdlib.h>

#include "capsule.h"

/* Made once, since each copy from an array is an import. */
static PyObject *dlpack_name, *device_name, *no_arguments, *host_keywords, *version;

bool import_prepare(void) {
  dlpack_name = PyUnicode_InternFromString("__dlpack__");
  device_name = dlpack_name ? PyUnicode_InternFromString("__dlpack_device__") : NULL;
  no_arguments = device_name ? PyTuple_New(0) : NULL;
  version = no_arguments ? Py_BuildValue("(ii)", DL_MAJOR, DL_MINOR) : NULL;
  host_keywords = version ? PyDict_New() : NULL;
  return host_keywords && PyDict_SetItemString(host_keywords, "max_version", version) == 0;
}

typedef struct import {
  int device_type, device_id;
  bool exclusive, read_only;
  stream_object *stream; /* the home stream, or the one on which exclusive data gets ready */
} import;

/* The stream that the producer orders its pending work before. A fenced import names the legacy
 * default stream: the fence covers it like any other, and weir's own streams don't wait for it. */
static void *consumer_stream(const import *self) {
  void *handle = self->stream ? weir_stream_handle(self->stream->handle) : NULL;
  return handle ? handle : (void *)DL_LEGACY_STREAM;
}

static PyObject *call_producer(PyObject *method, const import *self, bool versioned) {
  if (self->device_type != DL_CUDA)
    return PyObject_Call(method, no_arguments, versioned ? host_keywords : NULL);
  PyObject *keywords =
      Py_BuildValue(versioned ? "{sNsO}" : "{sN}", "stream",
                    PyLong_FromVoidPtr(consumer_stream(self)), "max_version", version);
  PyObject *capsule = keywords ? PyObject_Call(method, no_arguments, keywords) : NULL;
  Py_XDECREF(keywords);
  return capsule;
}

static PyObject *request_capsule(PyObject *producer, const import *self) {
  PyObject *method = PyObject_GetAttr(producer, dlpack_name);
  if (!method) return NULL;
  PyObject *capsule = call_producer(method, self, true);
  if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) { /* it predates max_version */
    PyErr_Clear();
    capsule = call_producer(method, self, false);
  }
  Py_DECREF(method);
  return capsule;
}

static bool find_device(PyObject *producer, import *self) {
  PyObject *method = PyObject_GetAttr(producer, device_name);
  if (!method) {
    if (!PyErr_ExceptionMatches(PyExc_AttributeError)) return false;
    PyErr_Clear();
    return wrong_type("a weir.Tensor, or an array with __dlpack__", producer);
  }
  PyObject *device = PyObject_CallNoArgs(method);
  bool ok = device && PyArg_Parse(device, "(ii);__dlpack_device__ must return (type, index)",
                                  &self->device_type, &self->device_id);
  Py_XDECREF(device);
  Py_DECREF(method);
  return ok;
}

/* A producer's struct, in one of its two forms. */
typedef struct managed_tensor {
  dl_versioned *versioned;
  dl_legacy *legacy;
} managed_tensor;

/* Looks into a capsule that nobody has used. `description` is NULL for an unknown version. */
static bool open_capsule(PyObject *capsule, managed_tensor *out, dl_tensor **description) {
  *out = (managed_tensor){NULL, NULL};
  if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
    out->versioned = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
    *description = out->versioned->major == DL_MAJOR ? &out->versioned->tensor : NULL;
  } else if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
    out->legacy = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
    *description = &out->legacy->tensor;
  } else {
    PyErr_Format(PyExc_TypeError, "expected a DLPack capsule that is still unused, not %R",
                 capsule);
    return false;
  }
  return true;
}

/* Keeps a home stream's object alive for as long as weir uses the memory, views and exports too. */
typedef struct homed {
  dl_versioned outer;
  managed_tensor inner;
  stream_object *home;
} homed;

static void delete_homed(dl_versioned *outer) {
  homed *self = outer->manager_ctx;
  dl_versioned *versioned = self->inner.versioned;
  dl_legacy *legacy = self->inner.legacy;
  if (versioned && versioned->deleter) versioned->deleter(versioned);
  if (legacy && legacy->deleter) legacy->deleter(legacy);
  if (Py_IsInitialized()) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(self->home);
    PyGILState_Release(state);
  }
  free(self);
}

static bool add_home(managed_tensor *managed, const dl_tensor *description, stream_object *home) {
  homed *self = malloc(sizeof *self);
  if (!self) return PyErr_NoMemory() != NULL;
  uint64_t flags = managed->versioned ? managed->versioned->flags : 0;
  *self = (homed){{DL_MAJOR, DL_MINOR, self, delete_homed, flags, *description}, *managed, home};
  Py_INCREF(home);
  *managed = (managed_tensor){&self->outer, NULL};
  return true;
}

static weir_status wrap(managed_tensor managed, const import *self, weir_tensor **out) {
  weir_share_options options = {.size = sizeof options, .read_only = self->read_only};
  options.stream = self->stream ? self->stream->handle : NULL;
  options.sharing = self->exclusive ? WEIR_SHARE_EXCLUSIVE
                    : self->stream  ? WEIR_SHARE_STREAM
                                    : WEIR_SHARE_FENCED;
  return managed.versioned ? weir_tensor_from_dlpack(managed.versioned, &options, out)
                           : weir_tensor_from_dlpack_legacy(managed.legacy, &options, out);
}

/* Mends what known producers describe wrongly. The struct is the consumer's own by now. */
static void mend(dl_tensor *tensor, const import *self) {
  /* PyTorch tells of pinned memory in __dlpack_device__ only. */
  if (tensor->device_type == DL_CPU && self->device_type == DL_PINNED)
    tensor->device_type = DL_PINNED;

  /* CuPy divides a negative byte stride by the element's size as if it were unsigned. */
  uint64_t size = tensor->bits / 8, bytes;
  if (tensor->device_type != DL_CUDA || !tensor->strides || tensor->ndim > WEIR_MAX_RANK) return;
  for (int i = 0; i < tensor->ndim; i++)
    if (!__builtin_mul_overflow(tensor->strides[i], size, &bytes) && bytes > INT64_MAX)
      tensor->strides[i] = (int64_t)bytes / (int64_t)size;
}

static PyObject *consume(PyObject *capsule, const import *self) {
  managed_tensor managed;
  dl_tensor *description;
  if (!open_capsule(capsule, &managed, &description)) return NULL;
  const char *used = managed.versioned ? "used_" VERSIONED_CAPSULE : "used_" LEGACY_CAPSULE;
  if (description) mend(description, self);
  /* The library knows its own export by the deleter, and makes a view, which needs no home. */
  if (description && self->stream && !self->exclusive && !is_own_capsule(capsule) &&
      !add_home(&managed, description, self->stream))
    return NULL;
  PyCapsule_SetName(capsule, used);
  weir_tensor *handle;
  weir_status status = self->device_type == DL_CPU ? wrap(managed, self, &handle)
                                                   : WITHOUT_GIL(wrap(managed, self, &handle));
  return succeeded(status) ? tensor_adopt(handle) : NULL;
}

static PyObject *import_array(PyObject *producer, const import *self) {
  PyObject *capsule = request_capsule(producer, self);
  PyObject *tensor = capsule ? consume(capsule, self) : NULL;
  /* A producer's capsule destructor may be Python code, which must not see an exception. */
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  Py_XDECREF(capsule);
  PyErr_Restore(type, value, traceback);
  return tensor;
}

/* The dtype of an array that NumPy holds through ml_dtypes, and can't export. Can't fail. */
static weir_dtype extension_dtype(PyObject *array) {
  static const weir_dtype dtypes[] = {WEIR_BFLOAT16, WEIR_FLOAT8_E4M3FN, WEIR_FLOAT8_E5M2};
  PyObject *dtype = PyObject_GetAttrString(array, "dtype");
  PyObject *native = dtype ? PyObject_GetAttrString(dtype, "isnative") : NULL;
  PyObject *name = native == Py_True ? PyObject_Str(dtype) : NULL;
  weir_dtype found = WEIR_DTYPE_NONE;
  for (size_t i = 0; name && i < sizeof dtypes / sizeof *dtypes; i++)
    if (PyUnicode_CompareWithASCIIString(name, weir_dtype_name(dtypes[i])) == 0) found = dtypes[i];
  PyErr_Clear();
  Py_XDECREF(name);
  Py_XDECREF(native);
  Py_XDECREF(dtype);
  return found;
}

/* After a refusal: imports such an array's bits as integers, or else leaves the exception. */
static PyObject *import_bits(PyObject *array, const import *self) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  weir_dtype dtype = extension_dtype(array);
  PyErr_Restore(type, value, traceback);
  if (dtype == WEIR_DTYPE_NONE) return NULL;
  PyErr_Clear();
  PyObject *bits = PyObject_CallMethod(array, "view", "s", dtype == WEIR_BFLOAT16 ? "u2" : "u1");
  PyObject *integers = bits ? import_array(bits, self) : NULL;
  PyObject *tensor =
      integers ? PyObject_CallMethod(integers, "bitcast", "s", weir_dtype_name(dtype)) : NULL;
  Py_XDECREF(integers);
  Py_XDECREF(bits);
  return tensor;
}

static bool find_capsule_device(PyObject *capsule, import *self) {
  managed_tensor managed;
  dl_tensor *description;
  if (!open_capsule(capsule, &managed, &description)) return false;
  self->device_type = description ? description->device_type : DL_CPU;
  self->device_id = description ? description->device_id : 0;
  return true;
}

static bool choose_stream(PyObject *given, import *self) {
  weir_place gpu = self->device_type == DL_CUDA ? weir_cuda(self->device_id) : current_gpu();
  self->stream =
      given != Py_None ? as_stream(given, gpu) : stream_create(gpu, WEIR_PRIORITY_NORMAL);
  return self->stream != NULL;
}

static PyObject *import_any(PyObject *source, PyObject *stream, import *self) {
  bool is_capsule = PyCapsule_CheckExact(source);
  if (!(is_capsule ? find_capsule_device(source, self) : find_device(source, self))) return NULL;
  /* Exclusive data gets ready on a stream of its own, where it holds up nothing else. */
  bool needs_stream = stream != Py_None || (self->exclusive && self->device_type == DL_CUDA);
  if (needs_stream && !choose_stream(stream, self)) return NULL;
  PyObject *tensor = is_capsule ? consume(source, self) : import_array(source, self);
  if (!tensor && PyErr_ExceptionMatches(PyExc_BufferError)) tensor = import_bits(source, self);
  Py_XDECREF((PyObject *)self->stream);
  return tensor;
}

tensor_object *as_tensor(PyObject *given) {
  if (Py_IS_TYPE(given, tensor_type)) return (tensor_object *)Py_NewRef(given);
  return (tensor_object *)import_any(given, Py_None, &(import){.stream = NULL});
}

static PyObject *from_dlpack(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  static char *names[] = {"", "stream", "exclusive", "read_only", NULL};
  PyObject *source, *stream = Py_None;
  int exclusive = 0, read_only = 0;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|$Opp:from_dlpack", names, &source, &stream,
                                   &exclusive, &read_only))
    return NULL;
  if (Py_IS_TYPE(source, tensor_type)) stream = Py_None; /* a view is ordered like its tensor */
  return import_any(source, stream, &(import){.exclusive = exclusive, .read_only = read_only});
}

PyMethodDef import_functions[] = {
    WITH_KEYWORDS("from_dlpack", from_dlpack,
                  "from_dlpack(array, /, *, stream=None, exclusive=False, read_only=False)\n--\n\n"
                  "A Tensor over the memory of a DLPack producer or capsule, without a copy.\n\n"
                  "By default weir keeps order with all outside code: a call has finished with\n"
                  "host memory when it returns, and fences the GPU around its use of device\n"
                  "memory. `stream` narrows that to the one stream on which outside code touches\n"
                  "the memory. `exclusive` promises that from now on only this tensor and its\n"
                  "views touch it; `stream` then names where the data is still being produced."),
    {0},
};
