/* Hands a Tensor's memory to other libraries. An export holds no Python object, so its deleter can
 * run on any thread at any time. */
#include "reservation.h"

#include "producer.h"

static const int device_types[] = {
    [WEIR_PLACE_CPU] = DL_CPU, [WEIR_PLACE_PINNED] = DL_PINNED, [WEIR_PLACE_CUDA] = DL_CUDA};

/* What the consumer asks for. */
typedef struct request {
  bool versioned, must_copy, may_copy;
  long long stream; /* 0 if the consumer passed None */
  optional_place device;
} request;

static bool exported(weir_status status) {
  if (status != WEIR_OK) raise_failure(status, export_error_type);
  return status == WEIR_OK;
}

static bool read_pair(PyObject *given, const char *what, int *first, int *second) {
  if (!PyTuple_Check(given) || PyTuple_Size(given) != 2) return wrong_type(what, given);
  return PyArg_ParseTuple(given, "ii", first, second);
}

static int read_version(PyObject *given, void *out) {
  int major = 0, minor;
  if (given != Py_None && !read_pair(given, "max_version as (major, minor)", &major, &minor))
    return false;
  ((request *)out)->versioned = major >= DL_MAJOR;
  return true;
}

static int read_dl_device(PyObject *given, void *out) {
  int type = 0, index = 0;
  if (given == Py_None) return true;
  if (!read_pair(given, "dl_device as (type, index)", &type, &index)) return false;
  for (int kind = WEIR_PLACE_CPU; kind <= WEIR_PLACE_CUDA; kind++)
    if (device_types[kind] == type) {
      weir_place place = {(weir_place_kind)kind, type == DL_CUDA ? index : 0};
      ((request *)out)->device = (optional_place){true, place};
      return true;
    }
  return exported(weir_fail(WEIR_ERROR_UNSUPPORTED,
                            "DLPack device type %d is not CPU (1), CUDA (2) or pinned (3) memory",
                            type));
}

static int read_stream(PyObject *given, void *out) {
  if (given == Py_None) return true;
  if (!PyLong_Check(given) || PyBool_Check(given))
    return wrong_type("a stream as an integer or None", given);
  long long stream = PyLong_AsLongLong(given);
  if (stream == -1 && PyErr_Occurred()) return false;
  ((request *)out)->stream = stream;
  return stream > 0 || stream == DL_NO_STREAM ||
         exported(weir_fail(WEIR_ERROR_INVALID,
                            "%lld is no DLPack stream: None or 1 is the legacy default stream, 2 "
                            "the per-thread one, and -1 asks for no ordering",
                            stream));
}

static int read_copy(PyObject *given, void *out) {
  int truth = given == Py_None ? 0 : PyObject_IsTrue(given);
  ((request *)out)->must_copy = truth > 0;
  ((request *)out)->may_copy = truth > 0 || given == Py_None;
  return truth >= 0;
}

static void delete_unused(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
    dl_versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
    WITHOUT_EXCEPTION(managed->deleter(managed));
  } else if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
    dl_legacy *managed = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
    WITHOUT_EXCEPTION(managed->deleter(managed));
  }
}

bool is_own_capsule(PyObject *capsule) { return PyCapsule_GetDestructor(capsule) == delete_unused; }

/* The table of the library whose current stream the export follows, or NULL for a fence. */
static dl_exchange *consumers_table(weir_place place, long long stream) {
  bool is_caller;
  dl_exchange *table = place.kind == WEIR_PLACE_CPU ? NULL : loaded_table(&is_caller);
  /* A consumer names no stream for pinned memory, though it may well upload from it. */
  if (!table || (place.kind == WEIR_PLACE_PINNED && stream == 0)) return table;
  void *current;
  if (table_current_stream(table, place.device, &current) != WEIR_OK) return NULL;
  if ((uintptr_t)current > DL_LEGACY_STREAM) return stream == (intptr_t)current ? table : NULL;
  /* Every library starts on the legacy default stream, so that one doesn't tell who is asking. */
  return is_caller && (stream == 0 || stream == DL_LEGACY_STREAM) ? table : NULL;
}

