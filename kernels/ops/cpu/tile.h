/* A tile is a box of a loop that fits in the first-level cache. The CPU ops compute on dense tiles
 * alone, and leave every other layout, and the half types, to the copy kernels. */
#ifndef WEIR_KERNELS_OPS_CPU_TILE_H
#define WEIR_KERNELS_OPS_CPU_TILE_H

#include "layout/box.h"

#define WEIR_TILE_ELEMENTS 2048

/* It takes this many tiles to pay for waking a thread. */
#define WEIR_TILE_GRAIN 32

typedef union weir_tile_buffer {
  _Alignas(64) float f32[WEIR_TILE_ELEMENTS];
  double f64[WEIR_TILE_ELEMENTS];
  uint32_t u32[WEIR_TILE_ELEMENTS];
  uint64_t u64[WEIR_TILE_ELEMENTS];
} weir_tile_buffer;

/* Chooses the shape of a loop's tiles, so that each operand has long runs in memory. */
weir_box weir_tile_shape(const weir_loop *loop);

/* Returns where an operand can be a dense array of `dtype`: in place, or else in `buffer`. */
void *weir_tile_address(const weir_loop *tile, int operand, weir_dtype dtype,
                        weir_tile_buffer *buffer);

/* Returns that same address, after copying the operand's elements there if need be. */
const void *weir_tile_read(const weir_loop *tile, int operand, weir_dtype dtype,
                           weir_tile_buffer *buffer);

/* Stores a dense array of `dtype` in operand 0, unless it is there already. */
void weir_tile_write(const weir_loop *tile, void *dense, weir_dtype dtype);

#endif
