/* Runs sums on the CPU. Each tile of the output adds up the input tiles that belong to it, in one
 * part or several. The layout alone fixes the order, so the number of threads can't change it. */
#include "copy/copy_kernels.h"
#include "tile.h"

#include <weir/threads.h>

/* A tile has at most this many totals. */
#define TOTALS 1024

/* Sums are split until there are this many pieces of work. */
#define PIECES 128

/* Rows of terms, and rows of totals, that are shorter than this leave vectors idle. */
#define FEW_TERMS 32
#define FEW_TOTALS 4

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
  weir_box shape = weir_tile_shape(loop, TOTALS);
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

/* Gives an operand a dense array of totals, over the axes that are kept. */
static void set_totals(weir_loop *tile, int operand, void *totals) {
  tile->data[operand] = totals;
  tile->dtype[operand] = weir_total_dtype(tile->dtype[operand]);
  int64_t next = weir_element_size(tile, operand);
  for (weir_axis *axis = tile->axis; axis < tile->axis + tile->rank; axis++) {
    if (axis->stride[WEIR_DST] == 0) continue;
    axis->stride[operand] = next;
    next *= axis->size;
  }
}

/* Rows that are summed together are added several at a time, so their axis comes second. */
static void add_tile(weir_loop *tile) {
  weir_tile_lengthen_rows(tile, tile->axis[0].stride[WEIR_DST] == 0 ? FEW_TERMS : FEW_TOTALS);
  for (int i = 2; i < tile->rank; i++) {
    const weir_axis *second = &tile->axis[1], *other = &tile->axis[i];
    if (other->stride[WEIR_DST] == 0 && other->size > (second->stride[WEIR_DST] ? 3 : second->size))
      weir_tile_swap(tile, 1, i);
  }
  weir_tile_each_plane(tile, WEIR_ADD, WEIR_BEST_VARIANT(weir_sum_plane));
}

static void store(const sum_job *job, int64_t kept_index, void *totals) {
  weir_loop tile;
  weir_box_select(&job->kept, job->loop, kept_index, &tile);
  for (int i = 0; i < tile.rank; i++)
    if (tile.axis[i].stride[WEIR_DST] == 0) tile.axis[i].size = 1;
  set_totals(&tile, WEIR_SRC, totals);
  weir_loop_simplify(&tile, WEIR_DST);
  weir_cpu_copy(&tile, WEIR_STORES_CACHED);
}

static void add_part(const sum_job *job, int64_t kept_index, int64_t part, void *totals) {
  weir_loop column, tile;
  weir_box_select(&job->kept, job->loop, kept_index, &column);
  set_totals(&column, WEIR_DST, totals);
  int64_t end = weir_min((part + 1) * job->span, job->reduced_count);
  for (int64_t index = part * job->span; index < end; index++) {
    weir_box_select(&job->reduced, &column, index, &tile);
    add_tile(&tile);
  }
}

static void add_pieces(void *state, int64_t begin, int64_t end) {
  const sum_job *job = state;
  size_t bytes = (size_t)job->width * sizeof *job->partials;
  for (int64_t piece = begin; piece < end; piece++) {
    _Alignas(64) union {
      double real[TOTALS];
      uint64_t whole[TOTALS];
    } totals;
    memset(&totals, 0, bytes);
    add_part(job, piece / job->parts, piece % job->parts, &totals);
    if (job->parts == 1)
      store(job, piece, &totals);
    else
      memcpy(job->partials + piece * job->width, &totals, bytes);
  }
}

static void join_parts(void *state, int64_t begin, int64_t end) {
  const sum_job *job = state;
  int64_t size = sizeof *job->partials;
  weir_plane later_parts = {.dtype = weir_total_dtype(job->loop->dtype[WEIR_DST]),
                            .row = {job->width, .stride = {size, size}},
                            .rows = {job->parts - 1, .stride = {0, job->width * size}}};
  for (int64_t index = begin; index < end; index++) {
    uint64_t *totals = job->partials + index * job->parts * job->width;
    later_parts.data[WEIR_DST] = (char *)totals;
    later_parts.data[WEIR_SRC] = (char *)(totals + job->width);
    WEIR_BEST_VARIANT(weir_sum_plane)(&later_parts);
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
  if (job.parts == 1) return;
  grain = WEIR_TILE_GRAIN * WEIR_TILE_BYTES / (job.parts * job.width * (int64_t)sizeof(uint64_t));
  weir_parallel_for(job.kept_count, grain, join_parts, &job);
}
