/* Works out a link's rate, and looks for the usual causes of slow copies. */
#include "advice.h"

#include <stdarg.h>
#include <stdio.h>

/* One core copies about 8 GB/s. */
#define THREAD_RATE 8.0

double link_rate(pcie_link link) {
  /* These are the gigabits of one lane, less what the encoding of each generation takes. */
  static const double gigabits[] = {0,
                                    2.5 * 8 / 10,
                                    5.0 * 8 / 10,
                                    8.0 * 128 / 130,
                                    16.0 * 128 / 130,
                                    32.0 * 128 / 130,
                                    64.0 * 242 / 256};
  return link.generation < COUNT_OF(gigabits) ? gigabits[link.generation] * link.lanes / 8 : 0;
}

__attribute__((format(printf, 2, 3))) static void add(advice *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out->lines[out->count++], sizeof out->lines[0], format, arguments);
  va_end(arguments);
}

advice advice_for(const machine *facts, int threads) {
  advice out = {0};
  if (facts->gpu_count == 0) return out;
  const pcie_link link = facts->link, best = facts->best_link;
  if (link_rate(link) > 0 && link_rate(link) < link_rate(best))
    add(&out,
        "The link is PCIe %u x%u, but the GPU can do PCIe %u x%u: check its slot and the BIOS.",
        link.generation, link.lanes, best.generation, best.lanes);
  const int needed = (int)(link_rate(link) / THREAD_RATE + 0.5);
  if (threads < needed)
    add(&out, "Pageable copies need about %d cores to fill this link, and weir has %d.", needed,
        threads);
  if (facts->gpu_numa_node >= 0 && facts->numa_node >= 0 &&
      facts->numa_node != facts->gpu_numa_node)
    add(&out, "The GPU is on NUMA node %d, and this process on node %d: try numactl -N %d -m %d.",
        facts->gpu_numa_node, facts->numa_node, facts->gpu_numa_node, facts->gpu_numa_node);
  if (facts->gpu_busy_percent >= 10)
    add(&out, "The GPU was %u%% busy just before this run, so something else may be using it.",
        facts->gpu_busy_percent);
  return out;
}
