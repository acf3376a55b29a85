/* Shapes the tile of the tiled kernel, and lays it out in shared memory. A tile is a box with an
 * extent along every axis, so its runs span as many short axes as it takes to make them long. */
#include <stdlib.h>

#include "planning.h"

/* A tile's two images hold this many bytes. Small copies take the least, to use more blocks. */
static const int TILE_BYTES = 32 * 1024;
static const int LEAST_TILE_BYTES = 8 * 1024;
/* The images, their padding and their tables must fit in this many bytes. */
static const int SHARED_BYTES = 48 * 1024;
/* A side's runs should be this many times longer than the other side's if they cross a link, or if
 * they are ragged, which means that their ends write parts of sectors. */
static const int REMOTE_WEIGHT = 64;
static const int RAGGED_WEIGHT = 4;
/* This many phases keep a warp to eight rows of an image. */
static const int LEAST_PHASES = 4;
/* Runs this long are accessed in whole cache lines. */
static const int LONG_RUN = 512;

enum { CACHE_LINE = 128, BANK = 4, BANKS = 32, FIELD = 1 << WEIR_FIELD_BITS };

typedef struct tile {
  const weir_cuda_layout *layout;
  int order[2][WEIR_CUDA_RANK]; /* It lists each side's axes by rising stride. */
  int weight[2];
  int64_t extent[WEIR_CUDA_RANK];
  int64_t volume;
  int64_t pitch[2][WEIR_CUDA_RANK]; /* These are the strides in the images. */
} tile;

static int64_t distance(const tile *t, int side, int axis) {
  return llabs(t->layout->axis[axis].stride[side]);
}

static void sort_axes(int *order, const int64_t *keys, int rank) {
  for (int axis = 0; axis < rank; axis++) {
    int at = axis;
    for (; at > 0 && keys[order[at - 1]] > keys[axis]; at--) order[at] = order[at - 1];
    order[at] = axis;
  }
}

/* Returns the side's innermost axis that the tile doesn't span, or -1, and the bytes in a run. */
static int open_axis(const tile *t, int side, int64_t *bytes) {
  *bytes = t->layout->element.size[side];
  for (int i = 0; i < t->layout->rank; i++) {
    int axis = t->order[side][i];
    if (distance(t, side, axis) == 0) continue;
    *bytes *= t->extent[axis];
    if (t->extent[axis] < t->layout->axis[axis].size) return axis;
  }
  return -1;
}

/* Tells whether the destination's runs can start inside a sector. Strides below a cache
 * line will lie within a run. */
static bool is_ragged(const weir_cuda_layout *layout) {
  uint64_t bits = (uintptr_t)layout->data[WEIR_DST];
  for (int i = 0; i < layout->rank; i++)
    if (layout->axis[i].stride[WEIR_DST] >= CACHE_LINE)
      bits |= (uint64_t)layout->axis[i].stride[WEIR_DST];
  return bits % WEIR_CUDA_SECTOR != 0;
}

/* Returns the open axis of the side whose runs most need to be longer, or -1. */
static int neediest_axis(const tile *t) {
  int64_t bytes[2];
  int dst = open_axis(t, WEIR_DST, &bytes[WEIR_DST]);
  int src = open_axis(t, WEIR_SRC, &bytes[WEIR_SRC]);
  bool source_first = bytes[WEIR_SRC] * t->weight[WEIR_DST] < bytes[WEIR_DST] * t->weight[WEIR_SRC];
  return src >= 0 && source_first ? src : dst;
}

/* Returns an extent of at most `most` that cuts an axis evenly and keeps its size's alignment. */
static int64_t even_extent(int64_t size, int64_t most) {
  if (size <= most) return size;
  int grain = weir_alignment((uint64_t)size, 1 << weir_ceil_log2(most / 16 + 1));
  int64_t pieces = weir_ceil_div(size, most & -grain);
  return (weir_ceil_div(size, pieces) + grain - 1) & -grain;
}

