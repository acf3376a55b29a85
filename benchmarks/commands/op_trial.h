/* The rows of `weir-bench ops`, which run on the first GPU. */
#ifndef BENCH_OP_TRIAL_H
#define BENCH_OP_TRIAL_H

#include "measure/baseline.h"
#include "measure/operand.h"
#include "measure/result.h"

enum { MAX_OP_TENSORS = 160, MAX_OP_CONTEXTS = 3 };

/* What a row is given, and what is released after it, however it ends. */
typedef struct op_trial {
  int64_t bytes; /* of an elementwise operand; other rows scale with it */
  sampling how;
  result *row;
  weir_context *contexts[MAX_OP_CONTEXTS];
  int tensor_count;
  operand tensors[MAX_OP_TENSORS];
  baseline copy;
  block raw[3];
  void *stream; /* for raw calls */
} op_trial;

/* Adds a matrix of numeric random values, or of poison unless `random`. */
WEIR_MUST_CHECK weir_status op_trial_add(op_trial *run, weir_place place, weir_dtype dtype,
                                         int64_t rows, int64_t columns, bool random, operand **out);

/* The values that a random matrix was given. */
static inline values op_trial_values(const op_trial *run, const operand *tensor) {
  return (values){(uint64_t)(tensor - run->tensors) + 1, tensor->dtype, true};
}

/* Waits for all of an op_trial's contexts. */
WEIR_MUST_CHECK weir_status op_trial_finish(const op_trial *run);

WEIR_MUST_CHECK weir_status time_streaming_mlp(op_trial *run);
WEIR_MUST_CHECK weir_status time_streaming_classifier(op_trial *run);

#endif
