#include "model.h"

bool model_set_shape(model *self, int rank, const int64_t *shape) {
  if (rank < 0 || rank > WEIR_MAX_RANK) return false;
  int64_t count = 1, bound = 1;
  for (int i = 0; i < rank; i++) {
    if (shape[i] < 0 || shape[i] > MAX_ELEMENTS) return false;
    self->shape[i] = shape[i];
    count *= shape[i];
    bound *= shape[i] > 0 ? shape[i] : 1;
    if (bound > MAX_ELEMENTS) return false;
  }
  self->rank = rank;
  self->count = (int)count;
  return true;
}

static __int128 distance(const model *self, int64_t number, const int64_t *steps) {
  __int128 sum = 0;
  for (int i = self->rank - 1; i >= 0; number /= self->shape[i--])
    sum += (__int128)(number % self->shape[i]) * steps[i];
  return sum;
}

bool model_place(model *self, __int128 first, const int64_t *strides) {
  for (int i = 0; i < self->count; i++) {
    __int128 at = first + (strides ? distance(self, i, strides) : i) * self->size;
    if (at < 0 || at + self->size > ARENA_BYTES) return false;
    self->at[i] = (int)at;
  }
  return true;
}

void model_pick(model *self, const model *from, int64_t first, const int64_t *steps) {
  for (int i = 0; i < self->count; i++) self->at[i] = from->at[first + distance(self, i, steps)];
}

bool model_take(model *self, const model *from, int axis, int64_t count, const int64_t *indices) {
  int64_t shape[WEIR_MAX_RANK] = {0}, size = from->shape[axis], inner = model_step(from, axis);
  for (int i = 0; i < from->rank; i++) shape[i] = i == axis ? count : from->shape[i];
  if (!model_set_shape(self, from->rank, shape)) return false;
  for (int i = 0; i < self->count; i++) {
    int64_t position = (indices[i / inner % count] + size) % size;
    self->at[i] = from->at[(i / inner / count * size + position) * inner + i % inner];
  }
  return true;
}

int64_t model_step(const model *self, int axis) {
  int64_t step = 1;
  for (int i = axis + 1; i < self->rank; i++) step *= self->shape[i];
  return step;
}

bool model_is_strided(const model *self) {
  int64_t strides[WEIR_MAX_RANK] = {0};
  for (int i = 0; i < self->rank && self->count > 0; i++)
    if (self->shape[i] > 1) strides[i] = self->at[model_step(self, i)] - self->at[0];
  for (int i = 0; i < self->count; i++)
    if (self->at[i] != self->at[0] + distance(self, i, strides)) return false;
  return true;
}

bool model_overlaps_itself(const model *self) {
  bool used[ARENA_BYTES] = {false};
  for (int i = 0; i < self->count; i++) {
    if (used[self->at[i]]) return true;
    used[self->at[i]] = true;
  }
  return false;
}
