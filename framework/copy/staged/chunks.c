/* Cuts staged copies into chunks, and copies a chunk between host memory and its slot. */
#include "chunks.h"

#include <stdlib.h>

/* A box keeps this many neighbouring bytes together on the GPU's side, so that a permuting kernel
 * touches whole cache lines. */
enum { RUN_BYTES = 128 };

/* Long axes are cut at multiples of this many elements, which keeps the pieces aligned. */
enum { GRAIN = 64 };

int64_t weir_piece_bytes(const weir_loop *piece, weir_dtype link_dtype) {
  int64_t bytes = weir_loop_numel(piece) * weir_width(link_dtype);
  return (bytes + WEIR_PIECE_ALIGNMENT - 1) & -WEIR_PIECE_ALIGNMENT;
}

static void keep_runs(const weir_loop *loop, int near, int64_t *extent) {
  unsigned taken = 0;
  for (int64_t needed = RUN_BYTES / weir_width(loop->dtype[near]); needed > 1;) {
    int next = -1;
    for (int i = 0; i < loop->rank; i++)
      if (!(taken >> i & 1) &&
          (next < 0 || llabs(loop->axis[i].stride[near]) < llabs(loop->axis[next].stride[near])))
        next = i;
    if (next < 0) return;
    taken |= 1u << next;
    int64_t size = loop->axis[next].size; /* An even cut leaves no box with a sliver. */
    extent[next] = weir_ceil_div(size, weir_max(size / needed, 1));
    needed = weir_ceil_div(needed, extent[next]);
  }
}

/* Grows the box in the slot's order, up to the first axis that doesn't fit whole. */
static weir_box choose_box(const weir_plan *plan, int64_t most) {
  const weir_loop *loop = &plan->loop;
  weir_box box = weir_box_unit();
  int64_t *extent = box.extent, bytes = weir_width(plan->link_dtype);
  keep_runs(loop, WEIR_DST + WEIR_SRC - plan->remote, extent);
  for (int i = 0; i < loop->rank; i++) bytes *= extent[i];
  for (int i = 0; i < loop->rank; i++) {
    int64_t unit = bytes / extent[i], fit = most / unit;
    if (fit < loop->axis[i].size) {
      extent[i] = fit > GRAIN ? fit / GRAIN * GRAIN : fit;
      break;
    }
    extent[i] = loop->axis[i].size;
    bytes = unit * extent[i];
  }
  return box;
}

static void cut_box(weir_cutter *cutter, weir_chunk *chunk) {
  const weir_plan *plan = cutter->plan;
  if (cutter->next_box == 0) cutter->shape = choose_box(plan, cutter->most);
  weir_box_select(&cutter->shape, &plan->loop, cutter->next_box++, &chunk->box);
  chunk->count = 1;
  chunk->bytes = weir_piece_bytes(&chunk->box, plan->link_dtype);
  if (cutter->next_box < weir_box_count(&cutter->shape, &plan->loop)) return;
  cutter->next_box = 0;
  cutter->plan++;
}

bool weir_cutter_next(weir_cutter *cutter, weir_chunk *chunk) {
  if (cutter->plan == cutter->end) return false;
  chunk->plans = cutter->plan;
  chunk->count = 0;
  chunk->bytes = 0;
  while (cutter->next_box == 0 && cutter->plan < cutter->end && chunk->count < WEIR_MAX_SEGMENTS) {
    int64_t bytes = weir_piece_bytes(&cutter->plan->loop, cutter->plan->link_dtype);
    if (chunk->bytes + bytes > cutter->most) break;
    chunk->bytes += bytes;
    chunk->count++;
    cutter->plan++;
  }
  chunk->is_box = chunk->count == 0;
  if (chunk->is_box) cut_box(cutter, chunk);
  return true;
}

int weir_chunk_parts(const weir_chunk *chunk, int64_t bytes) {
  if (chunk->bytes <= bytes) return 1;
  int64_t parts = weir_ceil_div(chunk->bytes, bytes);
  return (int)(chunk->count > 1 ? weir_min(parts, (int64_t)chunk->count) : parts);
}

/* Cuts the outermost axis that is long enough, and tells whether anything is left for `part`. */
static bool keep_part(weir_loop *loop, int part, int parts) {
  int axis = loop->rank - 1;
  for (int i = axis - 1; i >= 0 && loop->axis[axis].size < parts; i--)
    if (loop->axis[i].size > loop->axis[axis].size) axis = i;
  int64_t size = weir_round_up(weir_ceil_div(loop->axis[axis].size, parts), axis == 0 ? GRAIN : 1);
  if (part * size >= loop->axis[axis].size) return false;
  weir_loop_narrow(loop, axis, part * size, size);
  return true;
}

void weir_chunk_copy(const weir_chunk *chunk, int part, int parts, int slot_is, char *slot,
                     weir_stores stores) {
  bool divides = chunk->count == 1 && parts > 1; /* Several pieces are dealt out whole. */
  size_t first = divides ? 0 : chunk->count * (size_t)part / (size_t)parts;
  size_t end = divides ? 1 : chunk->count * (size_t)(part + 1) / (size_t)parts;
  for (size_t i = 0; i < end; i++) {
    const weir_loop *piece = weir_chunk_piece(chunk, i);
    char *bytes = slot;
    slot += weir_piece_bytes(piece, chunk->plans[i].link_dtype);
    if (i < first) continue;
    weir_loop leg;
    weir_loop_assign(&leg, piece);
    weir_loop_set_dense(&leg, slot_is, bytes, chunk->plans[i].link_dtype);
    if (divides && !keep_part(&leg, part, parts)) return;
    weir_loop_simplify(&leg, WEIR_DST);
    weir_cpu_copy(&leg, stores);
  }
}
