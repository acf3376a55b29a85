/* Chooses how an array is imported, and on what terms its memory is shared. NumPy's and PyTorch's
 * arrays are read and wrapped directly, since each copy from one is an import. */
#include "import.h"

void release_object(void *object) {
  if (!Py_IsInitialized()) return;
  PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF((PyObject *)object);
  PyGILState_Release(state);
}

weir_share_options import_options(const import_terms *self, weir_place_kind kind) {
  weir_share_options options = {.size = sizeof options, .sharing = WEIR_SHARE_FENCED};
  options.read_only = self->read_only || self->producer.is_immutable;
  options.stream = self->stream ? self->stream->handle : NULL;
  if (self->exclusive || self->stream) {
    options.sharing = self->exclusive ? WEIR_SHARE_EXCLUSIVE : WEIR_SHARE_STREAM;
    return options;
  }
  if (self->producer.table && !self->fence)
    follow_current_stream(&options, self->producer.table, kind);
  /* A slice may keep a huge base alive, so a dropped array goes back to its owner at once. */
  options.owner_waits = kind == WEIR_PLACE_CUDA;
  return options;
}

static stream_object *producers_stream(const import_terms *self, weir_place gpu) {
  void *handle = NULL;
  if (!succeeded(table_current_stream(self->producer.table, gpu.device, &handle))) return NULL;
  PyObject *number = PyLong_FromVoidPtr(handle);
  stream_object *stream = number ? as_stream(number, gpu) : NULL;
  Py_XDECREF(number);
  return stream;
}

/* Does for a table what a producer's __dlpack__ does with its `stream` argument. */
static bool wait_for_producer(import_terms *self, weir_place gpu) {
  stream_object *current = producers_stream(self, gpu);
  if (!current) return false;
  if (!self->stream) {
    self->stream = current;
    return true;
  }
  weir_stream *home = self->stream->handle;
  bool is_same = weir_place_equal(weir_stream_place(home), gpu) &&
                 weir_stream_handle(home) == weir_stream_handle(current->handle);
  bool ok = is_same || succeeded(WITHOUT_GIL(weir_stream_wait_stream(home, current->handle)));
  Py_DECREF(current);
  return ok;
}

bool import_choose_stream(import_terms *self, weir_place place) {
  if (!self->given_stream && !self->exclusive) return true;
  weir_place gpu = place.kind == WEIR_PLACE_CUDA ? place : current_gpu();
  if (place.kind == WEIR_PLACE_PINNED && self->producer.is_torch && !torch_current_gpu(&gpu))
    return false;
  if (self->given_stream && !(self->stream = as_stream(self->given_stream, gpu))) return false;
  if (self->producer.table && place.kind != WEIR_PLACE_CPU) return wait_for_producer(self, gpu);
  if (self->stream || place.kind != WEIR_PLACE_CUDA) return true;
  /* Exclusive data gets ready on a stream of its own, where it holds up nothing else. */
  self->stream = stream_create(gpu, WEIR_PRIORITY_NORMAL);
  return self->stream != NULL;
}

/* What must stay alive for as long as weir uses the memory, in views, exports and graphs too. */
static PyObject *owner_of(PyObject *array, const import_terms *self) {
  PyObject *owner = self->producer.is_torch ? torch_storage(array) : Py_NewRef(array);
  if (!owner || !self->stream || self->exclusive) return owner;
  return Py_BuildValue("(NO)", owner, self->stream);
}

static bool wrap(PyObject *array, const array_layout *layout, import_terms *self,
                 weir_tensor **out) {
  if (!import_choose_stream(self, layout->place)) return false;
  weir_share_options options = import_options(self, layout->place.kind);
  options.read_only |= layout->read_only;
  if (!self->is_brief) {
    options.deleter = release_object;
    options.owner = owner_of(array, self);
    if (!options.owner) return false;
  }
  if (!succeeded(weir_tensor_wrap(layout->data, layout->dtype, layout->rank, layout->shape,
                                  layout->strides, layout->place, &options, out))) {
    Py_XDECREF((PyObject *)options.owner);
    return false;
  }
  torch_note_place(layout->place);
  return true;
}

/* Imports a tensor that stands in for the caller's, and takes it over. */
static bool import_substitute(PyObject *tensor, import_terms *self, weir_tensor **out) {
  self->is_brief = self->may_snapshot = false;
  bool ok = tensor && import_array(tensor, self, out);
  Py_XDECREF(tensor);
  return ok;
}