/* Gives a side's open axes all the room that the others leave. */
static void fill(tile *t, int side, int64_t budget) {
  int64_t bytes;
  for (int axis; (axis = open_axis(t, side, &bytes)) >= 0;) {
    int64_t others = t->volume / t->extent[axis], size = t->layout->axis[axis].size;
    t->extent[axis] = even_extent(size, budget / others);
    t->volume = others * t->extent[axis];
    if (t->extent[axis] < size) return;
  }
}

/* Doubles the shorter runs until the tile holds about `budget` elements. */
static void choose_extents(tile *t, int64_t budget) {
  for (int i = 0; i < WEIR_CUDA_RANK; i++) t->extent[i] = 1;
  t->volume = 1;
  for (int axis; (axis = neediest_axis(t)) >= 0;) {
    int64_t size = t->layout->axis[axis].size, old = t->extent[axis];
    int64_t extent = size < 3 * old ? size : 2 * old;
    int64_t volume = (t->volume >> weir_ceil_log2(old)) * extent;
    if (volume > budget) break;
    t->extent[axis] = extent;
    t->volume = volume;
  }
  fill(t, WEIR_SRC, t->volume);
  fill(t, WEIR_DST, budget);
  fill(t, WEIR_SRC, budget);
}

static void add_axis(weir_nest *nest, int64_t size, int64_t stride) {
  if (size == 1) return;
  nest->axis[nest->rank].size = weir_divisor_of(size);
  nest->axis[nest->rank++].stride = stride;
  nest->count *= (uint32_t)size;
}

/* Tells whether eight successive rows start in different banks of shared memory. */
static bool spreads_over_banks(int64_t pitch) {
  for (int rows = 1; rows < 8; rows++)
    if ((rows * pitch + BANK - 1) % (BANK * BANKS) < 2 * BANK - 1) return false;
  return true;
}

/* Returns the first pitch from `least` that matches `stride` modulo a vector, and spreads rows over
 * the banks. One of any eight does. */
static int64_t pitch_for(int64_t stride, int64_t least) {
  int64_t pitch = least + ((stride - least) & (WEIR_CUDA_VECTOR - 1));
  while (pitch >= WEIR_CUDA_VECTOR && !spreads_over_banks(pitch)) pitch += WEIR_CUDA_VECTOR;
  return pitch;
}

/* Neighbouring threads step along the other side's innermost axis. Within a run, which can't be
 * padded, such steps may all land in one bank. Cutting the run into rows costs nothing if each of
 * those starts a cache line. */
static bool crowds_banks(const tile *t, int side, int axis) {
  uintptr_t step = (uintptr_t)distance(t, side, axis), start = (uintptr_t)t->layout->data[side];
  bool is_stepped = axis == t->order[WEIR_DST + WEIR_SRC - side][0] && step > 0;
  return is_stepped && (step | start) % CACHE_LINE == 0;
}

/* Sorts a side's axes into those within a run and those that count rows. The source's runs include
 * gaps that would be fetched anyway, and its rows leave room for the whole vectors around them.
 * Returns the bytes of the image. */
static int64_t lay_out_side(tile *t, int side, weir_tile_side *out) {
  int64_t gap = side == WEIR_SRC ? WEIR_CUDA_SECTOR : 0;
  int64_t margin = side == WEIR_SRC ? WEIR_CUDA_VECTOR - 1 : 0;
  int64_t run = t->layout->element.size[side], span = run;
  out->data = t->layout->data[side];
  out->rows.count = 1;
  out->rows.rank = 0;
  for (int i = 0; i < t->layout->rank; i++) {
    int axis = t->order[side][i];
    int64_t stride = t->layout->axis[axis].stride[side], steps = t->extent[axis] - 1;
    int64_t *pitch = &t->pitch[side][axis];
    if (steps == 0) {
      *pitch = 0;
    } else if (out->rows.rank == 0 && llabs(stride) <= run + gap && !crowds_banks(t, side, axis)) {
      *pitch = stride;
      out->data += weir_min(stride, 0) * steps;
      span = run += llabs(stride) * steps;
    } else {
      *pitch = pitch_for(stride, span + margin);
      add_axis(&out->rows, steps + 1, stride * FIELD + *pitch);
      span += *pitch * steps;
    }
  }
  out->run = (int)run;
  return weir_round_up(span + WEIR_CUDA_VECTOR - 1, WEIR_CUDA_VECTOR);
}

