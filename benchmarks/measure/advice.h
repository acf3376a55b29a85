/* Tells what a machine's link should carry, and what is likely to keep copies below that. */
#ifndef BENCH_ADVICE_H
#define BENCH_ADVICE_H

#include "machine.h"

/* Gives the GB/s that a link's lanes signal in each direction, or 0 if that isn't known. */
double link_rate(pcie_link link);

typedef struct advice {
  int count;
  char lines[4][160];
} advice;

/* `threads` is how many weir may use. */
advice advice_for(const machine *facts, int threads);

#endif
