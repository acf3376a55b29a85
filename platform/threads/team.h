/* A team is a caller and the workers that it has hired for one job. The caller works on the job
 * too, so the job finishes even if no worker ever comes. */
#ifndef WEIR_THREADS_TEAM_H
#define WEIR_THREADS_TEAM_H

#include <sys/queue.h>
#include <weir/threads.h>

#include "base/process.h"

typedef struct weir_team {
  /* This does a little of the job, on any thread, or returns false if there is none to do now. */
  bool (*step)(void *state);
  void *state;
  int64_t patience_ns; /* A worker leaves when it has found nothing to do for this long. */

  /* The rest belongs to workers.c. */
  int64_t linger_ns;
  weir_stream *kernel_stream;
  bool has_hired;
  atomic_bool is_over;
  atomic_int seats, workers; /* These count the places on offer, and those that are taken. */
  LIST_ENTRY(weir_team) link;
} weir_team;

/* Begins a job that takes one thread about as long as copying `bytes`. Returns the number of
 * threads that pay for it now, the caller included, from 1 to `most`. */
int weir_team_begin(weir_team *team, int64_t bytes, int most);

/* Offers as many seats as bring the team up to `threads`, in place of workers that left too. */
void weir_team_hire(weir_team *team, int threads);

/* Returns when no worker is in a step, or will begin one. */
void weir_team_end(weir_team *team);

/* This is weir_parallel_for with a grain of 1, on a team that has begun. It ends the team. */
void weir_team_share(weir_team *team, int threads, int64_t count, weir_range_fn body, void *state);

/* Wakes a few workers for a job that is about to come, which then needn't wait for them. */
void weir_workers_rouse(void);

#endif
