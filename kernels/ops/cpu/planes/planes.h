/* Declares the CPU ops' innermost loops. Most work on a plane, which is the two inner axes of a
 * tile. Each is compiled once for each instruction set, and gives the same bits with all of them.
 */
#ifndef WEIR_KERNELS_OPS_CPU_PLANES_PLANES_H
#define WEIR_KERNELS_OPS_CPU_PLANES_PLANES_H

#include "ops/op_kernels.h"

typedef struct weir_plane {
  char *data[WEIR_LOOP_OPERANDS];
  weir_dtype dtype; /* This is the inputs' dtype. */
  weir_elementwise_kind kind;
  weir_axis row;  /* This axis runs along a row, */
  weir_axis rows; /* and this one from row to row. */
} weir_plane;

typedef void weir_plane_fn(const weir_plane *plane);

/* The build names the variant that a file is compiled as. */
#define WEIR_JOIN(name, suffix) name##_##suffix
#define WEIR_SUFFIXED(name, suffix) WEIR_JOIN(name, suffix)
#define WEIR_THIS_VARIANT(name) WEIR_SUFFIXED(name, WEIR_ISA)

/* This lists a function's variants in the order of weir_isas. */
#ifdef __x86_64__
#define WEIR_VARIANTS(name) name##_scalar, name##_avx2, name##_avx512
#else
#define WEIR_VARIANTS(name) name##_scalar
#endif

/* This is the variant that the CPU and WEIR_CPU_ISA allow. */
#define WEIR_BEST_VARIANT(name)                                                                    \
  ((__typeof__(&name##_scalar)[]){WEIR_VARIANTS(name)}[weir_isa_index()])
int weir_isa_index(void);

/* Applies relu, add or mul. */
weir_plane_fn WEIR_VARIANTS(weir_apply_plane);

/* Adds the terms in WEIR_SRC to the totals in WEIR_DST, which have weir_total_dtype. */
weir_plane_fn WEIR_VARIANTS(weir_sum_plane);

/* Multiplies float32 or float64 matrices whose sides are at most WEIR_SMALL_SIDE. */
#define WEIR_SMALL_SIDE 32
weir_products_fn WEIR_VARIANTS(weir_small_products);

#endif
