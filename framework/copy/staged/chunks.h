/* Cuts a run of staged copies into chunks, each of which fits in one staging slot. */
#ifndef WEIR_FRAMEWORK_COPY_STAGED_CHUNKS_H
#define WEIR_FRAMEWORK_COPY_STAGED_CHUNKS_H

#include "copy/plan.h"
#include "layout/box.h"

/* A chunk's pieces are one box out of a large copy, or several small copies whole. Each piece
 * starts in the slot at a multiple of WEIR_PIECE_ALIGNMENT. */
typedef struct weir_chunk {
  const weir_plan *plans;
  size_t count;
  bool is_box;
  weir_loop box;
  int64_t bytes;
} weir_chunk;

#define WEIR_PIECE_ALIGNMENT 128

typedef struct weir_cutter {
  const weir_plan *plan, *end; /* The next chunk starts in `plan`. */
  int64_t most;                /* A chunk has at most this many bytes. */
  int64_t next_box;            /* This counts the boxes that have been cut from `plan`. */
  weir_box shape;              /* It is chosen when the first of them is cut. */
} weir_cutter;

static inline void weir_cutter_init(weir_cutter *cutter, const weir_plan *plans, size_t count,
                                    int64_t most) {
  *cutter = (weir_cutter){plans, plans + count, .most = most};
}

/* Cuts the next chunk, or returns false if none is left. */
bool weir_cutter_next(weir_cutter *cutter, weir_chunk *chunk);

static inline const weir_loop *weir_chunk_piece(const weir_chunk *chunk, size_t i) {
  return chunk->is_box ? &chunk->box : &chunk->plans[i].loop;
}

/* Returns the bytes that a piece takes up in the slot. */
int64_t weir_piece_bytes(const weir_loop *piece, weir_dtype link_dtype);

/* Returns into how many parts of about `bytes` a chunk divides, for threads to share. */
int weir_chunk_parts(const weir_chunk *chunk, int64_t bytes);

/* Copies one part between host memory and the slot, which stands in for operand `slot_is`. */
void weir_chunk_copy(const weir_chunk *chunk, int part, int parts, int slot_is, char *slot,
                     weir_stores stores);

#endif
