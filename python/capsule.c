/* Imports an array by taking a DLPack struct over: from its library's table, from its __dlpack__,
 * or from a capsule. */
#include "import.h"

#include <stdlib.h>

/* Made once, since each copy from an array is an import. */
static PyObject *dlpack_name, *device_name, *no_arguments, *host_keywords, *version;

bool capsules_prepare(void) {
  dlpack_name = PyUnicode_InternFromString("__dlpack__");
  device_name = dlpack_name ? PyUnicode_InternFromString("__dlpack_device__") : NULL;
  no_arguments = device_name ? PyTuple_New(0) : NULL;
  version = no_arguments ? Py_BuildValue("(ii)", DL_MAJOR, DL_MINOR) : NULL;
  host_keywords = version ? PyDict_New() : NULL;
  return host_keywords && PyDict_SetItemString(host_keywords, "max_version", version) == 0;
}

/* The stream that the producer orders its pending work before. A fenced import names the legacy
 * default stream: the fence covers it like any other, and weir's own streams don't wait for it. */
static void *consumer_stream(const import_terms *self) {
  void *handle = self->stream ? weir_stream_handle(self->stream->handle) : NULL;
  return handle ? handle : (void *)DL_LEGACY_STREAM;
}

static PyObject *call_producer(PyObject *method, const import_terms *self, bool on_gpu,
                               bool versioned) {
  if (!on_gpu) return PyObject_Call(method, no_arguments, versioned ? host_keywords : NULL);
  PyObject *keywords =
      Py_BuildValue(versioned ? "{sNsO}" : "{sN}", "stream",
                    PyLong_FromVoidPtr(consumer_stream(self)), "max_version", version);
  PyObject *capsule = keywords ? PyObject_Call(method, no_arguments, keywords) : NULL;
  Py_XDECREF(keywords);
  return capsule;
}

static PyObject *request_capsule(PyObject *array, const import_terms *self, bool on_gpu) {
  PyObject *method = PyObject_GetAttr(array, dlpack_name);
  if (!method) return NULL;
  PyObject *capsule = call_producer(method, self, on_gpu, true);
  if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) { /* It predates max_version. */
    PyErr_Clear();
    capsule = call_producer(method, self, on_gpu, false);
  }
  Py_DECREF(method);
  return capsule;
}

/* Any other kind of device passes for the CPU here, and the library then refuses it by name. */
static weir_place place_of(int device_type, int device_id) {
  return device_type == DL_CUDA     ? weir_cuda(device_id)
         : device_type == DL_PINNED ? weir_pinned()
                                    : weir_cpu();
}

static bool ask_place(PyObject *array, weir_place *out) {
  PyObject *method = PyObject_GetAttr(array, device_name);
  if (!method) {
    if (!PyErr_ExceptionMatches(PyExc_AttributeError)) return false;
    PyErr_Clear();
    return wrong_type("a weir.Tensor, a buffer, or an array with __dlpack__", array);
  }
  PyObject *device = PyObject_CallNoArgs(method);
  int type = 0, index = 0;
  bool ok = device &&
            PyArg_Parse(device, "(ii);__dlpack_device__ must return (type, index)", &type, &index);
  *out = place_of(type, index);
  Py_XDECREF(device);
  Py_DECREF(method);
  return ok;
}

/* The stream that an array names in __cuda_array_interface__, which for CuPy is its current one. */
static void *announced_stream(PyObject *array) {
  PyObject *interface = PyObject_GetAttrString(array, "__cuda_array_interface__");
  PyObject *stream = interface ? PyMapping_GetItemString(interface, "stream") : NULL;
  void *handle = stream ? PyLong_AsVoidPtr(stream) : NULL;
  PyErr_Clear();
  Py_XDECREF(stream);
  Py_XDECREF(interface);
  return handle;
}

/* The library refuses to query a stream that is capturing, and leaves the capture valid. */
static bool is_capturing(weir_place gpu, void *cuda_stream) {
  weir_stream *stream;
  bool done;
  if ((uintptr_t)cuda_stream <= DL_LEGACY_STREAM ||
      weir_stream_borrow(gpu, cuda_stream, &stream) != WEIR_OK)
    return false;
  weir_status status = weir_stream_query(stream, &done);
  weir_stream_release(stream);
  return status == WEIR_ERROR_STATE;
}

/* __dlpack__ joins the producer's stream to the consumer's, and a fence touches every stream.
 * Either would invalidate a capture, so refuse while one is known to be open. */
