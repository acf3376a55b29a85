/* Random indices for the sides of a copy, and what such a copy must give. */
#ifndef CONFORMANCE_CHOICES_H
#define CONFORMANCE_CHOICES_H

#include <weir/tensor.h>

#include "random.h"

/* A choice takes `count` of the `size` positions along an axis, which is -1 for a plain side. */
typedef struct choice {
  int axis;
  int64_t count, size;
  int64_t *indices; /* None is negative. The user frees them. */
} choice;

/* Indexes the destination, the source or both, unless the copy's shape has no axis. Indices come in
 * runs of any length, and only the source repeats them. */
void random_choices(rng *random, const weir_view *shape, choice choices[2]);

/* Returns the shape from which a choice takes `shape`. */
weir_view choice_pool(const choice *chosen, weir_view shape);

/* Takes over `pool`, and returns the chosen view of it. The indices go to weir in a random dtype
 * and order of memory, and some of them count from the end. */
weir_tensor *choice_take(rng *random, const choice *chosen, weir_tensor *pool);

/* The views are the two pools, in host memory that doesn't overlap. */
void reference_chosen_copy(const weir_view *dst, const weir_view *src, const choice choices[2]);

#endif
