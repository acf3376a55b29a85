/* Makes random indices, and applies them one position at a time. */
#include "choices.h"

#include <stdlib.h>

#include "check.h"
#include "reference.h"

/* Cuts the positions into runs, and takes them in a random order until there are enough. */
static void choose_distinct(rng *random, const choice *chosen, int64_t run) {
  int64_t runs = (chosen->size + run - 1) / run, taken = 0;
  int64_t *order = checked_malloc((size_t)runs * sizeof *order);
  for (int64_t i = 0; i < runs; i++) order[i] = i;
  for (int64_t i = 0; taken < chosen->count; i++) {
    int64_t other = rng_between(random, i, runs - 1), first = order[other] * run;
    order[other] = order[i];
    for (int64_t at = first; at < first + run && at < chosen->size && taken < chosen->count; at++)
      chosen->indices[taken++] = at;
  }
  free(order);
}

static choice random_choice(rng *random, int axis, int64_t count, bool may_repeat) {
  choice made = {axis, count, count + rng_between(random, 1, 2 + count / 2),
                 checked_malloc((size_t)(count + 1) * sizeof(int64_t))};
  int64_t run = rng_chance(random, 60) ? 1 : 1 + (count >> rng_between(random, 0, 6));
  if (!may_repeat || rng_chance(random, 50)) {
    choose_distinct(random, &made, run);
    return made;
  }
  made.size = rng_between(random, 1, made.size);
  for (int64_t i = 0; i < count; i++)
    made.indices[i] =
        i % run ? (made.indices[i - 1] + 1) % made.size : rng_between(random, 0, made.size - 1);
  return made;
}

static int random_axis(rng *random, const weir_view *shape) {
  int axis = (int)rng_between(random, 0, shape->rank - 1);
  return shape->shape[axis] > 2 ? axis : (int)rng_between(random, 0, shape->rank - 1);
}

void random_choices(rng *random, const weir_view *shape, choice choices[2]) {
  if (shape->rank == 0) return;
  int sides = (int)rng_between(random, 1, 3), axis = random_axis(random, shape);
  for (int k = 0; k < 2; k++) {
    if (sides >> k & 1) choices[k] = random_choice(random, axis, shape->shape[axis], k == 1);
    if (rng_chance(random, 30)) axis = random_axis(random, shape);
  }
}

weir_view choice_pool(const choice *chosen, weir_view shape) {
  if (chosen->axis >= 0) shape.shape[chosen->axis] = chosen->size;
  return shape;
}

weir_tensor *choice_take(rng *random, const choice *chosen, weir_tensor *pool) {
  if (chosen->axis < 0) return pool;
  weir_dtype dtype = (weir_dtype)rng_between(random, WEIR_INT8, WEIR_UINT64);
  if (weir_dtype_size(dtype) < 4 && chosen->size > 127) dtype = WEIR_INT64;
  bool is_flipped = rng_chance(random, 20), is_signed = dtype <= WEIR_INT64;
  int64_t count = chosen->count, *values = checked_malloc((size_t)(count + 1) * sizeof *values);
  for (int64_t i = 0; i < count; i++)
    values[is_flipped ? count - 1 - i : i] =
        chosen->indices[i] - (is_signed && rng_chance(random, 20) ? chosen->size : 0);
  weir_place place = rng_chance(random, 70) ? weir_cpu() : weir_tensor_place(pool);
  weir_tensor *stored = new_unallocated(dtype), *flipped, *view;
  OK(weir_tensor_from_array(stored, values, WEIR_INT64, SHAPE(count), place, NULL));
  OK(weir_tensor_flip(stored, 0, &flipped));
  int axis = chosen->axis - (rng_chance(random, 20) ? weir_tensor_rank(pool) : 0);
  OK(weir_tensor_take(pool, axis, is_flipped ? flipped : stored, &view));
  RELEASE(stored, flipped, pool);
  free(values);
  return view;
}

static void narrow(weir_view *view, int axis, int64_t position) {
  view->data =
      (char *)view->data + position * view->strides[axis] * (int64_t)weir_dtype_size(view->dtype);
  view->shape[axis] = 1;
}

void reference_chosen_copy(const weir_view *dst, const weir_view *src, const choice choices[2]) {
  const choice *first = &choices[choices[0].axis < 0];
  if (first->axis < 0) {
    reference_copy(dst, src);
    return;
  }
  for (int64_t i = 0; i < first->count; i++) {
    weir_view views[] = {*dst, *src};
    choice rest[] = {choices[0], choices[1]};
    for (int k = 0; k < 2; k++) {
      bool is_here = choices[k].axis == first->axis;
      narrow(&views[k], first->axis, is_here ? choices[k].indices[i] : i);
      if (is_here) rest[k].axis = -1;
    }
    reference_chosen_copy(&views[0], &views[1], rest);
  }
}
