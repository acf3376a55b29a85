/* The commands. Each reports its rows, and fails only for a request that it can't carry out. */
#ifndef BENCH_COMMANDS_H
#define BENCH_COMMANDS_H

#include "cli/options.h"
#include "measure/result.h"

WEIR_MUST_CHECK weir_status run_overview(const options *given);
WEIR_MUST_CHECK weir_status run_race(const options *given);
WEIR_MUST_CHECK weir_status run_layouts(const options *given);
WEIR_MUST_CHECK weir_status run_sweep(const options *given);
WEIR_MUST_CHECK weir_status run_copy(const options *given);
WEIR_MUST_CHECK weir_status run_ops(const options *given);

/* Times the copy that the options of a copy command describe. A failure goes into `row`. */
void time_described_copy(const options *described, sampling how, result *row);

#endif
