/* Shares out ranges of a count among a team. */
#include "team.h"

/* A caller's own loop is taken to be about as long as a copy of this size. */
#define UNKNOWN_BYTES (4 * WEIR_MIB)

typedef struct ranges {
  weir_range_fn body;
  void *state;
  int64_t count, grain, total;
  _Atomic int64_t next;
} ranges;

static bool run_range(void *state) {
  ranges *self = state;
  int64_t range = self->next++;
  if (range >= self->total) return false;
  int64_t begin = range * self->grain;
  self->body(self->state, begin, begin + weir_min(self->grain, self->count - begin));
  return true;
}

static void run_all(weir_team *team, int threads, ranges *self) {
  team->step = run_range;
  team->state = self;
  weir_team_hire(team, (int)weir_min(threads, self->total));
  while (run_range(self)) continue;
  weir_team_end(team);
}

void weir_team_share(weir_team *team, int threads, int64_t count, weir_range_fn body, void *state) {
  run_all(team, threads, &(ranges){body, state, count, 1, count, 0});
}

void weir_parallel_for(int64_t count, int64_t grain, weir_range_fn body, void *state) {
  if (count <= 0 || !body) return;
  grain = weir_max(grain, 1);
  ranges self = {body, state, count, grain, weir_ceil_div(count, grain), 0};
  weir_team team;
  weir_team_begin(&team, self.total > 1 ? UNKNOWN_BYTES : 0, 1);
  run_all(&team, self.total > 1 ? weir_num_threads() : 1, &self);
}