static bool check_captures(PyObject *array, const import_terms *self, weir_place gpu) {
  /* JAX has no captures, and its __cuda_array_interface__ waits for the array. */
  void *producers = self->producer.is_immutable ? NULL : announced_stream(array);
  bool spoils = producers != consumer_stream(self) && is_capturing(gpu, producers);
  bool is_caller;
  dl_exchange *table = self->stream && !self->producer.is_torch ? NULL : loaded_table(&is_caller);
  void *current;
  if (table && table_current_stream(table, gpu.device, &current) == WEIR_OK)
    spoils = spoils || (current != consumer_stream(self) && is_capturing(gpu, current));
  return !spoils ||
         succeeded(weir_fail(WEIR_ERROR_STATE,
                             "the current stream is capturing a graph, which importing this array "
                             "would invalidate: import it before the capture, with a home stream"));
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

static void delete_managed(managed_tensor managed) {
  if (managed.versioned && managed.versioned->deleter)
    managed.versioned->deleter(managed.versioned);
  if (managed.legacy && managed.legacy->deleter) managed.legacy->deleter(managed.legacy);
}

/* Keeps a home stream's object alive for as long as weir uses the memory, views and exports too. */
typedef struct homed {
  dl_versioned outer;
  managed_tensor inner;
  stream_object *home;
} homed;

static void delete_homed(dl_versioned *outer) {
  homed *self = outer->manager_ctx;
  delete_managed(self->inner);
  release_object(self->home);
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

static weir_status hand_over(managed_tensor managed, const weir_share_options *options,
                             weir_tensor **out) {
  return managed.versioned ? weir_tensor_from_dlpack(managed.versioned, options, out)
                           : weir_tensor_from_dlpack_legacy(managed.legacy, options, out);
}

/* Gives the struct to the library, which deletes it even on failure. */
static bool wrap(managed_tensor managed, weir_place place, const import_terms *self,
                 weir_tensor **out) {
  weir_share_options options = import_options(self, place.kind);
  return succeeded(place.kind == WEIR_PLACE_CPU ? hand_over(managed, &options, out)
                                                : WITHOUT_GIL(hand_over(managed, &options, out)));
}

/* Mends what known producers describe wrongly. The struct is the consumer's own by now. */
static void mend(dl_tensor *tensor, weir_place place) {
  /* PyTorch tells of pinned memory in __dlpack_device__ only. */
  if (tensor->device_type == DL_CPU && place.kind == WEIR_PLACE_PINNED)
    tensor->device_type = DL_PINNED;

  /* CuPy divides a negative byte stride by the element's size as if it were unsigned. */
  uint64_t size = tensor->bits / 8, bytes;
  if (tensor->device_type != DL_CUDA || !tensor->strides || tensor->ndim > WEIR_MAX_RANK) return;
  for (int i = 0; i < tensor->ndim; i++)
    if (!__builtin_mul_overflow(tensor->strides[i], size, &bytes) && bytes > INT64_MAX)
      tensor->strides[i] = (int64_t)bytes / (int64_t)size;
}

static bool has_home(const import_terms *self) { return self->stream && !self->exclusive; }

static bool consume(PyObject *capsule, weir_place place, const import_terms *self,
                    weir_tensor **out) {
  managed_tensor managed;
  dl_tensor *description;
  if (!open_capsule(capsule, &managed, &description)) return false;
  const char *used = managed.versioned ? "used_" VERSIONED_CAPSULE : "used_" LEGACY_CAPSULE;
  if (description) mend(description, place);
  /* The library knows its own export by the deleter, and makes a view, which needs no home. */
  if (description && has_home(self) && !is_own_capsule(capsule) &&
      !add_home(&managed, description, self->stream))
    return false;
  PyCapsule_SetName(capsule, used);
  return wrap(managed, place, self, out);
}

static bool import_capsule(PyObject *capsule, import_terms *self, weir_tensor **out) {
  managed_tensor managed;
  dl_tensor *tensor;
  if (!open_capsule(capsule, &managed, &tensor)) return false;
  weir_place place = tensor ? place_of(tensor->device_type, tensor->device_id) : weir_cpu();
  return import_choose_stream(self, place) && consume(capsule, place, self, out);
}

static bool import_by_method(PyObject *array, import_terms *self, weir_tensor **out) {
  weir_place place = weir_cpu();
  if (!ask_place(array, &place) || !import_choose_stream(self, place)) return false;
  bool on_gpu = place.kind == WEIR_PLACE_CUDA;
  if (on_gpu && !check_captures(array, self, place)) return false;
  PyObject *capsule = request_capsule(array, self, on_gpu);
  bool ok = capsule && consume(capsule, place, self, out);
  /* A producer's capsule destructor may be Python code, which must not see an exception. */
  WITHOUT_EXCEPTION(Py_XDECREF(capsule));
  return ok;
}

static bool import_by_table(PyObject *array, import_terms *self, weir_tensor **out) {
  managed_tensor managed = {NULL, NULL};
  if (self->producer.table->export_array(array, &managed.versioned) != 0) return false;
  const dl_tensor *tensor = &managed.versioned->tensor;
  weir_place place = place_of(tensor->device_type, tensor->device_id);
  if (import_choose_stream(self, place) &&
      (!has_home(self) || add_home(&managed, tensor, self->stream)))
    return wrap(managed, place, self, out);
  WITHOUT_EXCEPTION(delete_managed(managed));
  return false;
}

bool import_managed(PyObject *array, import_terms *self, weir_tensor **out) {
  return PyCapsule_CheckExact(array) ? import_capsule(array, self, out)
         : self->producer.table      ? import_by_table(array, self, out)
                                     : import_by_method(array, self, out);
}
