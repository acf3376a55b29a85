/* Machines whose GPUs this build can't use, and machines with very many CPUs. */
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "check.h"
#include "cuda/code.h"
#include "sim.h"

TestSuite(machines, .timeout = TIMEOUT);

Test(machines, without_a_usable_gpu_the_count_is_zero) {
  sim_set_unusable(0);
  sim_set_unusable(1);
  CHECK(weir_device_count() == 0);
  FAILS(weir_place_check(weir_cuda(0)), WEIR_ERROR_NO_DEVICE, "no kernels for GPU 0");
  FAILS(weir_place_check(weir_pinned()), WEIR_ERROR_NO_DEVICE, "no kernels");
  weir_tensor *tensor = new_pattern(weir_cpu(), MIB, 1);
  CHECK_PATTERN(tensor, 1, NULL);
  RELEASE(tensor);
}

Test(machines, an_old_gpu_at_the_end_is_left_out) {
  sim_set_unusable(1);
  CHECK(weir_device_count() == 1);
  FAILS(weir_place_check(weir_cuda(1)), WEIR_ERROR_NO_DEVICE, "no kernels for GPU 1");
  FAILS(weir_place_check(weir_cuda(2)), WEIR_ERROR_NO_DEVICE, "sees 1 GPU");
  weir_tensor *tensor = new_pattern(weir_cuda(0), MIB, 1);
  CHECK_PATTERN(tensor, 1, NULL);
  RELEASE(tensor);
}

Test(machines, an_old_gpu_in_front_leaves_the_others_their_numbers) {
  sim_set_unusable(0);
  FAILS(weir_place_check(weir_cuda(0)), WEIR_ERROR_NO_DEVICE, "no kernels for GPU 0");
  weir_tensor *pinned = new_pattern(weir_pinned(), MIB, 1);
  CHECK_PATTERN(pinned, 1, NULL);
  RELEASE(pinned);
  weir_tensor *tensor = new_pattern(weir_cuda(1), MIB, 1);
  CHECK_PATTERN(tensor, 1, NULL);
  RELEASE(tensor);
}

Test(machines, ptx_needs_a_driver_as_new_as_the_toolkit) {
  const int built[] = {800, 860, 0};
  CHECK(weir_code_fit_of(built, 750, 12080, 13000) == WEIR_CODE_NEEDS_NEWER_GPU);
  CHECK(weir_code_fit_of(built, 890, 12080, 12050) == WEIR_CODE_RUNS);
  CHECK(weir_code_fit_of(built, 900, 12080, 12050) == WEIR_CODE_NEEDS_NEWER_DRIVER);
  CHECK(weir_code_fit_of(built, 900, 12080, 12080) == WEIR_CODE_RUNS);
  CHECK(weir_code_fit_of(built + 1, 800, 12080, 12080) == WEIR_CODE_NEEDS_NEWER_GPU);
}

enum { MANY_CPUS = 4096 };
static bool has_many_cpus;

/* This stands in for the C library's call. On the large machine, the process has one core. */
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask) {
  CPU_ZERO_S(size, mask);
  if (!has_many_cpus) return syscall(SYS_sched_getaffinity, pid, size, mask) < 0 ? -1 : 0;
  if (size < CPU_ALLOC_SIZE(MANY_CPUS)) {
    errno = EINVAL;
    return -1;
  }
  CPU_SET_S(MANY_CPUS - 1, size, mask);
  return 0;
}

Test(machines, affinity_counts_above_1024_cpus) {
  if (weir_cgroup_limit("", WEIR_CORES) == 1) cr_skip_test("the quota is one core anyway");
  has_many_cpus = true;
  OK(weir_set_num_threads(0));
  CHECK(weir_num_threads() == 1);
}