static PyObject *make_versioned(const weir_tensor *tensor, const weir_share_options *options,
                                int device_type, bool copied) {
  dl_versioned *managed;
  if (!exported(WITHOUT_GIL(weir_tensor_to_dlpack(tensor, options, &managed)))) return NULL;
  managed->tensor.device_type = device_type;
  if (copied) managed->flags |= DL_IS_COPIED;
  PyObject *capsule = PyCapsule_New(managed, VERSIONED_CAPSULE, delete_unused);
  if (!capsule) managed->deleter(managed);
  return capsule;
}

static PyObject *make_legacy(const weir_tensor *tensor, const weir_share_options *options,
                             int device_type) {
  dl_legacy *managed;
  if (!exported(WITHOUT_GIL(weir_tensor_to_dlpack_legacy(tensor, options, &managed)))) return NULL;
  managed->tensor.device_type = device_type;
  PyObject *capsule = PyCapsule_New(managed, LEGACY_CAPSULE, delete_unused);
  if (!capsule) managed->deleter(managed);
  return capsule;
}

static weir_status copy_to(const weir_tensor *tensor, weir_place place, weir_tensor **copy) {
  weir_status status = weir_tensor_create(WEIR_DTYPE_NONE, copy);
  return status == WEIR_OK ? weir_tensor_copy_from(*copy, tensor, place, NULL) : status;
}

static PyObject *make_capsule(const weir_tensor *tensor, const request *asked) {
  weir_place from = weir_tensor_place(tensor),
             to = asked->device.given ? asked->device.place : from;
  bool moves =
      !weir_place_equal(from, to) && !(from.kind == WEIR_PLACE_PINNED && to.kind == WEIR_PLACE_CPU);
  weir_status status = WEIR_OK;
  weir_tensor *copy = NULL;
  if (asked->stream > 0 && to.kind == WEIR_PLACE_CPU)
    status = weir_fail(WEIR_ERROR_INVALID, "an export of cpu memory takes no stream");
  else if (moves && !asked->may_copy)
    status = weir_fail(WEIR_ERROR_INVALID, "going from %s to %s needs a copy, but copy=False",
                       weir_place_name(from).text, weir_place_name(to).text);
  else if (moves || asked->must_copy)
    status = WITHOUT_GIL(copy_to(tensor, to, &copy));

  /* PyTorch refuses a capsule of pinned memory, so that label is given only when asked for. */
  int type = to.kind == WEIR_PLACE_PINNED && !asked->device.given ? DL_CPU : device_types[to.kind];
  const weir_tensor *shared = copy ? copy : tensor;
  weir_share_options options = {.size = sizeof options, .sharing = WEIR_SHARE_FENCED};
  dl_exchange *table =
      status == WEIR_OK ? consumers_table(weir_tensor_place(shared), asked->stream) : NULL;
  if (table) follow_current_stream(&options, table, weir_tensor_place(shared).kind);
  PyObject *capsule = !exported(status)  ? NULL
                      : asked->versioned ? make_versioned(shared, &options, type, copy != NULL)
                                         : make_legacy(shared, &options, type);
  if (capsule) torch_note_place(weir_tensor_place(shared));
  weir_tensor_release(copy);
  return capsule;
}

PyObject *tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords) {
  static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
  request asked = {.may_copy = true};
  tensor_object *tensor = (tensor_object *)self;
  reservation use = {&tensor, 1};
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$O&O&O&O&:__dlpack__", names, read_stream,
                                   &asked, read_version, &asked, read_dl_device, &asked, read_copy,
                                   &asked) ||
      !reservation_begin(&use))
    return NULL;
  PyObject *capsule = make_capsule(tensor->handle, &asked);
  reservation_end(&use);
  return capsule;
}

PyObject *tensor_dlpack_device(PyObject *self, PyObject *Py_UNUSED(unused)) {
  const weir_tensor *tensor = settled(self);
  if (!tensor) return NULL;
  weir_place place = weir_tensor_place(tensor);
  return Py_BuildValue("(ii)", device_types[place.kind], place.device);
}
