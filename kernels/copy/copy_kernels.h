/* The copy kernels copy and convert operand WEIR_SRC of a loop into operand WEIR_DST.
 *
 * Each loop is simplified by WEIR_DST. The destination overlaps neither itself nor the
 * source, and the conversion is defined. Strides are multiples of the element size, but addresses
 * need no alignment. No byte outside the destination's elements is written, and none outside the
 * source's bounding range is read. Either side may be indexed. See weir_shifts. */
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

/* Finding an indexed loop's rows takes about as long as copying this many more bytes. */
static inline int64_t weir_cpu_index_cost(const weir_loop *loop) {
  if (!weir_loop_is_indexed(loop)) return 0;
  return weir_loop_numel(loop) / (weir_axis_is_indexed(loop->axis) ? 1 : loop->axis[0].size) * 64;
}

/* This many threads use up a socket's memory bandwidth, so no copy takes more. */
#define WEIR_COPY_THREADS 32

/* Copies on as many threads as the size pays for. */
void weir_cpu_copy_parallel(const weir_loop *loop);

/* Fails, naming the value, if WEIR_CPU_ISA is set to something unknown. */
weir_status weir_cpu_check(void);

/* A launch can carry this many bytes of a copy's shifts, of which the GPU then needs no copy. */
#define WEIR_CARRIED_SHIFT_BYTES (3 * WEIR_KIB)

/* Queues a copy. Each side is device memory that the target's GPU can reach, or pinned memory.
 * `remote` is the operand that lies across a link, or -1. */
weir_status weir_cuda_copy(const weir_launch_target *target, const weir_loop *loop, int remote);

/* Sets `loop` to the next of a series of copies, or returns false if none is left. */
typedef bool (*weir_next_loop)(void *state, weir_loop *loop);

/* Queues a series of independent copies, about a thousand to a kernel. A large copy runs faster by
 * weir_cuda_copy. `pinned` is the operand that lies in host memory, or -1. With such an operand the
 * kernels take only as many multiprocessors as fill the link, where the layouts allow that.
 * `spares_link` says that other kernels are being launched meanwhile, which a full link would
 * delay. */
weir_status weir_cuda_copy_many(const weir_launch_target *target, weir_next_loop next, void *state,
                                int pinned, bool spares_link);

#endif
