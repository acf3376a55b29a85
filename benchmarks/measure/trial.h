/* One described copy, timed beside its floor and verified. Every command that times copies is a
 * list of these. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "baseline.h"
#include "result.h"

typedef enum floor_kind {
  /* One plain copy of as many bytes, as fast as the hardware goes. On the link: of the host side's
   * bytes, pinned. On a GPU: of the mean of both sides. On the host: of the larger, on all cores,
   * by memcpy or by streaming stores, whichever is faster. */
  FLOOR_HARDWARE,
  FLOOR_SAME_CALLS,   /* a cudaMemcpyAsync or memcpy for each tensor, on the same kinds of memory */
  FLOOR_PINNED_CALLS, /* likewise, but pinned in place of pageable */
  FLOOR_KINDS
} floor_kind;

/* A view (see layout_parse) is copied to a contiguous tensor. Zero is each field's default. */
typedef struct copy_spec {
  traffic flow;
  weir_dtype dtype, to_dtype;
  const char *shape, *slice, *permute;
  int64_t offset, to_offset; /* in elements, from the start of each side's storage */
  bool scatter;              /* the view is the destination instead */
  bool batch;                /* all tensors go in one call */
  bool from_file;            /* each sample reads a cached file through a new mmap */
  floor_kind floor;
  bool time_runtime; /* also times the runtime's own pageable copy */
} copy_spec;

/* Fills in `row`, but for its name, group and arguments. */
void trial_run(const copy_spec *spec, sampling how, result *row);

#endif
