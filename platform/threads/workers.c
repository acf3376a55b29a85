/* The worker pool. A job offers seats, and its caller works on it too, so that a job finishes even
 * if no worker ever comes. */
#include <linux/futex.h>
#include <sched.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/process.h"
#include "cores.h"

/* Waking a worker takes about as long as copying a megabyte, so workers stay up this long for the
 * next job. */
enum { LINGER_NS = 500000 };

typedef struct job {
  weir_range_fn body;
  void *state;
  int64_t count, grain, ranges;
  _Atomic int64_t next_range;
  weir_stream *kernel_stream;
  int seats;
  atomic_int helpers;
  LIST_ENTRY(job) link;
} job;

static struct pool {
  pthread_mutex_t lock;
  LIST_HEAD(, job) jobs; /* those with seats left */
  int workers;
  atomic_int seats, sleepers;
  atomic_bool rousing; /* the first worker up wakes the rest, which spares the caller */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void forget_workers(void) { pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER}; }

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

static void run_ranges(job *work) {
  for (int64_t range; (range = work->next_range++) < work->ranges;) {
    int64_t begin = range * work->grain;
    work->body(work->state, begin, begin + weir_min(work->grain, work->count - begin));
  }
}

static job *take_seat(void) {
  if (pool.seats == 0 || pthread_mutex_trylock(&pool.lock) != 0) return NULL;
  job *work = LIST_FIRST(&pool.jobs);
  if (work) {
    work->helpers++;
    pool.seats--;
    if (--work->seats == 0) LIST_REMOVE(work, link);
  }
  pthread_mutex_unlock(&pool.lock);
  return work;
}

static void wake(int count) {
  syscall(SYS_futex, &pool.seats, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

void weir_workers_rouse(void) {
  if (pool.sleepers == 0 || weir_num_threads() == 1) return;
  pool.rousing = true;
  wake(1);
}

static job *await_job(void) {
  for (int64_t since = weir_now();;) {
    job *work = take_seat();
    if (work) return work;
    if (pool.seats > 0 || weir_now() - since < LINGER_NS) {
      sched_yield();
      continue;
    }
    pool.sleepers++;
    syscall(SYS_futex, &pool.seats, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
    pool.sleepers--;
    if (atomic_exchange(&pool.rousing, false) && weir_num_threads() > 2)
      wake(weir_num_threads() - 2);
    since = weir_now();
  }
}

static void *serve(void *unused) {
  (void)unused;
  weir_cores_spread();
  for (;;) {
    job *work = await_job();
    weir_kernel_stream = work->kernel_stream;
    run_ranges(work);
    work->helpers--;
  }
  return NULL;
}

static void offer(job *work, int seats) {
  pthread_mutex_lock(&pool.lock);
  while (pool.workers < seats && weir_thread_start(serve, NULL) == WEIR_OK) pool.workers++;
  work->seats = seats;
  LIST_INSERT_HEAD(&pool.jobs, work, link);
  pool.seats += seats;
  pthread_mutex_unlock(&pool.lock);
  if (pool.sleepers > 0) wake(seats);
}

static void withdraw(job *work) {
  pthread_mutex_lock(&pool.lock);
  if (work->seats > 0) LIST_REMOVE(work, link);
  pool.seats -= work->seats;
  pthread_mutex_unlock(&pool.lock);
  for (int64_t since = weir_now(); work->helpers > 0;) weir_pause(since);
}

void weir_parallel_for(int64_t count, int64_t grain, weir_range_fn body, void *state) {
  if (count <= 0 || !body) return;
  job work = {.body = body, .state = state, .count = count, .grain = weir_max(grain, 1)};
  work.ranges = weir_ceil_div(count, work.grain);
  work.kernel_stream = weir_kernel_stream;
  int seats = work.ranges > 1 ? (int)weir_min(work.ranges, weir_num_threads()) - 1 : 0;
  if (seats > 0) offer(&work, seats);
  run_ranges(&work);
  if (seats > 0) withdraw(&work);
}
