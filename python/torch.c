/* Asks PyTorch what DLPack doesn't tell of a tensor: whether it is pinned or lazily negated, and
 * what a write to it means for autograd. */
#include "producer.h"

#include <pthread.h>

/* PyTorch's own functions, looked up when its first tensor arrives. */
static struct {
  bool found;
  PyObject *is_neg, *is_conj, *is_pinned, *untyped_storage, *requires_grad_name;
  PyObject *is_grad_enabled, *increment_version;
  bool increments_many; /* Older versions take one tensor at a time. */
} torch;

/* weir_place_of is quicker than Tensor.is_pinned, but starts CUDA, which would cost a program that
 * has no use for it a second, and break its later forks. */
static enum { CUDA_NOT_SEEN, CUDA_RUNNING, CUDA_LEFT_IN_PARENT } cuda;

static void after_fork(void) {
  if (cuda == CUDA_RUNNING) cuda = CUDA_LEFT_IN_PARENT;
}

bool torch_prepare(void) { return pthread_atfork(NULL, NULL, after_fork) == 0 || PyErr_NoMemory(); }

void torch_note_place(weir_place place) {
  if (place.kind != WEIR_PLACE_CPU && cuda == CUDA_NOT_SEEN) cuda = CUDA_RUNNING;
}

static PyObject *call(PyObject *function, PyObject *argument) {
  return PyObject_CallFunctionObjArgs(function, argument, NULL);
}

/* Takes a call's result over. Gives 1 or 0, or -1 if the call failed. */
static int truth_of(PyObject *result) {
  int truth = result ? PyObject_IsTrue(result) : -1;
  Py_XDECREF(result);
  return truth;
}

static bool find_functions(PyObject *tensor_class) {
  if (torch.found) return true;
  torch.is_grad_enabled = loaded("torch", "is_grad_enabled");
  torch.increment_version = loaded("torch._C", "_increment_version");
  torch.increments_many = torch.increment_version &&
                          truth_of(PyObject_CallFunction(torch.increment_version, "(())")) >= 0;
  PyErr_Clear();
  torch.found = torch.is_grad_enabled && torch.increment_version &&
                (torch.is_neg = PyObject_GetAttrString(tensor_class, "is_neg")) &&
                (torch.is_conj = PyObject_GetAttrString(tensor_class, "is_conj")) &&
                (torch.is_pinned = PyObject_GetAttrString(tensor_class, "is_pinned")) &&
                (torch.untyped_storage = PyObject_GetAttrString(tensor_class, "untyped_storage")) &&
                (torch.requires_grad_name = PyUnicode_InternFromString("requires_grad"));
  PyErr_Clear();
  return torch.found;
}

void torch_recognize(PyTypeObject *type, producer *out) {
  PyObject *tensor_class = loaded("torch", "Tensor");
  out->is_torch = is_subtype(type, tensor_class) && find_functions(tensor_class);
  /* The table reads the plain tensor beneath a subclass, which these two may give another meaning.
   */
  if (out->is_torch && !(inherits(type, tensor_class, "__torch_dispatch__") &&
                         inherits(type, tensor_class, "__dlpack__")))
    out->table = NULL;
  Py_XDECREF(tensor_class);
}

static bool is_pinned(PyObject *tensor, const array_layout *layout) {
  if (cuda == CUDA_LEFT_IN_PARENT) return false;
  int64_t elements = 1; /* from the first to the last, since PyTorch's strides are never negative */
  for (int i = 0; i < layout->rank; i++) {
    if (layout->shape[i] == 0) return false;
    elements += (layout->shape[i] - 1) * layout->strides[i];
  }
  weir_place place;
  size_t bytes = (size_t)elements * weir_dtype_size(layout->dtype);
  if (cuda == CUDA_RUNNING && weir_place_of(layout->data, bytes, &place) == WEIR_OK)
    return place.kind == WEIR_PLACE_PINNED;
  int pinned = truth_of(call(torch.is_pinned, tensor));
  if (pinned < 0) PyErr_Clear(); /* CUDA doesn't work in this process, so nothing is pinned. */
  return pinned > 0;
}

bool torch_describe(PyObject *tensor, const dl_exchange *table, array_layout *out) {
  dl_tensor given;
  if (!table || !table->describe_array) return false;
  if (table->describe_array(tensor, &given) != 0) {
    PyErr_Clear();
    return false;
  }
  out->dtype = given.lanes == (given.code == DL_FLOAT4_E2M1FN ? 2 : 1)
                   ? dtype_from_dlpack(given.code, given.bits * given.lanes)
                   : WEIR_DTYPE_NONE;
  if (out->dtype == WEIR_DTYPE_NONE || given.ndim > WEIR_MAX_RANK ||
      (given.device_type != DL_CPU && given.device_type != DL_CUDA))
    return false;
  out->data = given.data ? (char *)given.data + given.byte_offset : NULL;
  out->read_only = false;
  out->rank = given.ndim;
  for (int i = 0; i < given.ndim; i++) {
    out->shape[i] = given.shape[i];
    out->strides[i] = given.strides[i];
  }
  out->place = given.device_type == DL_CUDA ? weir_cuda(given.device_id)
               : is_pinned(tensor, out)     ? weir_pinned()
                                            : weir_cpu();
  return true;
}

int torch_is_lazy(PyObject *tensor, bool may_be_complex) {
  int negated = truth_of(call(torch.is_neg, tensor));
  return negated == 0 && may_be_complex ? truth_of(call(torch.is_conj, tensor)) : negated;
}

PyObject *torch_resolve(PyObject *tensor) {
  PyObject *half_done = PyObject_CallMethod(tensor, "resolve_conj", NULL);
  PyObject *resolved = half_done ? PyObject_CallMethod(half_done, "resolve_neg", NULL) : NULL;
  Py_XDECREF(half_done);
  return resolved;
}

PyObject *torch_storage(PyObject *tensor) { return call(torch.untyped_storage, tensor); }

bool torch_current_gpu(weir_place *out) {
  PyObject *module = PyImport_ImportModule("torch.cuda");
  PyObject *index = module ? PyObject_CallMethod(module, "current_device", NULL) : NULL;
  bool ok = index && read_place(index, out);
  Py_XDECREF(index);
  Py_XDECREF(module);
  return ok;
}

bool torch_uses_cuda(void) {
  PyObject *is_initialized = loaded("torch.cuda", "is_initialized");
  int truth = is_initialized ? truth_of(PyObject_CallNoArgs(is_initialized)) : 0;
  PyErr_Clear();
  Py_XDECREF(is_initialized);
  return truth > 0;
}

bool torch_check_write(PyObject *tensor) {
  int tracked = truth_of(PyObject_GetAttr(tensor, torch.requires_grad_name));
  if (tracked > 0) tracked = truth_of(PyObject_CallNoArgs(torch.is_grad_enabled));
  if (tracked <= 0) return tracked == 0;
  return succeeded(weir_fail(WEIR_ERROR_INVALID,
                             "the destination requires grad, and autograd can't follow weir's "
                             "write: make it under torch.no_grad(), or to tensor.detach()"));
}

bool torch_note_writes(PyObject *tensors) {
  if (torch.increments_many) return truth_of(call(torch.increment_version, tensors)) >= 0;
  for (Py_ssize_t i = 0; i < PyTuple_Size(tensors); i++)
    if (truth_of(call(torch.increment_version, PyTuple_GetItem(tensors, i))) < 0) return false;
  return true;
}
