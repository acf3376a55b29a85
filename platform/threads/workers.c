/* The worker pool, which decides how many threads a job gets, and when they sleep. */
#include <sched.h>
#include <semaphore.h>

#include "cores.h"
#include "crowding.h"
#include "team.h"

/* A thread that is awake is worth hiring for this many bytes. */
#define AWAKE_SHARE (128 * WEIR_KIB)

/* Waking a thread costs about as much as copying this many. So the best team grows with the square
 * root of the job. */
#define WAKE_BYTES (256 * WEIR_KIB)

/* Less than this is done before any worker could help. */
#define SOLO_BYTES (512 * WEIR_KIB)

/* On a crowded machine a job gets workers only if it would take one thread about a time slice. They
 * then give way between steps after a shift, before the system stops them inside one. */
#define CROWDED_BYTES (16 * WEIR_MIB)
#define SHIFT_NS 1000000

/* Workers stay awake after a job that closely followed another, but never longer than this. */
#define LINGER_NS 600000

/* An idle core takes up to this long to wake. */
#define WAKE_NS 200000

enum { BYTES_PER_NS = 8, ROUSED = 7 };

typedef struct worker {
  sem_t alarm;
  int64_t woken_at;
  struct worker *next;
  weir_core_watch watch;
} worker;

static struct pool {
  pthread_mutex_t lock;
  LIST_HEAD(, weir_team) teams; /* These have seats on offer. */
  worker *asleep;               /* The last to fall asleep is woken first, so the same few work. */
  int workers;
  atomic_int seats, idle; /* An idle worker is awake, or has been woken, and has no seat. */
  _Atomic int64_t ended_at, awake_until;
} pool = {.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};

static void forget_workers(void) {
  pool = (struct pool){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

/* Needs the pool's lock. */
static void set_seats(weir_team *team, int seats) {
  if (team->seats == 0 && seats > 0) LIST_INSERT_HEAD(&pool.teams, team, link);
  if (team->seats > 0 && seats == 0) LIST_REMOVE(team, link);
  pool.seats += seats - team->seats;
  team->seats = seats;
}

static weir_team *await_seat(worker *self) {
  for (;; sched_yield()) {
    if (pool.seats == 0 && weir_now() < pool.awake_until) continue;
    if (pthread_mutex_trylock(&pool.lock) != 0) continue;
    weir_team *team = LIST_FIRST(&pool.teams);
    pool.idle--;
    if (team) {
      team->workers++;
      set_seats(team, team->seats - 1);
    } else {
      self->next = pool.asleep;
      pool.asleep = self;
    }
    pthread_mutex_unlock(&pool.lock);
    return team;
  }
}

/* Returns true if the worker leaves only to give way to another program. */
static bool work_for(weir_team *team) {
  weir_kernel_stream = team->kernel_stream;
  for (int64_t joined = weir_now(), busy_at = joined; !team->is_over;) {
    bool found = team->step(team->state);
    int64_t now = weir_now();
    if (found) busy_at = now;
    if (!found && now - busy_at >= team->patience_ns) break;
    if (now - joined > SHIFT_NS && weir_is_crowded(now)) return true;
    if (!found) weir_relax();
  }
  return false;
}

static void leave(weir_team *team, bool keeps_seat_open) {
  pool.idle++;
  if (keeps_seat_open) {
    pthread_mutex_lock(&pool.lock);
    if (!team->is_over) set_seats(team, team->seats + 1);
    pthread_mutex_unlock(&pool.lock);
  }
  team->workers--; /* The team may be gone after this. */
  if (keeps_seat_open) sched_yield();
}

static void *serve(void *unused) {
  (void)unused;
  weir_cores_spread();
  worker self = {.watch = {.since = weir_now()}};
  sem_init(&self.alarm, 0, 0);
  for (;;) {
    weir_team *team = await_seat(&self);
    if (team) leave(team, work_for(team));
    weir_crowding_check(&self.watch);
    if (team) continue;
    while (sem_wait(&self.alarm) != 0) continue;
    self.watch.since = weir_min(self.woken_at + WAKE_NS, weir_now());
  }
  return NULL;
}

/* Makes `wanted` workers idle, with new ones if too few are asleep. Releases the pool's lock. */
static void wake(int wanted, int most_workers) {
  worker *woken = NULL;
  for (; pool.idle < wanted; pool.idle++) {
    if (pool.asleep) {
      worker *sleeper = pool.asleep;
      pool.asleep = sleeper->next;
      sleeper->next = woken;
      woken = sleeper;
    } else if (pool.workers < most_workers && weir_thread_start(serve, NULL) == WEIR_OK) {
      pool.workers++;
    } else {
      break;
    }
  }
  pthread_mutex_unlock(&pool.lock);
  for (worker *next; woken; woken = next) {
    next = woken->next;
    woken->woken_at = weir_now();
    sem_post(&woken->alarm);
  }
}

void weir_workers_rouse(void) {
  int64_t now = weir_now();
  if (weir_is_crowded(now)) return;
  pool.awake_until = now + LINGER_NS;
  pthread_mutex_lock(&pool.lock);
  wake((int)weir_min(ROUSED, weir_num_threads() - 1), 0);
}

int weir_team_begin(weir_team *team, int64_t bytes, int most) {
  *team = (weir_team){.linger_ns = -1, .kernel_stream = weir_kernel_stream};
  if (bytes < SOLO_BYTES) return 1;
  int64_t now = weir_now(), gap = now - pool.ended_at;
  team->linger_ns = 0;
  if (weir_is_crowded(now) && bytes < CROWDED_BYTES) return 1;
  /* Waiting awake pays only for a gap that is shorter than the job would be without workers. */
  if (gap < weir_min(bytes / BYTES_PER_NS, LINGER_NS) && !weir_is_crowded(now))
    team->linger_ns = weir_min(2 * gap + LINGER_NS / 8, LINGER_NS);
  most = (int)weir_min(most, weir_num_threads());
  if (team->linger_ns > 0 || now < pool.awake_until)
    return (int)weir_min(bytes / AWAKE_SHARE, most);
  int64_t threads = 1;
  while (threads < most && (threads + 1) * (threads + 1) * WAKE_BYTES <= bytes) threads++;
  return (int)threads;
}

void weir_team_hire(weir_team *team, int threads) {
  if (1 + team->workers + team->seats >= threads) return;
  team->has_hired = true;
  pthread_mutex_lock(&pool.lock);
  set_seats(team, (int)weir_max(threads - 1 - team->workers, 0));
  wake(pool.seats, threads - 1);
}

void weir_team_end(weir_team *team) {
  if (team->linger_ns < 0) return;
  if (team->linger_ns > 0) pool.awake_until = weir_now() + team->linger_ns;
  if (team->has_hired) {
    pthread_mutex_lock(&pool.lock);
    team->is_over = true;
    set_seats(team, 0);
    pthread_mutex_unlock(&pool.lock);
    for (int64_t since = weir_now(); team->workers > 0;) weir_pause(since);
  }
  pool.ended_at = weir_now();
}
