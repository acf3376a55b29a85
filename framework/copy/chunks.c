/* Cuts copies into chunks, and copies a chunk between host memory and its slot. */
#include "chunks.h"

#include <stdlib.h>

/* A box keeps this many neighbouring bytes together on the GPU's side, so that a permuting kernel
 * touches whole cache lines. */
enum { RUN_BYTES = 128 };

/* Long axes are cut at multiples of this many elements, which keeps the pieces aligned. */
enum { GRAIN = 64 };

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
static weir_box choose_box(const weir_cutter *cutter) {
  const weir_plan *plan = cutter->plan;
  const weir_loop *loop = &plan->loop;
  weir_box box = weir_box_unit();
  int64_t *extent = box.extent, bytes = weir_width(plan->link_dtype);
  if (cutter->for_kernel) keep_runs(loop, weir_plan_near(plan), extent);
  for (int i = 0; i < loop->rank; i++) bytes *= extent[i];
  for (int i = 0; i < loop->rank; i++) {
    int64_t unit = bytes / extent[i], fit = cutter->most / unit;
    if (fit < loop->axis[i].size) {
      extent[i] = fit > GRAIN ? fit / GRAIN * GRAIN : fit;
      break;
    }
    extent[i] = loop->axis[i].size;
    bytes = unit * extent[i];
  }
  if (cutter->on_pages && loop->rank == 1)
    box.skew = (int64_t)((uintptr_t)loop->data[WEIR_DST] /
                         (uintptr_t)weir_element_size(loop, WEIR_DST) % (uintptr_t)extent[0]);
  return box;
}

static void cut_box(weir_cutter *cutter, weir_chunk *chunk) {
  const weir_plan *plan = cutter->plan;
  weir_plan *box = &chunk->box;
  if (cutter->next_box == 0) cutter->shape = choose_box(cutter);
  memcpy(box, plan, offsetof(weir_plan, loop));
  weir_box_select(&cutter->shape, &plan->loop, cutter->next_box++, &box->loop);
  chunk->plans = NULL;
  chunk->count = 1;
  chunk->bytes = box->link_bytes = weir_loop_numel(&box->loop) * weir_width(plan->link_dtype);
  if (cutter->next_box < weir_box_count(&cutter->shape, &plan->loop)) return;
  cutter->offset += weir_piece_bytes(plan) - plan->link_bytes;
  cutter->next_box = 0;
  cutter->plan++;
}

bool weir_cutter_next(weir_cutter *cutter, weir_chunk *chunk) {
  if (weir_cutter_is_done(cutter)) return false;
  chunk->plans = cutter->plan;
  chunk->count = 0;
  chunk->bytes = 0;
  chunk->offset = cutter->offset;
  while (cutter->next_box == 0 && cutter->plan < cutter->end &&
         chunk->bytes + weir_piece_bytes(cutter->plan) <= cutter->most) {
    chunk->bytes += weir_piece_bytes(cutter->plan++);
    chunk->count++;
  }
  if (chunk->count == 0) cut_box(cutter, chunk);
  cutter->offset += chunk->bytes;
  return true;
}

void weir_chunk_whole(weir_chunk *chunk, const weir_plan *plans, size_t count) {
  chunk->plans = plans;
  chunk->count = count;
  chunk->bytes = chunk->offset = 0;
  for (size_t i = 0; i < count; i++) chunk->bytes += weir_piece_bytes(&plans[i]);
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

/* A piece goes to the part in which it starts, and to as many after that as its size fills. */
void weir_chunk_copy(const weir_chunk *chunk, int part, int64_t part_bytes, char *slot,
                     weir_stores stores) {
  const weir_plan *piece = weir_chunk_pieces(chunk), *end = piece + chunk->count;
  int64_t begin = part * part_bytes;
  for (int64_t at = 0; piece < end && at < begin + part_bytes; at += weir_piece_bytes(piece++)) {
    if (at + piece->link_bytes <= begin) continue;
    weir_loop leg;
    weir_loop_assign(&leg, &piece->loop);
    weir_loop_set_dense(&leg, weir_plan_near(piece), slot + at, piece->link_dtype);
    if (piece->link_bytes > part_bytes) {
      int first = (int)(at / part_bytes), parts = (int)weir_ceil_div(piece->link_bytes, part_bytes);
      if (!keep_part(&leg, part - first, parts)) continue;
    } else if (at < begin) {
      continue;
    }
    weir_loop_simplify(&leg, WEIR_DST);
    weir_cpu_copy(&leg, stores);
  }
}