static bool import_torch(PyObject *tensor, import_terms *self, weir_tensor **out) {
  array_layout layout;
  bool described = torch_describe(tensor, self->producer.table, &layout);
  int lazy = self->is_new ? 0
                          : torch_is_lazy(tensor, !described || layout.dtype == WEIR_COMPLEX64 ||
                                                      layout.dtype == WEIR_COMPLEX128);
  if (lazy < 0) return false;
  if (lazy && self->may_snapshot) return import_substitute(torch_resolve(tensor), self, out);
  if (lazy)
    return succeeded(weir_fail(WEIR_ERROR_UNSUPPORTED,
                               "the tensor is lazily negated or conjugated, so its memory doesn't "
                               "hold its values: call resolve_conj() and resolve_neg() first"));
  if (described) return wrap(tensor, &layout, self, out);

  /* Its __dlpack__ refuses a tensor that requires grad, which torch_check_write looks after. */
  self->producer.table = NULL;
  PyObject *detached = PyObject_CallMethod(tensor, "detach", NULL);
  bool ok = detached && import_managed(detached, self, out);
  Py_XDECREF(detached);
  return ok;
}

/* The memoryview keeps the object from resizing or closing its memory. */
static bool import_buffer(PyObject *object, import_terms *self, weir_tensor **out) {
  PyObject *memoryview = PyMemoryView_FromObject(object);
  array_layout layout;
  self->is_brief = false;
  bool ok =
      memoryview && buffer_describe(memoryview, &layout) && wrap(memoryview, &layout, self, out);
  Py_XDECREF(memoryview);
  return ok;
}

static bool import_by_kind(PyObject *array, import_terms *self, weir_tensor **out) {
  const producer *kind = &self->producer;
  array_layout layout;
  if (kind->is_masked) {
    PyErr_SetString(PyExc_TypeError,
                    "a masked array would lose its mask: pass its filled() values, "
                    "or its data and its mask apart");
    return false;
  }
  if (kind->is_torch) return import_torch(array, self, out);
  if (kind->is_numpy && numpy_describe(array, &layout)) return wrap(array, &layout, self, out);
  if (kind->is_scalar) {
    self->read_only = true;
    return import_substitute(PyObject_CallMethod(array, "__array__", NULL), self, out);
  }
  return kind->is_buffer ? import_buffer(array, self, out) : import_managed(array, self, out);
}

bool import_array(PyObject *array, import_terms *self, weir_tensor **out) {
  self->producer = producer_of(array);
  bool ok = import_by_kind(array, self, out);
  Py_CLEAR(self->stream);
  return ok;
}

/* A view is ordered like its tensor, whatever else the caller asks for. Only the library can make
 * one read-only, which it does when it imports its own export. */
static PyObject *import_tensor(PyObject *tensor, bool read_only) {
  weir_tensor *handle = NULL;
  bool ok = read_only ? import_array(tensor, &(import_terms){.read_only = true}, &handle)
                      : view_whole(tensor, &handle);
  return ok ? tensor_adopt(handle, torch_tensor_of(tensor)) : NULL;
}

static bool read_flag(PyObject *given, bool *out) {
  int truth = given ? PyObject_IsTrue(given) : 0;
  *out = truth > 0;
  return truth >= 0;
}

static PyObject *from_dlpack(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
  static const signature form = {
      "from_dlpack", 1, 1, {"", "stream", "exclusive", "read_only", "fence"}};
  PyObject *given[MAX_PARAMETERS];
  import_terms self = {.stream = NULL};
  if (!match_arguments(&form, args, count, keywords, given) ||
      !read_flag(given[2], &self.exclusive) || !read_flag(given[3], &self.read_only) ||
      !read_flag(given[4], &self.fence))
    return NULL;
  self.given_stream = given[1] == Py_None ? NULL : given[1];
  if (self.fence && (self.given_stream || self.exclusive))
    return none_if(
        succeeded(weir_fail(WEIR_ERROR_INVALID, "fence=True orders with every stream, so "
                                                "it takes no `stream` or `exclusive`")));
  PyObject *array = given[0];
  if (Py_IS_TYPE(array, tensor_type)) return import_tensor(array, self.read_only);
  weir_tensor *handle = NULL;
  if (!import_array(array, &self, &handle)) return NULL;
  return tensor_adopt(handle, self.producer.is_torch ? array : NULL);
}

PyMethodDef import_functions[] = {
    FAST_CALL("from_dlpack", from_dlpack,
              "from_dlpack(array, /, *, stream=None, exclusive=False, read_only=False, fence=False)"
              "\n--\n\n"
              "A Tensor over the memory of a DLPack producer or capsule, without a copy.\n\n"
              "A call has finished with host memory when it returns. On a GPU, a call acts as\n"
              "one more op on the producer's current stream if the producer tells that stream,\n"
              "as PyTorch does. Otherwise, and with `fence`, it keeps order with every stream.\n"
              "`stream` names the one stream on which outside code touches the memory.\n"
              "`exclusive` promises that from now on only this tensor and its views touch it;\n"
              "`stream` then names where the data is still being produced."),
    {0},
};
