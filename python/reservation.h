/* Keeps Python threads from using a tensor while a copy gives it new storage. Threads share objects
 * freely and calls run without the GIL, so each call first reserves its tensors, as with a
 * readers-writer lock: many calls may use a tensor, or one may replace its storage. The GIL guards
 * the counts. A call reserves all its tensors at once and waits only for older calls, so none can
 * deadlock. */
#ifndef WEIR_PYTHON_RESERVATION_H
#define WEIR_PYTHON_RESERVATION_H

#include "binding.h"

typedef struct reservation {
  tensor_object *const *tensors; /* may repeat */
  Py_ssize_t count;
} reservation;

bool reservations_prepare(void);

/* Waits until none of the tensors is getting new storage, and lets earlier waiters go first, so
 * that a loop of such copies starves nobody. Their handles can then be read until the GIL is
 * released or Python code runs. */
bool reservation_await(const reservation *self);

/* Between reservation_await and reservation_take: notes that this call will give `tensor` new
 * storage. */
void reservation_replace(const reservation *self, tensor_object *tensor, weir_place place);

/* Starts the reservation, and waits for other users of the tensors that it replaces. */
bool reservation_take(const reservation *self);
void reservation_end(const reservation *self);

/* Starts a reservation that replaces nothing. */
static inline bool reservation_begin(const reservation *self) {
  return reservation_await(self) && reservation_take(self);
}

/* Waits until this one Tensor isn't getting new storage, and returns its handle. */
weir_tensor *settled(PyObject *tensor);

#endif
