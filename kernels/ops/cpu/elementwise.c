/* Runs the elementwise ops on the CPU, a tile at a time. */
#include "copy/copy_kernels.h"
#include "ops/op_kernels.h"
#include "tile.h"

#include <weir/threads.h>

/* Shorter rows than this cost more to start than dense loads save. */
#define SHORT_ROW 8

typedef struct elementwise_job {
  const weir_loop *loop;
  weir_box shape;
  weir_elementwise_kind kind;
} elementwise_job;

static void apply_to_tiles(void *state, int64_t begin, int64_t end) {
  const elementwise_job *job = state;
  for (int64_t index = begin; index < end; index++) {
    weir_loop tile;
    weir_box_select(&job->shape, job->loop, index, &tile);
    weir_tile_lengthen_rows(&tile, SHORT_ROW);
    weir_broadcast_last(&tile);
    weir_tile_each_plane(&tile, job->kind, WEIR_BEST_VARIANT(weir_apply_plane));
  }
}

/* A fill is a copy from one element, whose strides are 0. */
static void fill(const weir_loop *loop, uint64_t value) {
  weir_loop copy = *loop;
  copy.data[WEIR_SRC] = (char *)&value;
  copy.dtype[WEIR_SRC] = copy.dtype[WEIR_DST];
  weir_loop_simplify(&copy, WEIR_DST);
  weir_cpu_copy_parallel(&copy);
}

void weir_cpu_elementwise(const weir_loop *loop, weir_elementwise function) {
  if (function.kind == WEIR_FILL) {
    fill(loop, function.value);
    return;
  }
  elementwise_job job = {loop, weir_tile_shape(loop, INT64_MAX), function.kind};
  weir_parallel_for(weir_box_count(&job.shape, loop), WEIR_TILE_GRAIN, apply_to_tiles, &job);
}
