#include "chunks.h"

#include <stdlib.h>

#include "base.h"
#include "copy_kernels.h"

/* Neighbouring elements that a box keeps together on the GPU's side, so that a permuting kernel
 * touches whole memory sectors. */
enum { RUN = 64 };

int64_t weir_piece_bytes(const weir_loop *piece, weir_dtype wire) {
  int64_t bytes = weir_loop_numel(piece) * (int64_t)weir_dtype_size(wire);
  return (bytes + WEIR_PIECE_ALIGNMENT - 1) & -WEIR_PIECE_ALIGNMENT;
}

static void keep_runs(const weir_loop *loop, int near, int64_t *extent) {
  for (int i = 0; i < loop->rank; i++) extent[i] = 1;
  unsigned taken = 0;
  for (int64_t needed = RUN; needed > 1 && taken + 1 < 1u << loop->rank;) {
    int next = -1;
    for (int i = 0; i < loop->rank; i++)
      if (!(taken >> i & 1) &&
          (next < 0 || llabs(loop->axis[i].stride[near]) < llabs(loop->axis[next].stride[near])))
        next = i;
    if (next < 0) return;
    taken |= 1u << next;
    extent[next] = weir_min(loop->axis[next].size, needed);
    needed = weir_ceil_div(needed, extent[next]);
  }
}

/* The length on the split axis at which a box holds up to `bytes`. */
static int64_t length_for(const weir_cutter *cutter, int64_t bytes) {
  int64_t unit = (int64_t)weir_dtype_size(cutter->plan->wire);
  for (int i = 0; i < cutter->plan->loop.rank; i++)
    if (i != cutter->split) unit *= cutter->extent[i];
  int64_t length = bytes / unit;
  return weir_max(length > RUN ? length / RUN * RUN : length, cutter->least_length);
}

/* Grows the box in the slot's order, up to the first axis that doesn't fit whole. */
static void choose_box(weir_cutter *cutter) {
  const weir_loop *loop = &cutter->plan->loop;
  keep_runs(loop, WEIR_DST + WEIR_SRC - cutter->plan->remote, cutter->extent);
  for (int i = 0; i < loop->rank; i++) cutter->position[i] = 0;
  for (cutter->split = 0;; cutter->split++) {
    int axis = cutter->split;
    cutter->least_length = cutter->extent[axis];
    if (axis == loop->rank - 1 || length_for(cutter, cutter->most) < loop->axis[axis].size) break;
    cutter->extent[axis] = loop->axis[axis].size;
  }
  cutter->cutting = true;
}

static void cut_box(weir_cutter *cutter, int64_t wanted, weir_chunk *chunk) {
  if (!cutter->cutting) choose_box(cutter);
  const weir_loop *loop = &cutter->plan->loop;
  weir_loop *box = &chunk->box;
  cutter->extent[cutter->split] = length_for(cutter, wanted);
  weir_loop_assign(box, loop);
  for (int i = 0; i < loop->rank; i++) {
    box->axis[i].size = weir_min(cutter->extent[i], loop->axis[i].size - cutter->position[i]);
    box->data[WEIR_DST] += cutter->position[i] * loop->axis[i].stride[WEIR_DST];
    box->data[WEIR_SRC] += cutter->position[i] * loop->axis[i].stride[WEIR_SRC];
  }
  chunk->count = 1;
  chunk->bytes = weir_piece_bytes(box, cutter->plan->wire);

  for (int i = cutter->split; i < loop->rank; i++) {
    if ((cutter->position[i] += box->axis[i].size) < loop->axis[i].size) return;
    cutter->position[i] = 0;
  }
  cutter->cutting = false;
  cutter->plan++;
}

bool weir_cutter_next(weir_cutter *cutter, int64_t wanted, weir_chunk *chunk) {
  if (cutter->plan == cutter->end) return false;
  wanted = weir_min(wanted, cutter->most);
  chunk->plans = cutter->plan;
  chunk->count = 0;
  chunk->bytes = 0;
  while (!cutter->cutting && cutter->plan < cutter->end && chunk->count < WEIR_MAX_SEGMENTS) {
    int64_t bytes = weir_piece_bytes(&cutter->plan->loop, cutter->plan->wire);
    if (chunk->bytes + bytes > wanted) break;
    chunk->bytes += bytes;
    chunk->count++;
    cutter->plan++;
  }
  chunk->is_box = chunk->count == 0;
  if (chunk->is_box) cut_box(cutter, wanted, chunk);
  return true;
}
