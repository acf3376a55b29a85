/* A trial runs one operation under one fault, in a process of its own. Every operation leaves the
 * values of `src` in `dst` by some way, so one check serves them all. */
#ifndef FAULTS_TRIAL_H
#define FAULTS_TRIAL_H

#include "inject.h"

enum { COLUMNS = 8, FEW_ROWS = 32, MANY_ROWS = 20000, HUGE_ROWS = 70000 };

typedef struct scenario {
  const char *name;
  /* Returns the status of the call that writes `dst`, and makes any other through INSIST. */
  weir_status (*operation)(void);
  const char *from, *to;
  int64_t rows;
  bool no_peers;
  bool cold; /* the fault may strike the library's first use */
} scenario;

extern const scenario scenarios[];
extern const int scenario_count;

/* The tensors are float32 matrices, with writes pending on other contexts than `ctx`. */
extern struct stage {
  weir_place from, to;
  int64_t shape[2];
  weir_tensor *src, *dst;
  weir_context *ctx;
  int owed_deletions;
} stage;

/* Checks that the fault explains a failure, and that it has a message. True if it is one. */
bool failed(weir_status status, const char *call);

/* A call may fail for the fault, and a synchronize once more to report it. Then it must work. */
#define INSIST(call)                                                                               \
  for (int failures = 0; failed(call, #call); failures++)                                          \
  REQUIRE(failures < 2, "%s keeps failing: %s", #call, weir_last_error())

typedef struct outcome {
  bool fired;
  int64_t streams; /* alive at the end, which a trial without a fault finds for the others */
} outcome;

/* Exits with failure if a promise is broken. */
__attribute__((noreturn)) void trial_run(const scenario *what, fault_kind kind, int64_t nth,
                                         outcome *result);

#endif
