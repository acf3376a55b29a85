/* Splitting a batch into runs of copies that can go in any order. */
#ifndef WEIR_RUNS_H
#define WEIR_RUNS_H

#include <stddef.h>

#include "order/access.h"

/* How many of `count` copies, from the first on, are independent of each other: at least one.
 * `accesses` holds each copy's write and then its read. All copies are between the same places;
 * `same_side` says that a source could be another copy's destination. */
size_t weir_run_length(const weir_access *accesses, size_t count, bool same_side);

#endif
