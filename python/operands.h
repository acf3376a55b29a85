/* The tensors of one call: the Tensors that it was given, and imports of the other arrays. Those
 * last for the call alone, so they need no Python object. A call starts the set, adds to it,
 * reserves `use`, calls the library, and finishes the set whether or not all that succeeded. */
#ifndef WEIR_PYTHON_OPERANDS_H
#define WEIR_PYTHON_OPERANDS_H

#include "reservation.h"

typedef enum operand_role {
  OPERAND_READ,       /* Nothing that the call writes earlier can change it. */
  OPERAND_READ_LATER, /* An earlier part of the call may write it. */
  OPERAND_WRITTEN,
  OPERAND_NEW, /* It is written, but was made for this call, so autograd has never seen it. */
} operand_role;

typedef struct operand {
  weir_tensor *handle;
  tensor_object *tensor; /* NULL for an import, which `handle` owns */
  PyObject *written;     /* the PyTorch tensor that the call changes, or NULL */
} operand;

enum { FEW_OPERANDS = 32 };

typedef struct operands {
  operand *items;
  Py_ssize_t count, written_count;
  reservation use; /* of the Tensors among them */
  bool is_reserved;
  bool may_have_written; /* If this is set, autograd is told even after a failure. */
  weir_context *ctx;
  tensor_object **tensors;
  operand few_items[FEW_OPERANDS];
  tensor_object *few_tensors[FEW_OPERANDS];
} operands;

/* Makes room for `capacity` operands of a call on `ctx`, which may be NULL. */
bool operands_start(operands *self, Py_ssize_t capacity, weir_context *ctx);

/* The caller keeps `given` alive until the set is finished. */
bool operands_add(operands *self, PyObject *given, operand_role role);

/* reservation_take for the set's Tensors, after reservation_await on `use`. */
bool operands_take(operands *self);

/* Ends the reservation and the imports. If the call was `ok`, tells autograd of its writes. */
bool operands_finish(operands *self, bool ok);

#endif
