/* Commands whose rows have names. */
#ifndef BENCH_ROWS_H
#define BENCH_ROWS_H

#include "cli/options.h"
#include "measure/result.h"

/* Fills in the figures of a row that has its name already. */
typedef void (*row_fn)(const options *given, int index, result *row);

/* Runs and reports the rows that the command line names, or all of them if it names none. */
WEIR_MUST_CHECK weir_status run_rows(const options *given, const char *const *names, int count,
                                     row_fn run_row);

#endif
