/* The copy kernels copy and convert operand WEIR_SRC of a loop into operand WEIR_DST.
 *
 * Each loop is simplified by WEIR_DST. The destination overlaps neither itself nor the
 * source, and the conversion is defined. Strides are multiples of the element size, but addresses
 * need no alignment. No byte outside the destination's elements is written, and none outside the
 * source's bounding range is read. */
#ifndef WEIR_KERNELS_COPY_COPY_KERNELS_H
#define WEIR_KERNELS_COPY_COPY_KERNELS_H

#include "cuda/driver.h"
#include "layout/loop.h"

/* These say where a copy leaves what it wrote. The last two apply only to plain runs of bytes, and
 * other layouts are then streamed. */
typedef enum weir_stores {
  WEIR_STORES_CACHED,
  WEIR_STORES_STREAMED, /* It bypasses the cache if the layout allows, and is fenced. */
  WEIR_STORES_DRAINED,  /* It is streamed from a cached source, without prefetching. */
  WEIR_STORES_DEMOTED,  /* It goes to the shared cache, where a GPU reads it fastest. */
} weir_stores;

/* Copies on the calling thread. */
void weir_cpu_copy(const weir_loop *loop, weir_stores stores);

/* Tells whether this CPU gains from WEIR_STORES_DEMOTED. */
bool weir_cpu_can_demote(void);

/* Copies on as many threads as the size pays for. */
void weir_cpu_copy_parallel(const weir_loop *loop);

/* Fails, naming the value, if WEIR_CPU_ISA is set to something unknown. */
weir_status weir_cpu_check(void);

/* Queues a copy. Each side is device memory that the target's GPU can reach, or pinned memory.
 * `remote` is the operand that lies across a link, or -1. */
weir_status weir_cuda_copy(const weir_launch_target *target, const weir_loop *loop, int remote);

/* A segment is one run of bytes. This many fit in a kernel's 4 KiB of arguments. */
#define WEIR_MAX_SEGMENTS 160
#define WEIR_MAX_SEGMENT_BYTES (256 * 1024)

typedef struct weir_segment {
  void *dst;
  const void *src;
  size_t bytes;
} weir_segment;

/* Queues one kernel that copies independent runs of bytes, in memory as above. */
weir_status weir_cuda_copy_segments(const weir_launch_target *target, const weir_segment *segments,
                                    int count);

#endif
