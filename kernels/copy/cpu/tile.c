/* Copies any layout a tile at a time, through two buffers that stay in the cache:
 *
 *   load     reads the source, in its own order where that differs from the destination's
 *   permute  brings those elements into the destination's order
 *   convert  works on dense elements
 *   store    writes the destination in its own order
 *
 * Memory thus sees long runs on both sides and each line once, so strides that map to one cache set
 * do no harm. */
#include "pass.h"

#include <stdlib.h>

/* A permutation too large for the cache does better with the longer runs of a large tile, whose
 * buffers are too much for a caller's stack. */
#define TILE_BYTES (32 * WEIR_KIB)
#define LARGE_TILE_BYTES (128 * WEIR_KIB)

/* The loop's third operand is the buffer that holds the tile in the source's order. */
enum { PACKED = 2 };

/* Tells whether reading in the destination's order would come back to lines that it has left, or
 * run against the prefetcher. */
static bool needs_permute(const weir_loop *tile) {
  const weir_axis *inner = &tile->axis[0];
  int64_t size = weir_element_size(tile, WEIR_SRC), last = 0;
  if (inner->stride[WEIR_SRC] < 0) return true;
  if (inner->stride[WEIR_SRC] == size && inner->size * size >= 2L * WEIR_CACHE_LINE) return false;
  for (int i = 0; i < tile->rank; i++) {
    int64_t stride = llabs(tile->axis[i].stride[WEIR_SRC]);
    if (stride != 0 && stride < last) return true;
    last = weir_max(last, stride);
  }
  return false;
}

/* Plans how a tile gets to `ordered`, and tells whether that takes the permute pass. */
static bool plan_input(weir_pass *load, weir_pass *permute, const weir_isa *isa, weir_loop tile,
                       char *packed, char *ordered) {
  weir_loop_set_dense(&tile, WEIR_DST, ordered, tile.dtype[WEIR_SRC]);
  weir_loop_simplify(&tile, WEIR_DST);
  if (!needs_permute(&tile)) {
    weir_pass_plan_gather(load, isa, &tile);
    return false;
  }
  weir_loop_simplify(&tile, WEIR_SRC);
  weir_loop_set_dense(&tile, PACKED, packed, tile.dtype[WEIR_SRC]);
  weir_loop first = tile;
  weir_loop_keep_pair(&first, PACKED, WEIR_SRC);
  weir_loop_keep_pair(&tile, WEIR_DST, PACKED);
  weir_pass_plan_gather(load, isa, &first);
  weir_pass_plan_gather(permute, isa, &tile);
  return true;
}

static void plan_output(weir_pass *store, const weir_isa *isa, weir_loop tile, char *ready,
                        bool streaming) {
  weir_loop_set_dense(&tile, WEIR_SRC, ready, tile.dtype[WEIR_DST]);
  weir_loop_simplify(&tile, WEIR_DST);
  weir_pass_plan_scatter(store, isa, &tile, streaming);
}

/* `buffers` holds two of `bytes`, each with a spare cache line after it. */
static void copy_through(const weir_isa *isa, const weir_loop *loop, bool streaming, char *buffers,
                         int64_t bytes) {
  weir_dtype to = loop->dtype[WEIR_DST], from = loop->dtype[WEIR_SRC];
  weir_box box = weir_box_fit(loop, bytes / weir_widest_size(loop));
  weir_loop tile = *loop;
  for (int i = 0; i < tile.rank; i++) tile.axis[i].size = box.extent[i];
  int64_t count = weir_loop_numel(&tile);

  char *ordered = buffers, *spare = buffers + bytes + WEIR_CACHE_LINE;
  weir_pass load, permute, store;
  bool permutes = plan_input(&load, &permute, isa, tile, spare, ordered);
  plan_output(&store, isa, tile, to == from ? ordered : spare, streaming);

  weir_cursor at = {0};
  do {
    weir_pass_run(&load, 0, at.src);
    if (permutes) weir_pass_run(&permute, 0, 0);
    if (to != from) isa->convert(spare, ordered, count, to, from, false);
    weir_pass_run(&store, at.dst, 0);
  } while (weir_box_next(&box, loop, &at));
}

void weir_copy_tiles(const weir_isa *isa, const weir_loop *loop, bool streaming) {
  _Alignas(WEIR_CACHE_LINE) char small[2 * (TILE_BYTES + WEIR_CACHE_LINE)];
  char *large = streaming && needs_permute(loop)
                    ? aligned_alloc(WEIR_CACHE_LINE, 2 * (LARGE_TILE_BYTES + WEIR_CACHE_LINE))
                    : NULL;
  copy_through(isa, loop, streaming, large ? large : small, large ? LARGE_TILE_BYTES : TILE_BYTES);
  free(large);
}
