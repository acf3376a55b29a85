/* One measured row. Figures that don't apply are 0, and such text is empty or NULL. */
#ifndef BENCH_RESULT_H
#define BENCH_RESULT_H

#include <stdio.h>

#include "processes.h"
#include "timing.h"

typedef struct result {
  label name;
  const char *group;
  char arguments[512]; /* for `weir-bench copy`, to run this row alone */

  weir_status status; /* if it isn't WEIR_OK, the row has a reason instead of figures */
  char reason[512];

  bool verified;
  timing weir, floor;
  label floor_name, note;
  double runtime_ms; /* the CUDA runtime's own copy of the same pageable memory */

  int64_t bytes;         /* the payload */
  int64_t read_write;    /* bytes read plus bytes written, within one GPU */
  int64_t staging_bytes; /* the pinned slots that weir holds afterwards */
  bool in_cache;         /* small enough that repeats may never reach memory */
  weir_copy_explanation plan;
} result;

/* Notes how the row's run ended. Call it before anything else replaces the thread's message. */
static inline void result_conclude(result *row, weir_status status) {
  row->status = status;
  if (status != WEIR_OK) snprintf(row->reason, sizeof row->reason, "%s", weir_last_error());
}

/* The machine lacks what the row needs, which is no fault. */
static inline bool result_skipped(const result *row) {
  return row->status == WEIR_ERROR_NO_DEVICE || row->status == WEIR_ERROR_NO_MEMORY ||
         row->status == WEIR_ERROR_UNSUPPORTED;
}

static inline double result_ratio(const result *row) { return row->weir.ms / row->floor.ms; }

/* GB/s, in powers of ten. */
static inline double rate(int64_t bytes, double ms) { return (double)bytes / ms / 1e6; }

/* The same for all processes together, from one of the row's two timings. */
static inline double result_total_rate(const result *row, const timing *time) {
  return rate(row->bytes * processes_count(), time->mean_ms);
}

#endif
