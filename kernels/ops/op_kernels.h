/* Declares the built-in ops' kernels, for float16, bfloat16, float32, float64, int32 and int64. All
 * operands of a loop have one dtype and are aligned to it. Operand 0 overlaps neither itself nor an
 * input, unless it is that very input. */
#ifndef WEIR_KERNELS_OPS_OP_KERNELS_H
#define WEIR_KERNELS_OPS_OP_KERNELS_H

#include "blas/blas.h"
#include "cuda/driver.h"
#include "layout/loop.h"

typedef enum weir_elementwise_kind {
  WEIR_FILL,
  WEIR_RELU,
  WEIR_ADD,
  WEIR_MUL
} weir_elementwise_kind;

/* This names the function that is applied to each element of a loop's inputs. */
typedef struct weir_elementwise {
  weir_elementwise_kind kind;
  uint64_t value; /* WEIR_FILL writes the element in the low bytes of this. */
} weir_elementwise;

void weir_cpu_elementwise(const weir_loop *loop, weir_elementwise function);
weir_status weir_cuda_elementwise(const weir_launch_target *target, const weir_loop *loop,
                                  weir_elementwise function);

/* Sums WEIR_SRC over the axes on which WEIR_DST has a stride of 0. The loop is simplified by
 * WEIR_SRC. A long sum is split into parts, by its layout alone, and the parts' totals go
 * to `scratch`, whose size (often 0) the first function of each pair gives. */
size_t weir_cpu_sum_scratch(const weir_loop *loop);
void weir_cpu_sum(const weir_loop *loop, void *scratch);
size_t weir_cuda_sum_scratch(const weir_loop *loop);
weir_status weir_cuda_sum(const weir_launch_target *target, const weir_loop *loop, void *scratch);

/* A matmul is a series of batches that differ only in their addresses. A loop gives those, with c,
 * a and b as its operands. */
typedef struct weir_batches {
  weir_gemm gemm;
  weir_loop starts;
} weir_batches;

weir_gemm weir_nth_batch(const weir_batches *batches, int64_t nth);

/* Multiplies float32 or float64 matrices. OpenBLAS must be loaded. */
weir_status weir_cpu_matmul(weir_batches *batches);

/* Exchanges two inputs if the first repeats along the inner axis. Both functions of two inputs
 * commute, so only the second then needs kernels that broadcast it. */
static inline void weir_broadcast_last(weir_loop *loop) {
  if (loop->axis[0].stride[1] != 0 || !loop->data[2]) return;
  char *first = loop->data[1];
  loop->data[1] = loop->data[2];
  loop->data[2] = first;
  for (weir_axis *axis = loop->axis; axis < loop->axis + loop->rank; axis++) {
    int64_t stride = axis->stride[1];
    axis->stride[1] = axis->stride[2];
    axis->stride[2] = stride;
  }
}

/* Returns the type that arithmetic is done in. */
static inline weir_dtype weir_compute_dtype(weir_dtype dtype) {
  return dtype == WEIR_FLOAT16 || dtype == WEIR_BFLOAT16 ? WEIR_FLOAT32 : dtype;
}

/* Returns the type that a sum accumulates in. */
static inline weir_dtype weir_total_dtype(weir_dtype dtype) {
  return dtype == WEIR_INT32 || dtype == WEIR_INT64 ? WEIR_INT64 : WEIR_FLOAT64;
}

#endif
