/* The command line. A value that wasn't given is 0 or NULL. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "measure/load.h"
#include "measure/timing.h"

typedef enum command { OVERVIEW, RACE, LAYOUTS, SWEEP, COPY, OPS, COMMAND_COUNT } command;

#define MAX_LIST 64

typedef struct place_list {
  int count;
  weir_place places[MAX_LIST];
} place_list;

typedef struct options {
  command command;
  int name_count; /* the words after the command */
  const char *names[MAX_LIST];
  bool help, version, json, csv, both_ways, scatter, fresh, from_file, one_by_one, await_each, cold,
      compact, pinned;
  int64_t threads, samples, seed, count, contexts, offset, to_offset;
  int64_t pause, duration, processes;
  load_kind beside;
  int64_t size, min, max;
  place_list from, to;
  weir_dtype dtype, to_dtype;
  const char *route, *shape, *slice, *permute, *floor, *rows;
} options;

WEIR_MUST_CHECK weir_status options_parse(int argc, char **argv, options *out);

/* Reads `word`, in any case, as one of `count` choices. The error lists them. */
WEIR_MUST_CHECK weir_status choose(const char *what, const char *word, const char *const *choices,
                                   int count, int *out);

static inline int64_t or_default(int64_t given, int64_t otherwise) {
  return given ? given : otherwise;
}

/* Whether the copies compete for the machine or are paused, rather than run flat out when it is
 * idle. */
static inline bool is_disturbed(const options *given) {
  return given->beside != LOAD_NONE || given->pause || given->processes > 1;
}

/* A command's usual sampling, as changed by the options. */
sampling sampling_of(const options *given, int at_least, double budget_ms);

#endif
