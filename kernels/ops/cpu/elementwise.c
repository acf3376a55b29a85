/* Runs the elementwise ops on the CPU, a tile at a time. */
#include "copy/copy_kernels.h"
#include "ops/op_kernels.h"
#include "tile.h"

#include <weir/threads.h>

/* Integers are computed unsigned, which wraps, and compared as `compared`. */
#define DEFINE_APPLY(name, type, compared)                                                         \
  static void name(weir_elementwise_kind kind, type out[], const type a[], const type b[],         \
                   int64_t n) {                                                                    \
    if (kind == WEIR_ADD)                                                                          \
      for (int64_t i = 0; i < n; i++) out[i] = a[i] + b[i];                                        \
    else if (kind == WEIR_MUL)                                                                     \
      for (int64_t i = 0; i < n; i++) out[i] = a[i] * b[i];                                        \
    else                                                                                           \
      for (int64_t i = 0; i < n; i++) out[i] = (compared)a[i] <= 0 ? 0 : a[i];                     \
  }

DEFINE_APPLY(apply_float32, float, float)
DEFINE_APPLY(apply_float64, double, double)
DEFINE_APPLY(apply_int32, uint32_t, int32_t)
DEFINE_APPLY(apply_int64, uint64_t, int64_t)

typedef struct elementwise_job {
  const weir_loop *loop;
  weir_box shape;
  weir_elementwise_kind kind;
} elementwise_job;

static void apply_to_tile(const weir_loop *tile, weir_elementwise_kind kind) {
  weir_tile_buffer buffers[2];
  weir_dtype dtype = weir_compute_dtype(tile->dtype[WEIR_DST]);
  const void *a = weir_tile_read(tile, 1, dtype, &buffers[0]);
  const void *b = kind == WEIR_RELU ? a : weir_tile_read(tile, 2, dtype, &buffers[1]);
  void *out = weir_tile_address(tile, WEIR_DST, dtype, &buffers[0]);
  int64_t count = weir_loop_numel(tile);
  switch (dtype) {
  case WEIR_FLOAT32: apply_float32(kind, out, a, b, count); break;
  case WEIR_FLOAT64: apply_float64(kind, out, a, b, count); break;
  case WEIR_INT32: apply_int32(kind, out, a, b, count); break;
  default: apply_int64(kind, out, a, b, count); break;
  }
  weir_tile_write(tile, out, dtype);
}

static void apply_to_tiles(void *state, int64_t begin, int64_t end) {
  const elementwise_job *job = state;
  for (int64_t index = begin; index < end; index++) {
    weir_loop tile;
    weir_box_select(&job->shape, job->loop, index, &tile);
    apply_to_tile(&tile, job->kind);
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
  elementwise_job job = {loop, weir_tile_shape(loop), function.kind};
  weir_parallel_for(weir_box_count(&job.shape, loop), WEIR_TILE_GRAIN, apply_to_tiles, &job);
}
