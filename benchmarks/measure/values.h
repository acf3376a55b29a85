/* Random data and the reference that checks it. An element's value follows from its position alone,
 * so a check needs no second copy of the source, and shares no code with weir's conversions. */
#ifndef BENCH_VALUES_H
#define BENCH_VALUES_H

#include "layout.h"

typedef struct values {
  uint64_t seed;
  weir_dtype dtype;
  bool numeric; /* floats are of a magnitude between 1/64 and 128, rather than any bits */
} values;

/* Writes the first `count` elements. */
void values_fill(values data, void *storage, int64_t count);

void values_poison(void *storage, int64_t bytes);

/* Tells whether the view `to` of poisoned `storage` now holds the view `from` of `data` as `dtype`,
 * with nothing written around it. Unless the dtypes are equal, `data` must be numeric. May change
 * `storage`. */
bool values_match(values data, const layout *from, void *storage, weir_dtype dtype,
                  const layout *to);

/* Element `index` of numeric `data`. */
double values_at(values data, int64_t index);

/* Element `index` of an array of a float dtype. */
double values_read(const void *storage, weir_dtype dtype, int64_t index);

#endif
