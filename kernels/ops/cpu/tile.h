/* Tiles: blocks of a loop that fit in the first-level cache. The CPU ops compute on dense tiles
 * alone, and leave every other layout, and the half types, to the copy kernels. */
#ifndef WEIR_TILE_H
#define WEIR_TILE_H

#include "layout/loop.h"

#define WEIR_TILE_ELEMENTS 2048

/* The fewest tiles that pay for waking a thread. */
#define WEIR_TILE_GRAIN 32

typedef union weir_tile_buffer {
  _Alignas(64) float f32[WEIR_TILE_ELEMENTS];
  double f64[WEIR_TILE_ELEMENTS];
  uint32_t u32[WEIR_TILE_ELEMENTS];
  uint64_t u64[WEIR_TILE_ELEMENTS];
} weir_tile_buffer;

/* Some of a loop's axes, cut into tiles. */
typedef struct weir_tiling {
  int64_t extent[WEIR_MAX_RANK]; /* of a whole tile; 0 on the axes that aren't cut */
  int64_t count;
} weir_tiling;

/* Cuts every axis, so that each operand's tile has long runs in memory. */
weir_tiling weir_tiling_of(const weir_loop *loop);

/* Moves the axes on which operand 0 has a stride of 0 out of `tiling`, into the result. */
weir_tiling weir_tiling_split(weir_tiling *tiling, const weir_loop *loop);

/* Narrows `loop` to one of its tiles. */
void weir_tile_select(weir_loop *loop, const weir_tiling *tiling, int64_t index);

/* Where an operand's elements can be had as a dense array of `dtype`: in place, or in `buffer`. */
void *weir_tile_address(const weir_loop *tile, int operand, weir_dtype dtype,
                        weir_tile_buffer *buffer);

/* That address, with the elements there. */
const void *weir_tile_read(const weir_loop *tile, int operand, weir_dtype dtype,
                           weir_tile_buffer *buffer);

/* Stores a dense array of `dtype` in operand 0, unless it is there already. */
void weir_tile_write(const weir_loop *tile, void *dense, weir_dtype dtype);

#endif
