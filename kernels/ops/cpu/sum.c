/* Runs sums on the CPU. Each tile of the output adds up the input tiles that belong to it, in one
 * part or several. The layout alone fixes the order, so the number of threads can't change it. */
#include "ops/op_kernels.h"
#include "tile.h"

#include <weir/threads.h>

/* A run is added into this many independent subtotals, so that vector instructions can do it. */
#define SUBTOTALS 8

/* Sums are split until there are this many pieces of work. */
#define PIECES 256

/* Adds `count` terms to as many totals or, if `reduce`, all to the first. */
#define DEFINE_ADD(name, term_type, total_type)                                                    \
  static void name(void *totals, const void *terms, int64_t count, bool reduce) {                  \
    typedef total_type total;                                                                      \
    total *out = totals;                                                                           \
    const term_type *in = terms;                                                                   \
    int64_t i = 0;                                                                                 \
    if (!reduce) {                                                                                 \
      for (; i < count; i++) out[i] += (total)in[i];                                               \
      return;                                                                                      \
    }                                                                                              \
    total subtotals[SUBTOTALS] = {0}, sum = 0;                                                     \
    for (; i + SUBTOTALS <= count; i += SUBTOTALS)                                                 \
      for (int k = 0; k < SUBTOTALS; k++) subtotals[k] += (total)in[i + k];                        \
    if (i > 0)                                                                                     \
      for (int k = 0; k < SUBTOTALS; k++) sum += subtotals[k];                                     \
    for (; i < count; i++) sum += (total)in[i];                                                    \
    *out += sum;                                                                                   \
  }

DEFINE_ADD(add_float32, float, double)
DEFINE_ADD(add_float64, double, double)
DEFINE_ADD(add_int32, int32_t, uint64_t)
DEFINE_ADD(add_int64, int64_t, uint64_t)

typedef void (*add_fn)(void *totals, const void *terms, int64_t count, bool reduce);

static const add_fn add_for[WEIR_DTYPE_COUNT] = {
    [WEIR_FLOAT32] = add_float32,
    [WEIR_FLOAT64] = add_float64,
    [WEIR_INT32] = add_int32,
    [WEIR_INT64] = add_int64,
};

typedef struct sum_job {
  const weir_loop *loop;
  weir_box kept, reduced; /* One cuts only the axes that are kept, and one only the summed ones. */
  int64_t kept_count, reduced_count;
  int64_t width; /* A whole tile has this many totals. */
  int64_t span;  /* A part adds up this many reduced tiles. */
  int64_t parts;
  uint64_t *partials; /* The parts' totals are indexed as [kept tile][part][width]. */
} sum_job;

static sum_job plan(const weir_loop *loop) {
  weir_box shape = weir_tile_shape(loop);
  sum_job job = {loop, shape, shape, .width = 1};
  for (int i = 0; i < loop->rank; i++) {
    bool summed = loop->axis[i].stride[WEIR_DST] == 0;
    (summed ? &job.kept : &job.reduced)->extent[i] = loop->axis[i].size;
    if (!summed) job.width *= shape.extent[i];
  }
  job.kept_count = weir_box_count(&job.kept, loop);
  job.reduced_count = weir_box_count(&job.reduced, loop);
  int64_t wanted = weir_ceil_div(PIECES, job.kept_count);
  job.span = weir_max(weir_ceil_div(job.reduced_count, wanted), WEIR_TILE_GRAIN);
  job.parts = weir_ceil_div(job.reduced_count, job.span);
  return job;
}

/* Adds a tile's terms to `totals`, which are dense over its kept axes. */
static void add_tile(const weir_loop *tile, uint64_t *totals) {
  weir_tile_buffer buffer;
  weir_dtype dtype = weir_compute_dtype(tile->dtype[WEIR_SRC]);
  const char *terms = weir_tile_read(tile, WEIR_SRC, dtype, &buffer);
  int64_t step[WEIR_MAX_RANK], at[WEIR_MAX_RANK] = {0}, next = 1, offset = 0;
  for (int i = 0; i < tile->rank; i++) {
    step[i] = tile->axis[i].stride[WEIR_DST] == 0 ? 0 : next;
    if (step[i] != 0) next *= tile->axis[i].size;
  }
  int64_t run = tile->axis[0].size, run_bytes = run * (int64_t)weir_dtype_size(dtype);
  for (int i = 0; i < tile->rank; terms += run_bytes) {
    add_for[dtype](totals + offset, terms, run, step[0] == 0);
    for (i = 1; i < tile->rank; i++) {
      offset += step[i];
      if (++at[i] < tile->axis[i].size) break;
      offset -= at[i] * step[i];
      at[i] = 0;
    }
  }
}

static void store(const sum_job *job, int64_t kept_index, void *totals) {
  weir_loop tile;
  weir_box_select(&job->kept, job->loop, kept_index, &tile);
  for (int i = 0; i < tile.rank; i++)
    if (tile.axis[i].stride[WEIR_DST] == 0) tile.axis[i].size = 1;
  weir_tile_write(&tile, totals, weir_total_dtype(tile.dtype[WEIR_DST]));
}

static void add_part(const sum_job *job, int64_t kept_index, int64_t part, uint64_t *totals) {
  weir_loop column, tile;
  weir_box_select(&job->kept, job->loop, kept_index, &column);
  int64_t end = weir_min((part + 1) * job->span, job->reduced_count);
  for (int64_t index = part * job->span; index < end; index++) {
    weir_box_select(&job->reduced, &column, index, &tile);
    add_tile(&tile, totals);
  }
}

static void add_pieces(void *state, int64_t begin, int64_t end) {
  const sum_job *job = state;
  size_t bytes = (size_t)job->width * sizeof *job->partials;
  for (int64_t piece = begin; piece < end; piece++) {
    weir_tile_buffer totals;
    memset(&totals, 0, bytes);
    add_part(job, piece / job->parts, piece % job->parts, totals.u64);
    if (job->parts == 1)
      store(job, piece, &totals);
    else
      memcpy(job->partials + piece * job->width, &totals, bytes);
  }
}

static void join_parts(void *state, int64_t begin, int64_t end) {
  const sum_job *job = state;
  add_fn add = add_for[weir_total_dtype(job->loop->dtype[WEIR_DST])];
  for (int64_t index = begin; index < end; index++) {
    uint64_t *totals = job->partials + index * job->parts * job->width;
    for (int64_t part = 1; part < job->parts; part++)
      add(totals, totals + part * job->width, job->width, false);
    store(job, index, totals);
  }
}

size_t weir_cpu_sum_scratch(const weir_loop *loop) {
  sum_job job = plan(loop);
  return job.parts == 1 ? 0 : (size_t)(job.kept_count * job.parts * job.width) * sizeof(uint64_t);
}

void weir_cpu_sum(const weir_loop *loop, void *scratch) {
  sum_job job = plan(loop);
  job.partials = scratch;
  int64_t grain = weir_ceil_div(WEIR_TILE_GRAIN, job.reduced_count);
  weir_parallel_for(job.kept_count * job.parts, grain, add_pieces, &job);
  if (job.parts > 1) weir_parallel_for(job.kept_count, WEIR_TILE_GRAIN, join_parts, &job);
}
