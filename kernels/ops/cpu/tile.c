#include "tile.h"

#include "base/base.h"
#include "copy/copy_kernels.h"

#include <stdlib.h>

/* The width of a tile whose operands run along different axes. */
#define CROSSED_WIDTH 64

/* An outer axis along which some operand runs, where it takes larger steps along axis 0; or 0. */
static int crossing_axis(const weir_loop *loop) {
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) {
    int64_t size = (int64_t)weir_dtype_size(loop->dtype[k]);
    if (llabs(loop->axis[0].stride[k]) <= size) continue;
    for (int i = 1; i < loop->rank; i++)
      if (llabs(loop->axis[i].stride[k]) == size) return i;
  }
  return 0;
}

static void cut(weir_tiling *tiling, const weir_loop *loop, int axis, int64_t most, int64_t *room) {
  if (tiling->extent[axis] != 0) return;
  int64_t size = loop->axis[axis].size, extent = weir_min(size, weir_min(most, *room));
  tiling->extent[axis] = extent;
  tiling->count *= weir_ceil_div(size, extent);
  *room /= extent;
}

weir_tiling weir_tiling_of(const weir_loop *loop) {
  weir_tiling tiling = {.count = 1};
  int64_t room = WEIR_TILE_ELEMENTS;
  int crossing = crossing_axis(loop);
  if (crossing != 0) {
    cut(&tiling, loop, 0, weir_max(CROSSED_WIDTH, room / loop->axis[crossing].size), &room);
    cut(&tiling, loop, crossing, room, &room);
  }
  for (int i = 0; i < loop->rank; i++) cut(&tiling, loop, i, room, &room);
  return tiling;
}

weir_tiling weir_tiling_split(weir_tiling *tiling, const weir_loop *loop) {
  weir_tiling moved = {.count = 1};
  for (int i = 0; i < loop->rank; i++) {
    if (loop->axis[i].stride[WEIR_DST] != 0) continue;
    moved.extent[i] = tiling->extent[i];
    moved.count *= weir_ceil_div(loop->axis[i].size, moved.extent[i]);
    tiling->extent[i] = 0;
  }
  tiling->count /= moved.count;
  return moved;
}

void weir_tile_select(weir_loop *loop, const weir_tiling *tiling, int64_t index) {
  for (int i = 0; i < loop->rank; i++) {
    weir_axis *axis = &loop->axis[i];
    int64_t extent = tiling->extent[i];
    if (extent == 0 || extent == axis->size) continue;
    int64_t tiles = weir_ceil_div(axis->size, extent), start = index % tiles * extent;
    index /= tiles;
    axis->size = weir_min(extent, axis->size - start);
    for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
      if (axis->stride[k] != 0) loop->data[k] += start * axis->stride[k];
  }
}

/* Copies between `operand` of the tile, which takes the `role` WEIR_DST or WEIR_SRC, and an array.
 */
static void exchange(const weir_loop *tile, int operand, int role, void *dense, weir_dtype dtype) {
  weir_loop copy = {.rank = tile->rank};
  copy.data[role] = tile->data[operand];
  copy.dtype[role] = tile->dtype[operand];
  for (int i = 0; i < tile->rank; i++) {
    copy.axis[i].size = tile->axis[i].size;
    copy.axis[i].stride[role] = tile->axis[i].stride[operand];
  }
  weir_loop_set_dense(&copy, role == WEIR_DST ? WEIR_SRC : WEIR_DST, dense, dtype);
  weir_loop_simplify(&copy, WEIR_DST);
  weir_cpu_copy(&copy, WEIR_STORES_CACHED);
}

void *weir_tile_address(const weir_loop *tile, int operand, weir_dtype dtype,
                        weir_tile_buffer *buffer) {
  bool in_place = tile->dtype[operand] == dtype && weir_loop_is_dense(tile, operand);
  return in_place ? (void *)tile->data[operand] : buffer;
}

const void *weir_tile_read(const weir_loop *tile, int operand, weir_dtype dtype,
                           weir_tile_buffer *buffer) {
  void *dense = weir_tile_address(tile, operand, dtype, buffer);
  if (dense == buffer) exchange(tile, operand, WEIR_SRC, dense, dtype);
  return dense;
}

void weir_tile_write(const weir_loop *tile, void *dense, weir_dtype dtype) {
  if (dense != tile->data[WEIR_DST]) exchange(tile, WEIR_DST, WEIR_DST, dense, dtype);
}
