#include "model.h"

static buffer *buffers;

buffer *model_allocate(weir_place place, weir_dtype dtype, int64_t count) {
  buffer *fresh = must_allocate(sizeof *fresh + (size_t)count * sizeof(cell));
  *fresh = (buffer){buffers ? buffers->id + 1 : 0, 1, place, dtype, count, .next = buffers};
  for (int64_t i = 0; i < count; i++) fresh->cells[i] = (cell){.state = UNDEFINED};
  return buffers = fresh;
}

buffer *model_buffers(void) { return buffers; }

void model_reset(void) {
  for (buffer *next; buffers; buffers = next) {
    next = buffers->next;
    free(buffers);
  }
}

tensor model_dense(buffer *storage, int64_t rows, int64_t columns) {
  return (tensor){.buffer = storage, .shape = {rows, columns}, .strides = {columns, 1}};
}

bool overlaps_itself(const tensor *t) {
  if (numel(t) == 0) return false;
  return (t->shape[0] > 1 && t->strides[0] == 0) || (t->shape[1] > 1 && t->strides[1] == 0);
}

static int64_t bound(const tensor *t, bool upper) {
  int64_t at = t->offset;
  for (int axis = 0; axis < 2; axis++)
    if ((t->strides[axis] > 0) == upper) at += (t->shape[axis] - 1) * t->strides[axis];
  return at;
}

bool ranges_meet(const tensor *a, const tensor *b) {
  return a->buffer == b->buffer && bound(a, false) <= bound(b, true) &&
         bound(b, false) <= bound(a, true);
}

int64_t wrapped(int64_t value, weir_dtype dtype) {
  switch (dtype) {
  case WEIR_UINT8: return (uint8_t)value;
  case WEIR_INT16: return (int16_t)value;
  case WEIR_INT32: return (int32_t)value;
  default: return value;
  }
}

int64_t load(const void *array, weir_dtype dtype, int64_t index) {
  switch (dtype) {
  case WEIR_UINT8: return ((const uint8_t *)array)[index];
  case WEIR_INT16: return ((const int16_t *)array)[index];
  case WEIR_INT32: return ((const int32_t *)array)[index];
  default: return ((const int64_t *)array)[index];
  }
}

void store(void *array, weir_dtype dtype, int64_t index, int64_t value) {
  switch (dtype) {
  case WEIR_UINT8: ((uint8_t *)array)[index] = (uint8_t)value; break;
  case WEIR_INT16: ((int16_t *)array)[index] = (int16_t)value; break;
  case WEIR_INT32: ((int32_t *)array)[index] = (int32_t)value; break;
  default: ((int64_t *)array)[index] = value;
  }
}

static cell sum(cell a, cell b) {
  return (cell){(int64_t)((uint64_t)a.value + (uint64_t)b.value),
                .state = a.state > b.state ? a.state : b.state};
}

static cell result_of(const action *call, int64_t i, rng *values) {
  switch (call->verb) {
  case WRITE: return (cell){.value = (int64_t)rng_next(values)};
  case FILL: return (cell){.value = (int64_t)call->seed};
  case ADD: return sum(*cell_at(&call->src, i), *cell_at(&call->other, i));
  case FAIL: return (cell){.state = FAILED};
  default: return *cell_at(&call->src, i);
  }
}

static bool is_suspect(const tensor *t) { return t->buffer && t->buffer->suspect; }

void model_apply(action *call) {
  const tensor *dst = &call->dst;
  int64_t count = numel(call->verb == READ ? &call->src : dst);
  cell *results = must_allocate((size_t)count * sizeof *results);
  rng values = {call->seed};
  for (int64_t i = 0; i < count; i++) results[i] = result_of(call, i, &values);
  call->may_fail = call->verb == FAIL || is_suspect(&call->src) || is_suspect(&call->other);
  if (call->verb == READ) {
    call->expected = results;
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    cell *target = cell_at(dst, i);
    target->value = wrapped(results[i].value, dst->buffer->dtype);
    target->state = results[i].state;
  }
  if (call->may_fail || count == dst->buffer->count) dst->buffer->suspect = call->may_fail;
  free(results);
}
