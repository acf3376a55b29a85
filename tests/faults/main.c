/* Fails the nth allocation, thread creation or driver call, for every n, in every scenario. An
 * argument picks the scenarios of one name. */
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "trial.h"

enum { TRIAL_SECONDS = 60 };

static const char *const kind_names[] = {"allocation", "allocations from", "thread", "driver call",
                                         "device lost at driver call"};
static outcome *shared;
static int64_t faults[FAULT_KINDS];

static bool passes(const scenario *what, fault_kind kind, int64_t nth) {
  shared->fired = false;
  pid_t pid = fork();
  REQUIRE(pid >= 0, "can't fork: %s", strerror(errno));
  if (pid == 0) {
    alarm(TRIAL_SECONDS);
    trial_run(what, kind, nth, shared);
  }
  int status;
  waitpid(pid, &status, 0);
  if (status == 0) return true;
  printf("FAILED: %s, %s to %s, %s %" PRId64 "%s\n", what->name, what->from, what->to,
         kind_names[kind], nth, WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? ": hang" : "");
  return false;
}

/* Goes on until the operation ends before the fault. */
static bool survives(const scenario *what, fault_kind kind) {
  for (int64_t nth = 1;; nth++, faults[kind]++) {
    if (!passes(what, kind, nth)) return false;
    if (!shared->fired) return true;
  }
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(shared != MAP_FAILED, "can't map memory: %s", strerror(errno));
  int failures = 0, ran = 0;
  for (const scenario *what = scenarios; what < scenarios + scenario_count; what++) {
    if (argc > 1 && strcmp(argv[1], what->name) != 0) continue;
    ran++;
    bool works = passes(what, FAULT_ALLOCATION, 0);
    failures += !works;
    for (int kind = 0; kind < FAULT_KINDS && works; kind++)
      failures += !survives(what, (fault_kind)kind);
  }
  REQUIRE(ran > 0, "no scenario is named \"%s\"", argv[1]);
  for (int kind = 0; kind < FAULT_KINDS; kind++) {
    printf("%s n: %" PRId64 " faults\n", kind_names[kind], faults[kind]);
    REQUIRE(argc > 1 || faults[kind] > 0, "none struck, so the injection is broken");
  }
  printf("%d scenarios, %d failures\n", ran, failures);
  return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
