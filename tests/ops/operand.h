/* Tensors in random layouts, with their values in float64, for tests against a plain reference. */
#ifndef WEIR_TESTS_OPS_OPERAND_H
#define WEIR_TESTS_OPS_OPERAND_H

#include "check.h"

/* Defines a test that runs on the CPU and on a GPU, with `place` and a new context `ctx` of it. */
#define TEST_ON_BOTH(suite, name)                                                                  \
  static void name(weir_place place, weir_context *ctx);                                           \
  Test(suite, name##_on_cpu) { run_at(weir_cpu(), name); }                                         \
  TestOnGpu(suite, name##_on_gpu) { run_at(weir_cuda(0), name); }                                  \
  static void name(weir_place place, weir_context *ctx)

/* Does the same, and also runs the test with each of the CPU's narrower instruction sets. */
#define TEST_ON_ALL(suite, name)                                                                   \
  static void name(weir_place place, weir_context *ctx);                                           \
  Test(suite, name##_without_vectors) { run_with_isa("scalar", name); }                            \
  Test(suite, name##_with_avx2) { run_with_isa("avx2", name); }                                    \
  TEST_ON_BOTH(suite, name)

void run_at(weir_place place, void (*test)(weir_place, weir_context *));

/* This must be the process's first use of weir, which then chooses its instruction set for good. */
void run_with_isa(const char *isa, void (*test)(weir_place, weir_context *));

enum { FLOAT_DTYPES = 4, OP_DTYPES = 6 };
extern const weir_dtype op_dtypes[OP_DTYPES]; /* the floats first */

typedef struct extents {
  int rank;
  int64_t size[WEIR_MAX_RANK];
} extents;

int64_t count_of(const extents *shape);

/* The row-major index into `from` that broadcasts to `index` of `to`. */
int64_t broadcast_index(const extents *from, const extents *to, int64_t index);

/* Some leading axes dropped, and some sizes made 1. */
extents random_broadcast_source(rng *random, extents shape);

typedef struct operand {
  extents shape;
  weir_tensor *base; /* holds a guard value wherever the view isn't */
  weir_tensor *view;
  double *values; /* row-major */
} operand;

/* Random values, often padded, stepped, reversed or permuted. Inputs may repeat along an axis. */
operand new_operand(rng *random, weir_dtype dtype, extents shape, bool is_input, weir_context *ctx);

/* Checks that the view holds `expected`, rounded once to its dtype, to within `slack` (NULL for
 * none), and that the guards are whole. */
void check_operand(const operand *out, const double *expected, const double *slack,
                   weir_context *ctx);

void free_operand(operand *tensor);

double *new_doubles(int64_t count);
/* Returns the elements in row-major order, in an array that the caller frees. */
double *read_values(const weir_tensor *tensor, weir_context *ctx);
/* The spacing of a dtype's numbers just above 1, or 0 for integers. */
double epsilon_of(weir_dtype dtype);

weir_tensor *new_filled(weir_dtype dtype, double value, weir_context *ctx, int rank,
                        const int64_t *shape);
weir_tensor *new_transposed(const weir_tensor *matrix);
double item_of(const weir_tensor *tensor, weir_context *ctx);

/* Every element of the tensor is `value`. */
#define CHECK_ALL(tensor, value, ctx) check_all(__FILE__, __LINE__, tensor, value, ctx)
void check_all(const char *file, int line, const weir_tensor *tensor, double value,
               weir_context *ctx);

#endif
