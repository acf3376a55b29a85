/* A tile is a box of a loop that fits in the cache. The CPU ops work a tile at a time, so within
 * one they are free to take the axes in whichever order suits vector instructions. */
#ifndef WEIR_KERNELS_OPS_CPU_TILE_H
#define WEIR_KERNELS_OPS_CPU_TILE_H

#include "layout/box.h"
#include "planes/planes.h"

/* A tile has at most this many bytes of each input. */
#define WEIR_TILE_BYTES (32 * WEIR_KIB)

/* It takes this many tiles to pay for waking a thread. */
#define WEIR_TILE_GRAIN 8

/* Chooses the shape of a loop's tiles, so that each operand has long runs in memory. A tile has at
 * most `outputs` distinct elements of WEIR_DST. */
weir_box weir_tile_shape(const weir_loop *loop, int64_t outputs);

/* Moves a tile's longest axis to the front, if its rows have fewer than `least` elements. */
void weir_tile_lengthen_rows(weir_loop *tile, int64_t least);

/* Exchanges two axes. */
static inline void weir_tile_swap(weir_loop *tile, int first, int second) {
  weir_axis axis = tile->axis[first];
  tile->axis[first] = tile->axis[second];
  tile->axis[second] = axis;
}

/* Calls `function` on each plane of a tile. */
void weir_tile_each_plane(const weir_loop *tile, weir_elementwise_kind kind,
                          weir_plane_fn *function);

#endif
