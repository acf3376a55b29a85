/* Shapes the CPU ops' tiles, and cuts them into planes. */
#include "tile.h"

#include "copy/cpu/isa.h"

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

/* This says how many times a tile may still grow, in elements and in outputs. */
typedef struct room {
  int64_t elements, outputs;
} room;

static void take(weir_box *box, room *left, const weir_loop *loop, int axis, int64_t most) {
  bool has_outputs = loop->axis[axis].stride[WEIR_DST] != 0;
  most = weir_min(most, has_outputs ? weir_min(left->outputs, left->elements) : left->elements);
  box->extent[axis] = weir_min(loop->axis[axis].size, most);
  left->elements /= box->extent[axis];
  if (has_outputs) left->outputs /= box->extent[axis];
}

weir_box weir_tile_shape(const weir_loop *loop, int64_t outputs) {
  weir_box box = weir_box_unit();
  room left = {WEIR_TILE_BYTES / weir_element_size(loop, WEIR_SRC), outputs};
  int crossing = crossing_axis(loop);
  int64_t width = weir_min(left.elements, outputs) / loop->axis[crossing].size;
  take(&box, &left, loop, 0, crossing ? weir_max(CROSSED_WIDTH, width) : INT64_MAX);
  if (crossing) take(&box, &left, loop, crossing, INT64_MAX);
  for (int i = 1; i < loop->rank; i++)
    if (i != crossing) take(&box, &left, loop, i, INT64_MAX);
  return box;
}

void weir_tile_lengthen_rows(weir_loop *tile, int64_t least) {
  if (tile->axis[0].size >= least) return;
  int longest = 0;
  for (int i = 1; i < tile->rank; i++)
    if (tile->axis[i].size > tile->axis[longest].size) longest = i;
  weir_tile_swap(tile, 0, longest);
}

void weir_tile_each_plane(const weir_loop *tile, weir_elementwise_kind kind,
                          weir_plane_fn *function) {
  weir_plane plane = {{tile->data[0], tile->data[1], tile->data[2]},
                      tile->dtype[WEIR_SRC],
                      kind,
                      tile->axis[0],
                      tile->rank > 1 ? tile->axis[1] : (weir_axis){.size = 1}};
  int64_t index[WEIR_MAX_RANK] = {0};
  for (;;) {
    function(&plane);
    int i = 2;
    for (; i < tile->rank; i++) {
      const weir_axis *axis = &tile->axis[i];
      int64_t step = index[i] + 1 < axis->size ? 1 : -index[i];
      index[i] += step;
      for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
        if (plane.data[k]) plane.data[k] += step * axis->stride[k];
      if (step > 0) break;
    }
    if (i >= tile->rank) return;
  }
}

int weir_isa_index(void) {
  int index = 0;
  while (weir_isas[index] != weir_isa_chosen()) index++;
  return index;
}
