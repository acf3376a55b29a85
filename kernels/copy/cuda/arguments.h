/* Defines the arguments that the host's planning hands to the copy kernels. */
#ifndef WEIR_KERNELS_COPY_CUDA_ARGUMENTS_H
#define WEIR_KERNELS_COPY_CUDA_ARGUMENTS_H

#include "copy/copy_kernels.h"

enum {
  WEIR_CUDA_THREADS = 256,
  WEIR_CUDA_VECTOR = 16,              /* The widest access has this many bytes. */
  WEIR_CUDA_RANK = WEIR_MAX_RANK + 1, /* A misaligned element's parts add an axis. */
  WEIR_DIRECT_BATCH = 4,              /* A thread has this many loads in flight. */
  WEIR_LINE_BATCH = 8,                /* A thread reads this many narrow elements at once. */
  WEIR_BLOCK_BYTES = 4096,            /* A block copies this much of a run of bytes. */
};

enum {
  WEIR_KERNEL_DIRECT,
  WEIR_KERNEL_TILED,
  WEIR_KERNEL_SHORT_LIST,
  WEIR_KERNEL_LONG_LIST,
  WEIR_KERNEL_INDEXED_LIST,
  WEIR_KERNEL_COUNT
};
extern const void *const weir_cuda_kernels[WEIR_KERNEL_COUNT];

/* These listed pairs of dtypes, from and to, have code of their own. The first five move bits. */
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
  int pair; /* It is a listed WEIR_CUDA_PAIR, or 0 for the general converter. */
  weir_dtype dtype[2];
  int size[2];
  int aligned; /* Both sides are aligned, as they always are for a listed pair. */
} weir_element;

/* Divides numbers below 2^31 with a multiplication and a shift. */
typedef struct weir_divisor {
  uint32_t value, multiplier, shift;
} weir_divisor;

/* A walk finds the offsets of a numbered step, which moves one element or one vector. The size of
 * the outermost axis is left out, so copies that differ only in that have the same walk. */
typedef struct weir_walk {
  weir_element element;
  bool packed; /* Each step of the innermost axis is a vector of the wider dtype. */
  int rank;
  struct {
    weir_divisor size;
    int64_t stride[2];
  } axis[WEIR_CUDA_RANK];
} weir_walk;

typedef struct weir_direct_args {
  char *data[2];
  uint32_t count;
  weir_walk walk;
} weir_direct_args;

/* A nest turns an index into the sum of its digits times their strides. A stride holds several
 * offsets in fields of WEIR_FIELD_BITS, the highest taking the rest, so one sum gives them all. */
enum { WEIR_FIELD_BITS = 16 };
typedef struct weir_nest {
  uint32_t count;
  int rank;
  struct {
    weir_divisor size;
    int64_t stride;
  } axis[WEIR_CUDA_RANK];
} weir_nest;

/* A side of a tile has rows that are each one run of bytes in global memory. Their image is a copy
 * in shared memory, where every byte has the same address modulo WEIR_CUDA_VECTOR. */
typedef struct weir_tile_side {
  char *data;         /* The first tile's first row starts here. */
  weir_nest rows;     /* Its fields are the offsets in global memory and in the image. */
  int run;            /* A row has this many bytes. */
  int boundary;       /* A row's vectors are dealt to threads from a multiple of this. */
  weir_divisor slots; /* At most this many vectors lie from there to the row's end. */
  int table, image;   /* These are offsets in shared memory. */
} weir_tile_side;

typedef struct weir_source {
  const char *begin, *end; /* Only this range may be read. */
  bool remote;             /* The source may lie across a link. */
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
  weir_nest lines; /* Its fields are the phase and the source and destination offsets. */
  int line_start;  /* The first line starts here in the source's image. */
  int length, longer;
  int steps[2][WEIR_LINE_BATCH + 1]; /* Entry n is the bytes in n steps, to spare additions. */

  /* All tiles have one shape, so the last on an axis starts at `last` and overlaps another. */
  uint32_t tiles;
  int rank;
  struct {
    weir_divisor count;
    uint32_t extent, last;
    int64_t stride[2];
  } axis[WEIR_CUDA_RANK];
} weir_tiled_args;

/* A lookup finds the shift of one side of a walk's step. See weir_shifts. */
typedef struct weir_lookup {
  const int64_t *table; /* This is in device memory, or is NULL if the list carries the table. */
  int64_t unit;
  weir_divisor inner, size; /* These count the steps inside the indexed axis, and along it. */
  int entry_step;           /* This is 0 for a plain side. */
  int carried; /* A carried table starts at this entry of the shifts that follow both lookups. */
} weir_lookup;

/* An item is one copy in a list. */
typedef struct weir_item {
  char *data[2];
  uint32_t first_block;
  uint32_t count; /* This counts the steps of its walk, or else its bytes. */
  int walk;       /* This is where its walk starts after the last item, or -1 for a run of bytes. */
  int lookups;    /* Its two lookups lie among the walks, here, or this is -1 if it is plain. */
} weir_item;

/* A list holds items, and after them their walks without the unused axes. A launch takes longer
 * with more arguments, so there is a kernel for 4 KiB of them and one for 32 KiB. */
enum { WEIR_SHORT_LIST = 127, WEIR_LONG_LIST = 1023 };

#define WEIR_LIST_ARGS(capacity)                                                                   \
  struct {                                                                                         \
    int count;                                                                                     \
    uint32_t blocks, launched; /* The launched blocks take turns at the items' blocks. */          \
    weir_item items[capacity];                                                                     \
  }

/* This is WEIR_LONG_LIST, unless the build is also for GPUs that take only 4 KiB of arguments. */
extern const int weir_cuda_longest_list;

#endif
