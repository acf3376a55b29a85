/* The kernels of the built-in ops, for float16, bfloat16, float32, float64, int32 and int64. All
 * operands of a loop have one dtype and are aligned to it. Operand 0 overlaps neither itself nor an
 * input, unless it is that very input. */
#ifndef WEIR_OP_KERNELS_H
#define WEIR_OP_KERNELS_H

#include "cuda/driver.h"
#include "layout/loop.h"

typedef enum weir_map_kind { WEIR_FILL, WEIR_RELU, WEIR_ADD, WEIR_MUL } weir_map_kind;

/* An elementwise function of a loop's inputs. */
typedef struct weir_map {
  weir_map_kind kind;
  uint64_t value; /* WEIR_FILL: the element, in the low bytes */
} weir_map;

void weir_cpu_map(const weir_loop *loop, weir_map map);
weir_status weir_cuda_map(const weir_launch_target *queue, const weir_loop *loop, weir_map map);

/* Sums WEIR_SRC over the axes on which WEIR_DST has a stride of 0. The loop is simplified with
 * WEIR_SRC leading. A long sum is split into parts, by its layout alone, and the parts' totals go
 * to `scratch`, whose size (often 0) the first function of each pair gives. */
size_t weir_cpu_sum_scratch(const weir_loop *loop);
void weir_cpu_sum(const weir_loop *loop, void *scratch);
size_t weir_cuda_sum_scratch(const weir_loop *loop);
weir_status weir_cuda_sum(const weir_launch_target *queue, const weir_loop *loop, void *scratch);

/* The type that arithmetic is done in. */
static inline weir_dtype weir_compute_dtype(weir_dtype dtype) {
  return dtype == WEIR_FLOAT16 || dtype == WEIR_BFLOAT16 ? WEIR_FLOAT32 : dtype;
}

/* The type that a sum accumulates in. */
static inline weir_dtype weir_total_dtype(weir_dtype dtype) {
  return dtype == WEIR_INT32 || dtype == WEIR_INT64 ? WEIR_INT64 : WEIR_FLOAT64;
}

#endif
