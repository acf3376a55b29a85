#include "loan.h"

#include <pthread.h>
#include <time.h>

static unsigned forks;
static uint64_t tickets;      /* the last one drawn; a call that may have to wait draws the next */
static uint64_t void_tickets; /* those up to here belong to threads that a fork left behind */
static _Thread_local int open_loans; /* more than one if a deleter or __index__ calls back */

static void count_fork(void) {
  forks++;
  void_tickets = tickets;
}

bool loans_prepare(void) { return pthread_atfork(NULL, NULL, count_fork) == 0 || PyErr_NoMemory(); }

static weir_status nap(void) {
  nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
  return WEIR_OK;
}

/* Lets the loans on `tensor` go on for a moment, unless they could never end. */
static bool give_way(const tensor_object *tensor) {
  if (tensor->forks != forks)
    return succeeded(
        weir_fail(WEIR_ERROR_STATE, "another thread was using this tensor at the fork"));
  if (!Py_IsInitialized()) /* daemon threads end without returning their loans */
    return succeeded(weir_fail(WEIR_ERROR_STATE, "another thread was using this tensor when the "
                                                 "interpreter began to exit"));
  if (open_loans > 0)
    return succeeded(weir_fail(WEIR_ERROR_STATE, "code that runs inside a weir call can't wait "
                                                 "for a tensor to get new storage"));
  return succeeded(WITHOUT_GIL(nap()));
}

static bool has_earlier_waiter(const tensor_object *tensor, uint64_t ticket) {
  return tensor->first_waiter > void_tickets && tensor->first_waiter < ticket;
}

/* A tensor that keeps this call waiting, or NULL. A call that can't wait goes ahead of waiters. */
static const tensor_object *find_obstacle(const loan *self, uint64_t ticket) {
  for (Py_ssize_t i = 0; i < self->count; i++) {
    const tensor_object *tensor = self->tensors[i];
    if (tensor->replacer ||
        (has_earlier_waiter(tensor, ticket) && open_loans == 0 && Py_IsInitialized()))
      return tensor;
  }
  return NULL;
}

static void queue_up(const loan *self, uint64_t ticket) {
  for (Py_ssize_t i = 0; i < self->count; i++)
    if (!has_earlier_waiter(self->tensors[i], ticket)) self->tensors[i]->first_waiter = ticket;
}

static void leave_queue(const loan *self, uint64_t ticket) {
  for (Py_ssize_t i = 0; i < self->count; i++)
    if (self->tensors[i]->first_waiter == ticket) self->tensors[i]->first_waiter = 0;
}

bool loan_await(const loan *self) {
  uint64_t ticket = ++tickets;
  const tensor_object *obstacle;
  bool ok = true;
  while (ok && (obstacle = find_obstacle(self, ticket))) {
    queue_up(self, ticket);
    ok = obstacle->replacer ? give_way(obstacle) : succeeded(WITHOUT_GIL(nap()));
  }
  leave_queue(self, ticket);
  return ok;
}

void loan_replace(const loan *self, tensor_object *tensor, weir_place place) {
  tensor->replacer = self;
  tensor->heading = place;
}

static void give_back(const loan *self) {
  for (Py_ssize_t i = 0; i < self->count; i++)
    if (self->tensors[i]->replacer != self) self->tensors[i]->users--;
  for (Py_ssize_t i = 0; i < self->count; i++)
    if (self->tensors[i]->replacer == self) self->tensors[i]->replacer = NULL;
}

bool loan_take(const loan *self) {
  for (Py_ssize_t i = 0; i < self->count; i++) {
    tensor_object *tensor = self->tensors[i];
    if (tensor->users == 0) tensor->forks = forks;
    if (tensor->replacer != self) tensor->users++;
  }
  for (Py_ssize_t i = 0; i < self->count; i++)
    while (self->tensors[i]->replacer == self && self->tensors[i]->users > 0)
      if (!give_way(self->tensors[i])) {
        give_back(self);
        return false;
      }
  open_loans++;
  return true;
}

void loan_end(const loan *self) {
  open_loans--;
  give_back(self);
}

weir_tensor *settled(PyObject *tensor) {
  tensor_object *self = (tensor_object *)tensor;
  return loan_await(&(loan){&self, 1}) ? self->handle : NULL;
}
