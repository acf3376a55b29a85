/* What weir knows about the libraries whose arrays it shares. It never imports one: it learns from
 * the types that it is given, and from the modules that the program has loaded. */
#ifndef WEIR_PYTHON_PRODUCER_H
#define WEIR_PYTHON_PRODUCER_H

#include "binding.h"
#include "dlpack.h"

/* What holds for all arrays of one type. */
typedef struct producer {
  dl_exchange *table; /* NULL if its arrays must be asked through __dlpack__ */
  bool is_numpy, is_torch, is_immutable, is_masked;
  bool is_scalar; /* one of NumPy's */
  bool is_buffer; /* It has the buffer protocol, and no __dlpack__. */
} producer;

/* An array's memory, in the terms of weir_tensor_wrap. */
typedef struct array_layout {
  char *data;
  weir_dtype dtype;
  weir_place place;
  bool read_only;
  int rank;
  int64_t shape[WEIR_MAX_RANK], strides[WEIR_MAX_RANK];
} array_layout;

/* producer.c. None of these can fail, unless it returns a status. */

producer producer_of(PyObject *array);

/* A new reference to `module`.`name`, or NULL if the program hasn't loaded it. */
PyObject *loaded(const char *module, const char *name);

/* Whether `base`, which may be any object or NULL, is `type` or one of its bases. */
bool is_subtype(PyTypeObject *type, PyObject *base);

/* Whether `type` is the class `module`.`name`, or derives from it. */
bool is_loaded_subtype(PyTypeObject *type, const char *module, const char *name);

/* The dtype with this DLPack code and size, or WEIR_DTYPE_NONE. */
weir_dtype dtype_from_dlpack(int code, int bits);

/* Sets the axes of a layout that has its dtype and rank. Returns false if a stride that matters is
 * no whole number of elements. */
bool layout_set_axes(array_layout *layout, const Py_ssize_t *shape, const Py_ssize_t *byte_strides);

/* Whether `type` has the attribute `name` of its `base`, rather than one of its own. */
bool inherits(PyTypeObject *type, PyObject *base, const char *name);

/* The table of a loaded library that tells its current stream, or NULL. If the Python code that
 * called weir belongs to such a library, it is that one, and `is_caller` is set. */
dl_exchange *loaded_table(bool *is_caller);

/* weir_share_options.current_stream, for a dl_exchange. It doesn't need the GIL. */
weir_status table_current_stream(void *table, int device, void **cuda_stream);

/* Makes `options` follow the current stream of the library that owns `table`, if it has one. */
void follow_current_stream(weir_share_options *options, dl_exchange *table, weir_place_kind kind);

/* numpy.c. Neither can fail. */

/* Whether numpy_describe can read the arrays of this type. */
bool numpy_recognize(PyTypeObject *type);

/* Returns false for an array that weir can't share, whose __dlpack__ then says why. */
bool numpy_describe(PyObject *array, array_layout *out);

/* buffer.c */

/* Whether the type has the buffer protocol. Can't fail. */
bool buffer_recognize(PyTypeObject *type);

/* The layout holds for as long as the memoryview lives. */
bool buffer_describe(PyObject *memoryview, array_layout *out);

/* torch.c */

bool torch_prepare(void);

/* Sets `is_torch` for PyTorch's types, and drops the table of one that it doesn't serve. */
void torch_recognize(PyTypeObject *type, producer *out);

/* Returns false, with no exception, for a tensor whose __dlpack__ must be asked instead. */
bool torch_describe(PyObject *tensor, const dl_exchange *table, array_layout *out);

/* Tells whether the tensor's values are the negation or the conjugate of what its memory holds: 1
 * or 0, or -1 on failure. */
int torch_is_lazy(PyObject *tensor, bool may_be_complex);

/* A new tensor whose memory holds the values of a lazy one. */
PyObject *torch_resolve(PyObject *tensor);

/* The object that keeps the memory alive even after `tensor.data = other`. */
PyObject *torch_storage(PyObject *tensor);

bool torch_current_gpu(weir_place *out);

/* Whether PyTorch is loaded and has started CUDA. Can't fail. */
bool torch_uses_cuda(void);

/* Refuses a destination whose gradient a write would falsify. */
bool torch_check_write(PyObject *tensor);

/* Tells autograd that each tensor of a tuple has been changed in place. */
bool torch_note_writes(PyObject *tensors);

/* Says that memory at `place` has just been shared, which may show that CUDA is running. */
void torch_note_place(weir_place place);

#endif
