/* What the extension's files share. Unless a comment says otherwise, a function needs the GIL, and
 * returns false or NULL with a Python exception set when it fails. */
#ifndef WEIR_PYTHON_BINDING_H
#define WEIR_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <sys/queue.h>
#include <weir/weir.h>

typedef struct tensor_object {
  PyObject base;
  weir_tensor *handle;
  PyObject *torch_tensor; /* the PyTorch tensor that this is an import or a view of, or NULL */
  Py_ssize_t users;       /* how many calls have reserved it; see reservation.h */
  const struct reservation *replacer; /* the call that is giving it new storage, or NULL */
  weir_place new_place;               /* where that storage will be */
  uint64_t first_waiter;              /* the ticket of the oldest call that waits for it, or 0 */
  unsigned forks;                     /* the process's fork count when it was reserved */
} tensor_object;

typedef struct stream_object {
  PyObject base;
  weir_stream *handle;
  weir_priority priority;
  PyObject *owner; /* what a borrowed cudaStream_t came from, or NULL */
  LIST_ENTRY(stream_object) link;
} stream_object;

typedef struct context_object {
  PyObject base;
  weir_context *handle;
  stream_object *stream;
} context_object;

extern PyType_Spec tensor_spec, stream_spec, event_spec, context_spec, graph_spec;
extern PyTypeObject *tensor_type, *stream_type, *event_type, *context_type, *graph_type;
extern PyMethodDef current_functions[], copy_functions[], import_functions[], op_functions[],
    setting_functions[];

