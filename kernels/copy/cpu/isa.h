/* Declares the few primitives that have a variant per instruction set. All accept any alignment. */
#ifndef WEIR_KERNELS_COPY_CPU_ISA_H
#define WEIR_KERNELS_COPY_CPU_ISA_H

#include "copy/copy_kernels.h"

#define WEIR_CACHE_LINE 64

/* Sequential reads prefetch this far ahead, since the hardware's prefetcher stops at each page. */
#define WEIR_PREFETCH_BYTES 4096

/* A lane is the 16 bytes that a SIMD shuffle or transpose moves at a time. */
#define WEIR_LANE 16

/* A table of offsets holds at most this many elements. */
#define WEIR_TABLE_SIZE 256

/* A table lists the offsets, in bytes, of a block's elements. */
typedef struct weir_table {
  int count;
  int64_t offset[WEIR_TABLE_SIZE];
} weir_table;

/* A shuffle builds each of `lanes` lanes of output from `windows` lanes of input. Window w of lane
 * i is entry i * pitch + w. */
typedef struct weir_shuffle {
  int lanes, windows, pitch;
  int64_t start[WEIR_TABLE_SIZE];
  int8_t pick[WEIR_TABLE_SIZE][WEIR_LANE]; /* Each names a byte of the window, or is -1. */
} weir_shuffle;

typedef struct weir_isa {
  const char *name;
  bool (*is_supported)(void);

  /* Converts dense elements between different dtypes. */
  void (*convert)(char *dst, const char *src, int64_t count, weir_dtype to, weir_dtype from,
                  bool streaming);

  /* The scalar variant lacks the rest. */

  /* These copy whole lines past the cache, and need a fence at the end. See weir_stores. */
  void (*stream)(char *dst, const char *src, int64_t bytes);
  void (*drain)(char *dst, const char *src, int64_t bytes);
  void (*fence)(void);

  /* Copies, and moves whole lines on to the shared cache. CPUs without CLDEMOTE leave them. */
  void (*demote)(char *dst, const char *src, int64_t bytes);

  void (*shuffle)(char *dst, const char *src, const weir_shuffle *shuffle);

  /* Element r of each column in `src` becomes part of row r in `dst`. Elements have `size` bytes,
   * less than a lane, and there is at least a lane of both rows and columns. */
  void (*transpose)(char *dst, const weir_table *rows, const char *src, const weir_table *columns,
                    int64_t size);
} weir_isa;

/* This lists the build's variants, from the scalar reference to the widest, and then NULL. */
extern const weir_isa *const weir_isas[];

/* These are compiled without the instructions that they ask about, so any CPU can run them. */
bool weir_has_avx2(void);
bool weir_has_avx512(void);

/* Returns the widest variant that the CPU and WEIR_CPU_ISA allow. */
const weir_isa *weir_isa_chosen(void);

/* Does what weir_cpu_copy does, with a given variant. */
void weir_cpu_copy_with(const weir_isa *isa, const weir_loop *loop, weir_stores stores);

/* Does the same for an indexed loop. */
void weir_cpu_copy_indexed(const weir_isa *isa, const weir_loop *loop, weir_stores stores);

/* Copies `count` dense elements of a loop's dtypes. It leaves streaming stores unfenced. */
void weir_copy_run(const weir_isa *isa, const weir_loop *loop, char *dst, const char *src,
                   int64_t count, weir_stores stores);

/* Asks for the lines in the second-level cache, which can have more misses in flight. */
static inline void weir_prefetch(const char *data, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += WEIR_CACHE_LINE) __builtin_prefetch(data + at, 0, 2);
}

#endif
