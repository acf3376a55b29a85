/* Runs loops on the benchmark's own threads. */
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static struct {
  int size;
  pthread_barrier_t start;
  atomic_int working;
  _Atomic int64_t next;
  int64_t count, grain;
  weir_range_fn body;
  void *state;
} team;

static void take_ranges(void) {
  for (int64_t begin; (begin = atomic_fetch_add(&team.next, team.grain)) < team.count;)
    team.body(team.state, begin, smaller(begin + team.grain, team.count));
  atomic_fetch_sub(&team.working, 1);
}

static void *serve(void *unused) {
  for (;;) {
    pthread_barrier_wait(&team.start);
    take_ranges();
  }
  return unused;
}

weir_status team_start(int size) {
  team.size = size;
  int error = pthread_barrier_init(&team.start, NULL, (unsigned)size);
  for (int i = 1; i < size && !error; i++) {
    pthread_t thread;
    error = pthread_create(&thread, NULL, serve, NULL);
    if (!error) pthread_detach(thread);
  }
  if (!error) return WEIR_OK;
  return weir_fail(WEIR_ERROR_NO_MEMORY, "can't start %d threads: %s", size, strerror(error));
}

int team_size(void) { return team.size; }

void team_for(int64_t count, int64_t grain, weir_range_fn body, void *state) {
  if (count <= grain) {
    body(state, 0, count);
    return;
  }
  team.count = count;
  team.grain = grain;
  team.body = body;
  team.state = state;
  atomic_store(&team.next, 0);
  atomic_store(&team.working, team.size);
  pthread_barrier_wait(&team.start);
  take_ranges();
  /* Sleeping here would add a wake-up to every floor. */
  while (atomic_load(&team.working) > 0) sched_yield();
}

typedef struct channels {
  channel_fn body;
  void *state;
  atomic_int failure;
  char message[512]; /* a thread's own message is out of the caller's reach */
} channels;

static void run_channels(void *state, int64_t begin, int64_t end) {
  channels *all = state;
  for (int64_t channel = begin; channel < end; channel++) {
    int none = WEIR_OK, status = (int)all->body(all->state, (int)channel);
    if (status != WEIR_OK && atomic_compare_exchange_strong(&all->failure, &none, status))
      snprintf(all->message, sizeof all->message, "%s", weir_last_error());
  }
}

weir_status team_channels(int count, bool at_once, channel_fn body, void *state) {
  if (!at_once || count == 1) {
    for (int channel = 0; channel < count; channel++) TRY(body(state, channel));
    return WEIR_OK;
  }
  channels all = {.body = body, .state = state};
  team_for(count, 1, run_channels, &all);
  weir_status status = (weir_status)atomic_load(&all.failure);
  return status == WEIR_OK ? WEIR_OK : weir_fail(status, "%s", all.message);
}