/* A row of a method table, for a function that takes keywords. */
#define WITH_KEYWORDS(name, function, doc)                                                         \
  { name, (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS, doc }

/* The same, for a function that reads its arguments with match_arguments. */
#define FAST_CALL(name, function, doc)                                                             \
  { name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS, doc }

/* module.c */

void *object_new(PyTypeObject *type);
void object_free(PyObject *self);
static inline PyObject *none_if(bool ok) { return ok ? Py_NewRef(Py_None) : NULL; }

/* errors.c */

extern PyObject *error_type, *export_error_type;
bool errors_add(PyObject *module);

/* Raises `type` for a failed call, with the thread's message. */
void raise_failure(weir_status status, PyObject *type);

static inline bool succeeded(weir_status status) {
  if (status != WEIR_OK) raise_failure(status, error_type);
  return status == WEIR_OK;
}

/* Raises TypeError: "expected `what`, not" the type of `given`. */
bool wrong_type(const char *what, PyObject *given);

/* Puts "pair `index`: " before the pending exception's message, as the library does for a batch.
 * Returns false. */
bool blame_pair(Py_ssize_t index);

/* Turns that beginning, if the pending exception has it, into "`list`[index]: ". */
void rename_pair(const char *list);

/* The status of a call that may wait, made while other Python threads run. */
#define WITHOUT_GIL(call)                                                                          \
  __extension__({                                                                                  \
    PyThreadState *thread_ = PyEval_SaveThread();                                                  \
    weir_status status_ = (call);                                                                  \
    PyEval_RestoreThread(thread_);                                                                 \
    status_;                                                                                       \
  })

/* Sets a pending exception aside during a statement that may run a producer's deleter, whose Python
 * code must not see it. */
#define WITHOUT_EXCEPTION(statement)                                                               \
  do {                                                                                             \
    PyObject *type_, *value_, *traceback_;                                                         \
    PyErr_Fetch(&type_, &value_, &traceback_);                                                     \
    statement;                                                                                     \
    PyErr_Restore(type_, value_, traceback_);                                                      \
  } while (0)

/* arguments.c. The readers are "O&" converters; their comments name what `out` points to. */

typedef struct optional_place {
  bool given;
  weir_place place;
} optional_place;

typedef struct int_list {
  int count;
  int64_t values[WEIR_MAX_RANK];
} int_list;

enum { MAX_PARAMETERS = 5 };

typedef struct signature {
  const char *function;
  int required, positional;          /* how many must be given, and how many may go by position */
  const char *names[MAX_PARAMETERS]; /* "" is a parameter that goes by position only */
} signature;

/* Lends each parameter's argument, or NULL, in `out`. The calls that programs make for every small
 * tensor use this, since it makes no tuple and reads no format. */
bool match_arguments(const signature *form, PyObject *const *args, Py_ssize_t count,
                     PyObject *keywords, PyObject *out[MAX_PARAMETERS]);

int read_place(PyObject *given, void *out);          /* weir_place */
int read_optional_place(PyObject *given, void *out); /* optional_place */
int read_device(PyObject *given, void *out);         /* weir_place; None is the current GPU */
int read_dtype(PyObject *given, void *out);          /* weir_dtype; None is WEIR_DTYPE_NONE */
int read_context(PyObject *given, void *out);        /* weir_context *, lent; None is NULL */
int read_ints(PyObject *given, void *out);           /* int_list, from an integer or a sequence */
bool read_axes(const int_list *list, int axes[WEIR_MAX_RANK]);
PyObject *place_to_string(weir_place place);

/* A tuple of the arrays in a list or another iterable. */
PyObject *as_batch(PyObject *given);

/* tensor.c */

/* Takes `handle` over, even if it fails. `torch_tensor` may be NULL. */
PyObject *tensor_adopt(weir_tensor *handle, PyObject *torch_tensor);

PyObject *axes_to_tuple(int rank, const int64_t *values);

static inline PyObject *torch_tensor_of(PyObject *tensor) {
  return ((tensor_object *)tensor)->torch_tensor;
}

/* views.c: gives the caller a view of all of a Tensor. */
bool view_whole(PyObject *tensor, weir_tensor **out);

/* Tensor's methods in subscript.c, views.c, copy.c, item.c, export.c and asarray.c */
PyObject *tensor_subscript(PyObject *self, PyObject *key);
PyObject *tensor_permute(PyObject *self, PyObject *args);
PyObject *tensor_reshape(PyObject *self, PyObject *args);
PyObject *tensor_expand(PyObject *self, PyObject *args);
PyObject *tensor_flip(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *tensor_bitcast(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *tensor_as_strided(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *tensor_copy_from(PyObject *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords);
PyObject *tensor_explain_copy(PyObject *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords);
PyObject *tensor_item(PyObject *self, PyObject *args, PyObject *keywords);
int tensor_truth(PyObject *self);
int tensor_assign(PyObject *self, PyObject *key, PyObject *value);
PyObject *tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *tensor_dlpack_device(PyObject *self, PyObject *unused);
PyObject *tensor_array(PyObject *self, PyObject *args, PyObject *keywords);

/* asarray.c: the dict of __array_interface__, which is that of __cuda_array_interface__ too. */
PyObject *array_interface(void *data, weir_dtype dtype, int rank, const int64_t *shape,
                          const int64_t *strides, bool read_only);

/* stack.c */
PyObject *stack(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keywords);

/* waits.c. Each goes before one of the library's waits, and fails only if a signal's handler
 * raises, as Ctrl-C's does. */

bool await_event(weir_event *event, bool spins);
bool await_stream(weir_stream *stream);

/* A NULL `ctx` is this thread's current context at `place`. */
bool await_context(weir_context *ctx, weir_place place);

/* Waits for the streams of the device that Python knows of. */
bool await_device(weir_place place);

/* export.c: whether Tensor.__dlpack__ made this capsule. Can't fail. */
bool is_own_capsule(PyObject *capsule);

/* graph.c. A NULL `ctx` stands for this thread's current contexts. */

/* Whether a Graph may be recording the calls on `ctx`. Can't fail. */
bool graph_capturing(const weir_context *ctx);

/* Has each replay of that Graph tell autograd of a write to this PyTorch tensor. */
bool graph_note_write(const weir_context *ctx, PyObject *torch_tensor);

/* stream.c */

/* Takes `handle` over, even if it fails. */
stream_object *stream_adopt(weir_stream *handle);
stream_object *stream_create(weir_place place, weir_priority priority);

/* A new reference to `given` if it is a Stream, else a borrowed stream of the GPU `place`. */
stream_object *as_stream(PyObject *given, weir_place place);

/* A list of the live Streams at `place`, apart from borrowed ones, whose handles may be gone. */
PyObject *streams_at(weir_place place);

/* event.c: `event` may be of any type. */
bool event_record_on(PyObject *event, stream_object *stream);
bool event_hold(PyObject *event, stream_object *stream);

/* current.c */

bool context_enter(context_object *context);
bool context_leave(context_object *context);
context_object *current_context(weir_place place);

/* Whether it is this thread's innermost entered context on its device. Can't fail. */
bool context_is_current(const context_object *context);

/* The GPU of this thread's innermost entered CUDA context, or GPU 0. Can't fail. */
weir_place current_gpu(void);

/* context.c: takes both over, even if it fails. */
context_object *context_adopt(weir_context *handle, stream_object *stream);

#endif
