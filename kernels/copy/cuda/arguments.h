/* What the host's planning hands to the copy kernels. */
#ifndef WEIR_CUDA_ARGUMENTS_H
#define WEIR_CUDA_ARGUMENTS_H

#include "copy/copy_kernels.h"

enum {
  WEIR_CUDA_THREADS = 256,
  WEIR_CUDA_VECTOR = 16,              /* bytes in the widest access */
  WEIR_CUDA_RANK = WEIR_MAX_RANK + 1, /* a misaligned element's parts are one more axis */
  WEIR_DIRECT_BATCH = 4,              /* loads that a thread has in flight */
  WEIR_LINE_BATCH = 8,                /* the same in shared memory, for narrow elements */
  WEIR_SEGMENT_PIECE = 4096,          /* bytes that a block copies */
};

enum { WEIR_KERNEL_DIRECT, WEIR_KERNEL_TILED, WEIR_KERNEL_SEGMENTS, WEIR_KERNEL_COUNT };
extern const void *const weir_cuda_kernels[WEIR_KERNEL_COUNT];

/* The pairs of dtypes, from and to, with code of their own. The first five move bits. */
#define WEIR_CUDA_PAIRS(X)                                                                         \
  X(WEIR_UINT8, WEIR_UINT8)                                                                        \
  X(WEIR_UINT16, WEIR_UINT16)                                                                      \
  X(WEIR_UINT32, WEIR_UINT32)                                                                      \
  X(WEIR_UINT64, WEIR_UINT64)                                                                      \
  X(WEIR_COMPLEX128, WEIR_COMPLEX128)                                                              \
  X(WEIR_FLOAT32, WEIR_FLOAT16)                                                                    \
  X(WEIR_FLOAT32, WEIR_BFLOAT16)                                                                   \
  X(WEIR_FLOAT32, WEIR_FLOAT64)                                                                    \
  X(WEIR_FLOAT16, WEIR_FLOAT32)                                                                    \
  X(WEIR_BFLOAT16, WEIR_FLOAT32)                                                                   \
  X(WEIR_FLOAT64, WEIR_FLOAT32)                                                                    \
  X(WEIR_FLOAT16, WEIR_BFLOAT16)                                                                   \
  X(WEIR_BFLOAT16, WEIR_FLOAT16)                                                                   \
  X(WEIR_UINT8, WEIR_FLOAT16)                                                                      \
  X(WEIR_UINT8, WEIR_BFLOAT16)                                                                     \
  X(WEIR_UINT8, WEIR_FLOAT32)                                                                      \
  X(WEIR_UINT8, WEIR_FLOAT64)                                                                      \
  X(WEIR_INT64, WEIR_INT32)                                                                        \
  X(WEIR_INT32, WEIR_INT64)

#define WEIR_CUDA_PAIR(from, to) ((int)(from) * (int)WEIR_DTYPE_COUNT + (int)(to))

/* Arrays of two are indexed by WEIR_DST and WEIR_SRC. */
typedef struct weir_element {
  int pair; /* WEIR_CUDA_PAIR of a listed pair, or 0 for the general converter */
  weir_dtype dtype[2];
  int size[2];
  bool aligned; /* on both sides; always so for a listed pair */
} weir_element;

/* Divides numbers below 2^31 with a multiplication and a shift. */
typedef struct weir_divisor {
  uint32_t value, multiplier, shift;
} weir_divisor;

typedef struct weir_direct_args {
  weir_element element;
  bool packed; /* a step of the innermost axis is a vector of the wider dtype */
  char *data[2];
  uint32_t count;
  int rank;
  struct {
    weir_divisor size;
    int64_t stride[2];
  } axis[WEIR_CUDA_RANK];
} weir_direct_args;

/* Maps an index to the sum of its digits times their strides. A stride holds several offsets in
 * fields of WEIR_FIELD_BITS, the highest taking the rest, so that one sum gives them all. */
enum { WEIR_FIELD_BITS = 16 };
typedef struct weir_nest {
  uint32_t count;
  int rank;
  struct {
    weir_divisor size;
    int64_t stride;
  } axis[WEIR_CUDA_RANK];
} weir_nest;

/* One side of a tile: rows that are each one run of bytes in global memory, and their image in
 * shared memory, where every byte has the same address modulo WEIR_CUDA_VECTOR. */
typedef struct weir_tile_side {
  char *data;         /* the first tile's first row */
  weir_nest rows;     /* fields: offset in global memory, offset in the image */
  int run;            /* bytes in a row */
  int boundary;       /* a row's vectors are dealt to threads from a multiple of this */
  weir_divisor slots; /* the most vectors from there to the row's end */
  int table, image;   /* offsets in shared memory */
} weir_tile_side;

typedef struct weir_source {
  const char *begin, *end; /* what may be read */
  bool remote;             /* may lie across a link */
} weir_source;

typedef struct weir_tiled_args {
  weir_element element;
  weir_tile_side side[2];
  weir_source source;

  /* The ends of the destination's rows that fill no vector are stored by 2^`edge_shift` threads a
   * row, `edge_unit` bytes each. The unit is 0 if there are no such ends. */
  int edge_unit, edge_shift;

  /* Between the images, elements move along lines of `length` steps. Lines whose
   * phase is below `longer` take one more. */
  weir_nest lines; /* fields: phase, offset in the source's image, offset in the destination's */
  int line_start;  /* of the first line in the source's image */
  int length, longer;
  int steps[2][WEIR_LINE_BATCH + 1]; /* the bytes in so many steps, which spares an addition each */

  /* All tiles have one shape: the last along an axis starts at `last`, overlapping its neighbour.
   */
  uint32_t tiles;
  int rank;
  struct {
    weir_divisor count;
    uint32_t extent, last;
    int64_t stride[2];
  } axis[WEIR_CUDA_RANK];
} weir_tiled_args;

typedef struct weir_segment_args {
  int count;
  uint16_t first_block[WEIR_MAX_SEGMENTS];
  uint32_t bytes[WEIR_MAX_SEGMENTS];
  char *dst[WEIR_MAX_SEGMENTS];
  const char *src[WEIR_MAX_SEGMENTS];
} weir_segment_args;

#endif
