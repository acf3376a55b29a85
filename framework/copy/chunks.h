/* Cuts a run of copies into chunks, each of which fits in a staging slot or in a round's scratch.
 */
#ifndef WEIR_FRAMEWORK_COPY_CHUNKS_H
#define WEIR_FRAMEWORK_COPY_CHUNKS_H

#include "layout/box.h"
#include "plan.h"

/* A chunk's pieces are one box out of a large copy, or several smaller copies whole. Packed, each
 * piece is dense in its loop's order, has the link's dtype, and takes up weir_piece_bytes. */
typedef struct weir_chunk {
  const weir_plan *plans; /* This is NULL if the one piece is `box`. */
  size_t count;
  int64_t bytes;  /* It takes this many when packed. A box leaves out its padding. */
  int64_t offset; /* It would start here if all the cutter's copies were packed together. */
  weir_plan box;
} weir_chunk;

static inline const weir_plan *weir_chunk_pieces(const weir_chunk *chunk) {
  return chunk->plans ? chunk->plans : &chunk->box;
}

#define WEIR_PIECE_ALIGNMENT 128

static inline int64_t weir_piece_bytes(const weir_plan *piece) {
  return (piece->link_bytes + WEIR_PIECE_ALIGNMENT - 1) & -WEIR_PIECE_ALIGNMENT;
}

typedef struct weir_cutter {
  const weir_plan *plan, *end; /* The next chunk starts in `plan`. */
  int64_t most;                /* A chunk has at most this many bytes. */
  /* If this is set, boxes suit a kernel that permutes. If not, each box is a run of the packed
   * copy, and only then does a chunk's `offset` hold. */
  bool for_kernel;
  bool on_pages; /* If this is set, a flat copy is cut where the pages of its destination end. */
  int64_t offset;
  int64_t next_box; /* This counts the boxes that have been cut from `plan`. */
  weir_box shape;   /* It is chosen when the first of them is cut. */
} weir_cutter;

static inline void weir_cutter_init(weir_cutter *cutter, const weir_plan *plans, size_t count,
                                    int64_t most, bool for_kernel) {
  *cutter = (weir_cutter){plans, plans + count, most, .for_kernel = for_kernel};
}

static inline bool weir_cutter_is_done(const weir_cutter *cutter) {
  return cutter->plan == cutter->end;
}

/* Cuts the next chunk, or returns false if none is left. */
bool weir_cutter_next(weir_cutter *cutter, weir_chunk *chunk);

/* Makes the one chunk that holds all of a run. */
void weir_chunk_whole(weir_chunk *chunk, const weir_plan *plans, size_t count);

/* Copies one part between host memory and the slot, in which the chunk is packed. Threads share a
 * chunk in parts, of which it has one for each `part_bytes` or less. */
void weir_chunk_copy(const weir_chunk *chunk, int part, int64_t part_bytes, char *slot,
                     weir_stores stores);

#endif
