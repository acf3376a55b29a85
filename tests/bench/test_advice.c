/* What weir-bench says about machines that are not at hand. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "../../benchmarks/measure/advice.h"

static const machine sound = {.gpu_count = 1, .link = {5, 16}, .best_link = {5, 16}};

static bool says_only(const machine *facts, int threads, const char *text) {
  advice given = advice_for(facts, threads);
  return given.count == 1 && strstr(given.lines[0], text);
}

Test(advice, links_have_their_published_rates) {
  cr_assert(fabs(link_rate((pcie_link){1, 1}) - 0.25) < 0.001);
  cr_assert(fabs(link_rate((pcie_link){3, 16}) - 15.754) < 0.001);
  cr_assert(fabs(link_rate((pcie_link){5, 16}) - 63.015) < 0.001);
  cr_assert(link_rate((pcie_link){0, 0}) == 0 && link_rate((pcie_link){99, 16}) == 0);
}

Test(advice, each_likely_cause_gets_one_line) {
  cr_assert(advice_for(&sound, 8).count == 0);
  cr_assert(says_only(&sound, 4, "about 8 cores"));
  machine narrow = sound, far = sound, busy = sound;
  narrow.link = (pcie_link){4, 8};
  cr_assert(says_only(&narrow, 4, "PCIe 4 x8, but the GPU can do PCIe 5 x16"));
  far.gpu_numa_node = 1;
  cr_assert(says_only(&far, 8, "numactl -N 1"));
  busy.gpu_busy_percent = 97;
  cr_assert(says_only(&busy, 8, "97% busy"));
}

Test(advice, what_is_unknown_gets_no_line) {
  machine unknown = {.gpu_count = 1, .gpu_numa_node = -1, .best_link = {5, 16}};
  cr_assert(advice_for(&unknown, 1).count == 0);
}
