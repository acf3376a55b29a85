/* Copies any layout a tile at a time, through two buffers that stay in the cache:
 *
 *   load     reads the source, in its own order where that differs from the destination's
 *   permute  brings those elements into the destination's order
 *   convert  works on dense elements
 *   store    writes the destination in its own order
 *
 * Memory thus sees long runs on both sides and each line once, so strides that map to one cache set
 * do no harm. */
#ifndef WEIR_TILE_H
#define WEIR_TILE_H

#include "isa.h"

/* Takes about 100 KiB of stack, and leaves streaming stores unfenced. */
void weir_copy_tiles(const weir_isa *isa, const weir_loop *loop, bool streaming);

#endif
