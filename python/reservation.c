/* Makes calls take turns on a tensor whose storage is being replaced. */
#include "reservation.h"

#include <pthread.h>
#include <time.h>

static unsigned forks;
static uint64_t tickets; /* Each call draws the next ticket, so a lower one is an older call. */
static uint64_t void_tickets; /* Tickets up to this one are of threads that a fork left behind. */
static _Thread_local int open_reservations; /* A deleter or __index__ may nest calls. */

static void count_fork(void) {
  forks++;
  void_tickets = tickets;
}

bool reservations_prepare(void) {
  return pthread_atfork(NULL, NULL, count_fork) == 0 || PyErr_NoMemory();
}

static weir_status nap(void) {
  nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
  return WEIR_OK;
}

/* Sleeps a moment so that the calls that hold `tensor` can finish. Fails if they never could. */
static bool give_way(const tensor_object *tensor) {
  if (tensor->forks != forks)
    return succeeded(
        weir_fail(WEIR_ERROR_STATE, "another thread was using this tensor at the fork"));
  if (!Py_IsInitialized()) /* Daemon threads die with their reservations open. */
    return succeeded(weir_fail(WEIR_ERROR_STATE, "another thread was using this tensor when the "
                                                 "interpreter began to exit"));
  if (open_reservations > 0)
    return succeeded(weir_fail(WEIR_ERROR_STATE, "code that runs inside a weir call can't wait "
                                                 "for a tensor to get new storage"));
  return succeeded(WITHOUT_GIL(nap()));
}

static bool has_earlier_waiter(const tensor_object *tensor, uint64_t ticket) {
  return tensor->first_waiter > void_tickets && tensor->first_waiter < ticket;
}

/* Finds a tensor that keeps this call waiting. A call that can't wait goes ahead of waiters. */
static const tensor_object *find_obstacle(const reservation *self, uint64_t ticket) {
  for (Py_ssize_t i = 0; i < self->count; i++) {
    const tensor_object *tensor = self->tensors[i];
    if (tensor->replacer ||
        (has_earlier_waiter(tensor, ticket) && open_reservations == 0 && Py_IsInitialized()))
      return tensor;
  }
  return NULL;
}

static void start_waiting(const reservation *self, uint64_t ticket) {
  for (Py_ssize_t i = 0; i < self->count; i++)
    if (!has_earlier_waiter(self->tensors[i], ticket)) self->tensors[i]->first_waiter = ticket;
}

static void stop_waiting(const reservation *self, uint64_t ticket) {
  for (Py_ssize_t i = 0; i < self->count; i++)
    if (self->tensors[i]->first_waiter == ticket) self->tensors[i]->first_waiter = 0;
}

bool reservation_await(const reservation *self) {
  uint64_t ticket = ++tickets;
  const tensor_object *obstacle;
  bool ok = true;
  while (ok && (obstacle = find_obstacle(self, ticket))) {
    start_waiting(self, ticket);
    ok = obstacle->replacer ? give_way(obstacle) : succeeded(WITHOUT_GIL(nap()));
  }
  stop_waiting(self, ticket);
  return ok;
}

void reservation_replace(const reservation *self, tensor_object *tensor, weir_place place) {
  tensor->replacer = self;
  tensor->new_place = place;
}

static void give_back(const reservation *self) {
  for (Py_ssize_t i = 0; i < self->count; i++)
    if (self->tensors[i]->replacer != self) self->tensors[i]->users--;
  for (Py_ssize_t i = 0; i < self->count; i++)
    if (self->tensors[i]->replacer == self) self->tensors[i]->replacer = NULL;
}

bool reservation_take(const reservation *self) {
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
  open_reservations++;
  return true;
}

void reservation_end(const reservation *self) {
  open_reservations--;
  give_back(self);
}

weir_tensor *settled(PyObject *tensor) {
  tensor_object *self = (tensor_object *)tensor;
  return reservation_await(&(reservation){&self, 1}) ? self->handle : NULL;
}