/* Returns the bytes of shared memory. */
static int64_t lay_out(tile *t, weir_tiled_args *args) {
  int64_t used = 0;
  for (int side = 0; side < 2; side++) {
    weir_tile_side *out = &args->side[side];
    out->image = (int)used;
    used += lay_out_side(t, side, out);
    out->table = (int)used;
    used += weir_round_up(out->rows.count * (int64_t)sizeof(int64_t), WEIR_CUDA_VECTOR);
  }
  return used;
}

/* Lines follow the tile's longest axis, taking turns at its elements in several phases.
 * Neighbouring threads get lines that are close in one image or the other, and so meet in few
 * banks. */
static void plan_lines(const tile *t, weir_tiled_args *args) {
  int rank = t->layout->rank, along = 0, order[WEIR_CUDA_RANK] = {0};
  int64_t keys[WEIR_CUDA_RANK] = {0};
  const int *size = t->layout->element.size;
  for (int i = 0; i < rank; i++)
    if (t->extent[i] > t->extent[along]) along = i;
  for (int i = 0; i < rank; i++)
    keys[i] = 2 * weir_min(t->pitch[WEIR_DST][i] * size[WEIR_SRC],
                           llabs(t->pitch[WEIR_SRC][i]) * size[WEIR_DST]) +
              (i != along);
  sort_axes(order, keys, rank);

  /* It takes as many phases as fill the fewest rounds of the block's threads. */
  int64_t extent = t->extent[along], others = 1;
  for (int i = 0; i < rank; i++)
    if (i != along) others *= t->extent[i];
  int64_t least = order[0] == along && extent >= 32 ? LEAST_PHASES : 1;
  int64_t phases = weir_round_up(others * least, WEIR_CUDA_THREADS) / others;
  phases = weir_max(weir_min(phases, extent), 1);
  args->lines.count = 1;
  for (int i = 0; i < rank; i++) {
    int axis = order[i];
    int64_t stride = t->pitch[WEIR_SRC][axis] * FIELD + t->pitch[WEIR_DST][axis];
    if (axis == along)
      add_axis(&args->lines, phases, (int64_t)FIELD * FIELD + stride);
    else
      add_axis(&args->lines, t->extent[axis], stride);
  }
  args->line_start = (int)(t->layout->data[WEIR_SRC] - args->side[WEIR_SRC].data);
  args->length = (int)(extent / phases);
  args->longer = (int)(extent % phases);
  for (int side = 0; side < 2; side++)
    for (int i = 0; i <= WEIR_LINE_BATCH; i++)
      args->steps[side][i] = (int)(t->pitch[side][along] * phases * i);
}

/* Tiles that share cache lines run at about the same time: the open axes come first. */
static void plan_grid(const tile *t, weir_tiled_args *args) {
  int64_t keys[WEIR_CUDA_RANK] = {0}, bytes;
  int order[WEIR_CUDA_RANK];
  int dst = open_axis(t, WEIR_DST, &bytes), src = open_axis(t, WEIR_SRC, &bytes);
  for (int i = 0; i < t->layout->rank; i++) keys[i] = i == dst ? 0 : i == src ? 1 : 2;
  sort_axes(order, keys, t->layout->rank);
  args->tiles = 1;
  for (int i = 0; i < t->layout->rank; i++) {
    const weir_axis *axis = &t->layout->axis[order[i]];
    int64_t extent = t->extent[order[i]];
    if (extent == axis->size) continue;
    int at = args->rank++;
    args->axis[at].count = weir_divisor_of(weir_ceil_div(axis->size, extent));
    args->axis[at].extent = (uint32_t)extent;
    args->axis[at].last = (uint32_t)(axis->size - extent);
    for (int side = 0; side < 2; side++) args->axis[at].stride[side] = axis->stride[side];
    args->tiles *= args->axis[at].count.value;
  }
}

