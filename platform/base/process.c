/* The library's lock, its behaviour across fork, and how threads start and pause. */
#include "process.h"

#include <signal.h>
#include <string.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

unsigned weir_generation;
_Thread_local weir_stream *weir_kernel_stream;

void weir_lock(void) { pthread_mutex_lock(&lock); }
void weir_unlock(void) { pthread_mutex_unlock(&lock); }
void weir_sleep(void) { pthread_cond_wait(&changed, &lock); }
void weir_wake_all(void) { pthread_cond_broadcast(&changed); }

static void enter_child(void) {
  weir_generation++;
  pthread_cond_init(&changed, NULL);
  weir_unlock();
}

/* The lock is held across a fork, so that the child never sees shared state half changed. */
__attribute__((constructor(101))) static void watch_forks(void) {
  pthread_atfork(weir_lock, weir_unlock, enter_child);
}

weir_status weir_may_wait_for(const char *what) {
  if (!weir_kernel_stream) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_STATE,
                   "a call inside a kernel can't wait for %s, which may be waiting for that kernel",
                   what);
}

weir_status weir_thread_start(void *(*main)(void *), void *argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  int error = pthread_create(&thread, NULL, main, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error) return WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "can't start a thread: %s", strerror(error));
  pthread_detach(thread);
  return WEIR_OK;
}

void weir_pause(int64_t since) {
  if (weir_now() - since < 500000)
    weir_relax();
  else
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}
