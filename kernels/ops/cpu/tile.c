/* Shapes the CPU ops' tiles, and moves their elements to and from dense arrays. */
#include "tile.h"

#include "copy/copy_kernels.h"

#include <stdlib.h>

/* A tile is at least this wide if its operands run along different axes. */
#define CROSSED_WIDTH 64

/* Returns an outer axis on which some operand is dense while it skips along axis 0, or else 0. */
static int crossing_axis(const weir_loop *loop) {
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) {
    int64_t size = (int64_t)weir_dtype_size(loop->dtype[k]);
    if (llabs(loop->axis[0].stride[k]) <= size) continue;
    for (int i = 1; i < loop->rank; i++)
      if (llabs(loop->axis[i].stride[k]) == size) return i;
  }
  return 0;
}

static int64_t take(weir_box *box, const weir_loop *loop, int axis, int64_t most) {
  return box->extent[axis] = weir_min(loop->axis[axis].size, most);
}

weir_box weir_tile_shape(const weir_loop *loop) {
  weir_box box = weir_box_unit();
  int64_t room = WEIR_TILE_ELEMENTS;
  int crossing = crossing_axis(loop);
  int64_t width = crossing ? weir_max(CROSSED_WIDTH, room / loop->axis[crossing].size) : room;
  room /= take(&box, loop, 0, width);
  if (crossing) room /= take(&box, loop, crossing, room);
  for (int i = 1; i < loop->rank; i++)
    if (i != crossing) room /= take(&box, loop, i, room);
  return box;
}

/* Copies operand `src` to WEIR_DST, with a dense array in the place of operand `replaced`. */
static void copy_with(weir_loop tile, int src, int replaced, void *dense, weir_dtype dtype) {
  weir_loop_set_dense(&tile, replaced, dense, dtype);
  weir_loop_keep_pair(&tile, WEIR_DST, src);
  weir_cpu_copy(&tile, WEIR_STORES_CACHED);
}

void *weir_tile_address(const weir_loop *tile, int operand, weir_dtype dtype,
                        weir_tile_buffer *buffer) {
  bool in_place = tile->dtype[operand] == dtype && weir_loop_is_dense(tile, operand);
  return in_place ? (void *)tile->data[operand] : buffer;
}

const void *weir_tile_read(const weir_loop *tile, int operand, weir_dtype dtype,
                           weir_tile_buffer *buffer) {
  void *dense = weir_tile_address(tile, operand, dtype, buffer);
  if (dense == buffer) copy_with(*tile, operand, WEIR_DST, dense, dtype);
  return dense;
}

void weir_tile_write(const weir_loop *tile, void *dense, weir_dtype dtype) {
  if (dense != tile->data[WEIR_DST]) copy_with(*tile, WEIR_SRC, WEIR_SRC, dense, dtype);
}
