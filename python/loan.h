/* A copy that gives a tensor new storage needs sole use of its handle, but Python threads share
 * objects freely and calls run without the GIL. So each such call takes its tensors on loan: many
 * may use a tensor, or one may replace its storage. The GIL guards these books. A loan takes all
 * its tensors at once and waits for older loans only, so loans can't deadlock. */
#ifndef WEIR_PYTHON_LOAN_H
#define WEIR_PYTHON_LOAN_H

#include "binding.h"

typedef struct loan {
  tensor_object *const *tensors; /* may repeat */
  Py_ssize_t count;
} loan;

bool loans_prepare(void);

/* Waits until none of the tensors is getting new storage, and lets earlier waiters go first, so
 * that a loop of such copies starves nobody. Their handles can then be read until the GIL is
 * released or Python code runs. */
bool loan_await(const loan *self);

/* Between loan_await and loan_take: notes that this call will give `tensor` new storage. */
void loan_replace(const loan *self, tensor_object *tensor, weir_place place);

/* Starts the loan, and waits for other users of the tensors that it replaces. */
bool loan_take(const loan *self);

/* Starts a loan that replaces nothing. */
static inline bool loan_begin(const loan *self) { return loan_await(self) && loan_take(self); }

/* Ends a loan that started. */
void loan_end(const loan *self);

/* loan_await for one Tensor; gives its handle. */
weir_tensor *settled(PyObject *tensor);

#endif
