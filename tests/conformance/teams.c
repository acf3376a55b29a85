/* How many threads a job gets, and that workers come and go without losing any of it. */
#include <dirent.h>
#include <time.h>

#include "check.h"
#include "threads/crowding.h"
#include "threads/team.h"

TestSuite(teams, .timeout = TIMEOUT);

static int size_for(int64_t bytes, int most) {
  weir_team team;
  int threads = weir_team_begin(&team, bytes, most);
  weir_team_end(&team);
  return threads;
}

static void need_two_cores(void) {
  if (weir_num_threads() < 2) cr_skip_test("this takes two cores");
}

/* Reports a second in which this thread could have run, and didn't. */
static void lose_the_core(void) {
  weir_core_watch watch = {.since = weir_now()};
  weir_crowding_check(&watch);
  watch.since -= 1000000000;
  weir_crowding_check(&watch);
}

Test(teams, a_job_that_comes_alone_gets_threads_by_its_size) {
  need_two_cores();
  const int64_t sizes[] = {KIB, MIB / 2, MIB, 1024 * MIB};
  const int expected[] = {1, 1, 2, weir_num_threads() < 4 ? weir_num_threads() : 4};
  for (int i = 0; i < COUNT(sizes); i++) {
    sleep_ms(2);
    CHECK(size_for(sizes[i], 4) == expected[i], "case %d", i);
  }
}

Test(teams, on_a_crowded_machine_only_long_jobs_get_workers) {
  need_two_cores();
  int threads;
  do { /* The spell may run out if this thread really loses its core. */
    lose_the_core();
    threads = size_for(8 * MIB, 2);
    CHECK(size_for(64 * MIB, 2) == 2);
  } while (!weir_is_crowded(weir_now()));
  CHECK(threads == 1);
  while (weir_is_crowded(weir_now())) sleep_ms(5);
  CHECK(size_for(8 * MIB, 2) == 2);
}

static void count_slowly(void *counts, int64_t begin, int64_t end) {
  lose_the_core();
  nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
  for (int64_t i = begin; i < end; i++) ((atomic_int *)counts)[i]++;
}

Test(teams, workers_that_give_way_leave_nothing_undone) {
  static atomic_int counts[400];
  weir_parallel_for(COUNT(counts), 1, count_slowly, counts);
  for (int i = 0; i < COUNT(counts); i++) CHECK(counts[i] == 1, "range %d", i);
}

static int count_threads(void) {
  DIR *tasks = opendir("/proc/self/task");
  CHECK(tasks);
  int count = 0;
  while (readdir(tasks)) count++;
  closedir(tasks);
  return count;
}

Test(teams, a_batch_of_small_uploads_needs_no_worker) {
  weir_copy_pair pairs[15];
  for (int i = 0; i < COUNT(pairs); i++)
    pairs[i] = (weir_copy_pair){new_unallocated(WEIR_DTYPE_NONE),
                                new_pattern(weir_cpu(), 16 * KIB, (uint64_t)i), weir_cuda(0)};
  int before = count_threads();
  for (int again = 0; again < 20; again++) OK(weir_tensor_copy_many(pairs, COUNT(pairs), NULL));
  CHECK(count_threads() == before);
  for (int i = 0; i < COUNT(pairs); i++) {
    CHECK_PATTERN(pairs[i].dst, (uint64_t)i, NULL);
    RELEASE(pairs[i].dst, (weir_tensor *)pairs[i].src);
  }
}
