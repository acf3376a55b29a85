/* The reference: a tensor as a plain list of its elements' addresses, with no strides. */
#ifndef FUZZ_MODEL_H
#define FUZZ_MODEL_H

#include <weir/weir.h>

#define ARENA_BYTES 8192
#define MAX_ELEMENTS 2048

typedef struct model {
  int size, rank, count; /* `size` is an element's */
  int64_t shape[WEIR_MAX_RANK];
  int at[MAX_ELEMENTS]; /* offsets into the arena, in row-major order */
} model;

/* These fail for a shape that is invalid or too large, or an element outside the arena. */
bool model_set_shape(model *self, int rank, const int64_t *shape);
bool model_place(model *self, __int128 first, const int64_t *strides);

/* Element (i, j, ...) of `self` is number first + i * steps[0] + j * steps[1] + ... of `from`. */
void model_pick(model *self, const model *from, int64_t first, const int64_t *steps);

/* Takes valid indices along an axis of `from`. It fails if the result is too large. */
bool model_take(model *self, const model *from, int axis, int64_t count, const int64_t *indices);

/* How far apart, in the list, neighbours along an axis are. */
int64_t model_step(const model *self, int axis);

/* Tells whether some strides give these addresses. */
bool model_is_strided(const model *self);
bool model_overlaps_itself(const model *self);

#endif
