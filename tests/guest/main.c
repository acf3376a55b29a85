/* Runs every rule, or those whose names hold the argument. This process never calls weir. */
#include <sys/wait.h>

#include "guest.h"

#define RULE(run)                                                                                  \
  { #run, run }

static const struct rule {
  const char *name;
  void (*run)(void);
} rules[] = {
    RULE(fork_before_first_use),
    RULE(fork_after_cpu_use),
    RULE(fork_with_work_pending),
    RULE(fork_right_after_a_queued_copy),
    RULE(fork_while_threads_wait_for_a_tensor),
    RULE(fork_while_threads_are_busy),
    RULE(fork_after_cuda_started),
    RULE(exit_with_cpu_work_in_flight),
    RULE(exit_with_gpu_work_in_flight),
    RULE(exit_while_threads_are_busy),
    RULE(current_device_is_kept),
    RULE(cpu_work_leaves_cuda_and_signals_alone),
    RULE(one_core_starts_no_workers),
    RULE(thread_setting_caps_workers),
    RULE(settings_are_read_as_typed),
    RULE(idle_workers_sleep),
    RULE(capped_address_space_gives_errors),
    RULE(small_stack_is_enough),
};

typedef enum outcome { PASS, SKIP, FAIL } outcome;

static outcome judge(const struct rule *rule) {
  int output[2], status = 0;
  EXPECT(pipe(output) == 0 && fflush(stdout) == 0);
  pid_t child = fork();
  EXPECT(child >= 0);
  if (child == 0) {
    EXPECT(dup2(output[1], STDOUT_FILENO) >= 0 && dup2(output[1], STDERR_FILENO) >= 0);
    alarm(DEADLINE_S);
    rule->run();
    exit(0);
  }
  close(output[1]);
  bool printed = false;
  char text[4096];
  for (ssize_t count; (count = read(output[0], text, sizeof text)) > 0; printed = true)
    printf("%.*s", (int)count, text);
  close(output[0]);
  EXPECT(waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status)) printf("%s\n", strsignal(WTERMSIG(status)));
  if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED) return SKIP;
  return status == 0 && !printed ? PASS : FAIL;
}

int main(int argc, char **argv) {
  EXPECT(unsetenv("WEIR_NUM_THREADS") == 0 && unsetenv("WEIR_CPU_ISA") == 0);
  int counts[3] = {0};
  for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
    if (argc > 1 && !strstr(rules[i].name, argv[1])) continue;
    outcome result = judge(&rules[i]);
    counts[result]++;
    printf("[%s] %s\n", (const char *[]){"PASS", "SKIP", "FAIL"}[result], rules[i].name);
  }
  printf("Synthesis: Passing: %d | Skipped: %d | Failing: %d\n", counts[PASS], counts[SKIP],
         counts[FAIL]);
  return counts[FAIL] > 0 || counts[PASS] + counts[SKIP] == 0;
}
