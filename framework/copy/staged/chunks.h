/* Cutting a run of staged copies into chunks that fit a slot. */
#ifndef WEIR_CHUNKS_H
#define WEIR_CHUNKS_H

#include "copy/plan.h"

/* A box out of one large copy, or several small copies whole. Each piece starts in the slot at a
 * multiple of WEIR_PIECE_ALIGNMENT. */
typedef struct weir_chunk {
  const weir_plan *plans;
  size_t count;
  bool is_box;
  weir_loop box;
  int64_t bytes;
} weir_chunk;

#define WEIR_PIECE_ALIGNMENT 128

typedef struct weir_cutter {
  const weir_plan *plan, *end; /* `plan` is being cut */
  int64_t most;                /* bytes in a chunk */
  bool cutting;                /* the fields below are set */
  int64_t extent[WEIR_MAX_RANK], position[WEIR_MAX_RANK];
} weir_cutter;

static inline void weir_cutter_init(weir_cutter *cutter, const weir_plan *plans, size_t count,
                                    int64_t most) {
  cutter->plan = plans;
  cutter->end = plans + count;
  cutter->most = most;
  cutter->cutting = false;
}

/* False at the end. */
bool weir_cutter_next(weir_cutter *cutter, weir_chunk *chunk);

static inline const weir_loop *weir_chunk_piece(const weir_chunk *chunk, size_t i) {
  return chunk->is_box ? &chunk->box : &chunk->plans[i].loop;
}

/* What a piece takes up in the slot. */
int64_t weir_piece_bytes(const weir_loop *piece, weir_dtype link_dtype);

/* Into how many parts of about `bytes` a chunk divides. */
int weir_chunk_parts(const weir_chunk *chunk, int64_t bytes);

/* Does the host's work on one part, between the slot, as operand `slot_is`, and the other. */
void weir_chunk_copy(const weir_chunk *chunk, int part, int parts, int slot_is, char *slot,
                     weir_stores stores);

#endif