/* Returns the power of two that divides the address of every row of every tile. */
static int start_alignment(const weir_tiled_args *args, int side) {
  const weir_nest *rows = &args->side[side].rows;
  uint64_t bits = (uintptr_t)args->side[side].data;
  for (int i = 0; i < rows->rank; i++) bits |= (uint64_t)rows->axis[i].stride >> WEIR_FIELD_BITS;
  for (int i = 0; i < args->rank; i++)
    bits |= (uint64_t)args->axis[i].stride[side] *
            (uint64_t)weir_alignment(args->axis[i].extent | args->axis[i].last, CACHE_LINE);
  return weir_alignment(bits, CACHE_LINE);
}

static void plan_accesses(weir_tiled_args *args) {
  for (int side = 0; side < 2; side++) {
    weir_tile_side *out = &args->side[side];
    out->boundary = out->run >= LONG_RUN ? CACHE_LINE : WEIR_CUDA_VECTOR;
    int64_t lead = weir_max(out->boundary - start_alignment(args, side), 0);
    out->slots = weir_divisor_of(weir_round_up(lead + out->run, out->boundary) / WEIR_CUDA_VECTOR);
  }
  int run = args->side[WEIR_DST].run;
  int unit = weir_alignment((uint64_t)(start_alignment(args, WEIR_DST) | run), WEIR_CUDA_VECTOR);
  args->edge_unit = unit % WEIR_CUDA_VECTOR;
  args->edge_shift = weir_ceil_log2(weir_min(run, (int64_t)2 * WEIR_CUDA_VECTOR) / unit);
}

static weir_source source_of(const weir_cuda_layout *layout) {
  const char *first = layout->data[WEIR_SRC];
  weir_source source = {first, first + layout->element.size[WEIR_SRC], layout->remote == WEIR_SRC};
  for (int i = 0; i < layout->rank; i++) {
    int64_t reach = (layout->axis[i].size - 1) * layout->axis[i].stride[WEIR_SRC];
    source.begin += weir_min(reach, 0);
    source.end += weir_max(reach, 0);
  }
  return source;
}

size_t weir_cuda_tile(const weir_cuda_layout *layout, int multiprocessors, weir_tiled_args *args) {
  tile t = {.layout = layout, .weight = {is_ragged(layout) ? RAGGED_WEIGHT : 1, 1}};
  if (layout->remote >= 0) t.weight[layout->remote] *= REMOTE_WEIGHT;
  *args = (weir_tiled_args){.element = layout->element, .source = source_of(layout)};
  for (int side = 0; side < 2; side++) {
    int64_t keys[WEIR_CUDA_RANK] = {0};
    for (int i = 0; i < layout->rank; i++) keys[i] = distance(&t, side, i);
    sort_axes(t.order[side], keys, layout->rank);
  }
  int64_t pair = layout->element.size[WEIR_DST] + layout->element.size[WEIR_SRC];
  int64_t share = (int64_t)1 << weir_ceil_log2(weir_cuda_count(layout) * pair / multiprocessors);
  int64_t budget = weir_min(weir_max(share, LEAST_TILE_BYTES), TILE_BYTES) / pair, shared_bytes;
  for (;;) {
    choose_extents(&t, budget);
    shared_bytes = lay_out(&t, args);
    if (shared_bytes <= SHARED_BYTES) break;
    budget = t.volume * (SHARED_BYTES - SHARED_BYTES / 8) / shared_bytes;
  }
  plan_lines(&t, args);
  plan_grid(&t, args);
  plan_accesses(args);
  return (size_t)shared_bytes;
}
