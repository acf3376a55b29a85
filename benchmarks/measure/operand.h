/* A tensor under test, and a way to its bytes that doesn't pass through weir's copies. */
#ifndef BENCH_OPERAND_H
#define BENCH_OPERAND_H

#include "block.h"
#include "values.h"

typedef struct operand {
  weir_place place;
  weir_dtype dtype;
  layout layout;
  weir_tensor *storage; /* flat, with the layout's extent */
  weir_tensor *view;
  block memory; /* behind pageable storage */
  block mirror; /* of device storage, while it is open */
} operand;

/* Allocates storage for the place, dtype and layout that are set. Pageable storage is wrapped
 * malloc memory; the rest is weir's own. */
WEIR_MUST_CHECK weir_status operand_allocate(operand *tensor);

/* The same over read-only host memory of the caller's. */
WEIR_MUST_CHECK weir_status operand_wrap(operand *tensor, void *data);

/* Drops the storage, if any, and keeps the description. */
void operand_release(operand *tensor);

int64_t operand_bytes(const operand *tensor);

/* Gives the host the whole storage until it is closed. For device memory that is a mirror, which
 * `load` fills and `store` writes back. */
WEIR_MUST_CHECK weir_status operand_open(operand *tensor, bool load, void **out);
WEIR_MUST_CHECK weir_status operand_close(operand *tensor, bool store);

WEIR_MUST_CHECK weir_status operand_fill(operand *tensor, values data);
WEIR_MUST_CHECK weir_status operand_poison(operand *tensor);

#endif
