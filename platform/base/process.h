/* State of the whole process: the library's lock, forks, and kernels on the call stack. */
#ifndef WEIR_PROCESS_H
#define WEIR_PROCESS_H

#include <pthread.h>
#include <stdatomic.h>
#include <weir/stream.h>

#include "base.h"

/* One lock guards the state that streams share: pending lists, caches and staging slots. Nobody
 * holds it while calling the driver, waiting for work or running a user's code. */
void weir_lock(void);
void weir_unlock(void);

/* Sleeps, with the lock released, until weir_wake_all. */
void weir_sleep(void);
void weir_wake_all(void);

/* Counts the forks behind this process. An object from another generation has lost its threads. */
extern unsigned weir_generation;

/* The stream whose kernel this thread is running, or NULL. */
extern _Thread_local weir_stream *weir_kernel_stream;

/* Fails inside a kernel. Call it before any wait that the kernel itself might be holding up. */
weir_status weir_may_wait_for(const char *what);

/* Starts a detached thread that takes no signals. */
weir_status weir_thread_start(void *(*main)(void *), void *argument);

/* Tells the core that this thread is polling, which leaves more of it to its other thread. */
static inline void weir_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/* Pauses a polling loop that began at `since`. It spins at first, and later sleeps briefly. It
 * never yields, which on a busy machine would give the core away for a whole time slice. */
void weir_pause(int64_t since);

#endif
