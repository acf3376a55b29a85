/* Runs seeded random programs on weir and on a sequential model, and compares them.
 *
 * Programs run in child processes, so that a crash or a hang names its seed and shrinks like any
 * mismatch. The parent never calls weir. */
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "gpu.h"
#include "world.h"

#define USAGE "[COUNT [FIRST_SEED [JOBS]]]"
#define ALL_STEPS UINT64_MAX

enum { PROGRAM_SECONDS = 60, SHRINK_SECONDS = 30, MAX_JOBS = 256, ATTEMPTS = 5 };

/* Shared with the child that runs it. */
typedef struct job {
  pid_t pid;
  int64_t first, end, seed;
} job;

typedef enum output { SILENT, FAILURES, STEPS } output;

static void start(job *work, uint64_t steps, output shown) {
  fflush(stdout);
  work->seed = work->first;
  pid_t pid = fork();
  REQUIRE(pid >= 0, "can't fork: %s", strerror(errno));
  if (pid > 0) {
    work->pid = pid;
    return;
  }
  if (shown == SILENT && !(freopen("/dev/null", "w", stdout) && freopen("/dev/null", "w", stderr)))
    _exit(EXIT_FAILURE);
  world.verbose = shown == STEPS;
  programs_start(work->first);
  for (; work->seed < work->end; work->seed++) {
    alarm(PROGRAM_SECONDS);
    program_run(work->seed, steps);
  }
  exit(EXIT_SUCCESS);
}

static bool fails(job *work, uint64_t steps, output shown, int attempts) {
  int status = 0;
  for (int i = 0; i < attempts && status == 0; i++) {
    if (shown == STEPS) printf("seed %" PRId64 ", shrunk:\n", work->first);
    start(work, steps, shown);
    waitpid(work->pid, &status, 0);
  }
  return status != 0;
}

static uint64_t shrink(job *work) {
  uint64_t steps = ALL_STEPS;
  time_t deadline = time(NULL) + SHRINK_SECONDS;
  for (uint64_t before = 0; steps != before;) {
    before = steps;
    for (int i = MAX_STEPS - 1; i >= 0 && time(NULL) < deadline; i--) {
      uint64_t fewer = steps & ~((uint64_t)1 << i);
      if (fewer != steps && fails(work, fewer, SILENT, 1)) steps = fewer;
    }
  }
  return steps;
}

static void report(job *work, int status, const char *program) {
  const char *how = !WIFSIGNALED(status)          ? "mismatch"
                    : WTERMSIG(status) == SIGALRM ? "hang"
                                                  : strsignal(WTERMSIG(status));
  printf("seed %" PRId64 " failed (%s). To run up to it again: %s %" PRId64 " %" PRId64 "\n",
         work->seed, how, program, work->seed - work->first + 1, work->first);
  work->first = work->seed;
  work->end = work->seed + 1;
  if (fails(work, ALL_STEPS, SILENT, ATTEMPTS)) {
    fails(work, shrink(work), STEPS, ATTEMPTS);
    return;
  }
  puts("It passes alone, so it needs the earlier programs or a rare timing. In full:");
  start(work, ALL_STEPS, STEPS);
  waitpid(work->pid, NULL, 0);
}

static void stop_all(job *jobs) {
  for (job *work = jobs; work < jobs + MAX_JOBS; work++)
    if (work->pid > 0 && kill(work->pid, SIGKILL) == 0) waitpid(work->pid, NULL, 0);
}

static job *job_of(job *jobs, pid_t pid) {
  while (jobs->pid != pid) jobs++;
  return jobs;
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  int64_t count = number_argument(argc, argv, 1, 2 * SEEDS_PER_MACHINE, 1, USAGE);
  int64_t first = number_argument(argc, argv, 2, 0, 0, USAGE), end;
  int64_t width = number_argument(argc, argv, 3, 1, 1, USAGE);
  REQUIRE(argc <= 4 && width <= MAX_JOBS && !__builtin_add_overflow(first, count, &end),
          "usage: %s " USAGE ", with at most %d jobs and seeds below 2^63", argv[0], MAX_JOBS);
  job *jobs = mmap(NULL, MAX_JOBS * sizeof *jobs, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(jobs != MAP_FAILED, "can't map memory: %s", strerror(errno));

  for (int64_t next = first, running = 0; next < end || running > 0; running--) {
    for (; next < end && running < width; running++) {
      int64_t share = gpu_is_simulated() ? SEEDS_PER_MACHINE - next % SEEDS_PER_MACHINE
                                         : (count - 1) / width + 1;
      job *work = job_of(jobs, 0);
      work->first = next;
      work->end = next += share < end - next ? share : end - next;
      start(work, ALL_STEPS, FAILURES);
    }
    int status;
    job *work = job_of(jobs, wait(&status));
    work->pid = 0;
    if (status == 0) continue;
    stop_all(jobs);
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED) return EXIT_SKIPPED;
    if (work->seed < work->end) report(work, status, argv[0]);
    return EXIT_FAILURE;
  }
  printf("%" PRId64 " programs from seed %" PRId64 " on the %s GPU: no mismatch\n", count, first,
         gpu_is_simulated() ? "simulated" : "real");
  return EXIT_SUCCESS;
}
