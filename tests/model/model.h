/* The sequential model: what each element of each buffer holds if every call runs to completion in
 * the order it was made. It never calls weir. Tensors are integer matrices. */
#ifndef MODEL_H
#define MODEL_H

#include <stdatomic.h>

#include "plain.h"
#include "random.h"

/* A result is as bad as the worst of its inputs. */
typedef enum state { KNOWN, UNDEFINED, FAILED } state;

typedef struct cell {
  int64_t value;
  uint8_t state;
  uint8_t readers, writers; /* the runners that touch it in a concurrent step */
} cell;

typedef struct buffer {
  int id, references;
  weir_place place;
  weir_dtype dtype;
  int64_t count;
  /* weir may refuse more than the FAILED cells, since it tracks damage by ranges. It may refuse
   * nothing in a buffer that isn't suspect. */
  bool suspect;
  bool was_shared; /* exported, or wrapped and not exclusive */
  char *outside;   /* wrapped memory */
  weir_sharing sharing;
  bool is_in_gpu_use; /* Outside code has GPU work queued on this pinned memory. */
  atomic_int deletions;
  struct buffer *next;
  cell cells[];
} buffer;

typedef struct tensor {
  weir_tensor *handle;
  buffer *buffer; /* NULL without storage */
  int64_t offset, shape[2], strides[2];
  weir_dtype given; /* the dtype that new storage keeps, if any */
  bool is_view, read_only;
  /* An indexed view takes position (first + i * step) % size of `axis`. Any other has size 0. */
  struct {
    int axis;
    int64_t first, step, size;
  } taken;
} tensor;

typedef enum verb { COPY, WRITE, READ, FILL, ADD, PASS, FAIL } verb;

/* One call on existing storage. WRITE and READ use arrays. PASS is an op that copies through
 * scratch memory, and FAIL one that fails. Operands that a verb lacks have no buffer. */
typedef struct action {
  verb verb;
  tensor dst, src, other;
  weir_context *ctx;
  uint64_t seed;
  int delay; /* microseconds */
  /* Set by model_apply. */
  bool may_fail;
  cell *expected; /* READ */
} action;

buffer *model_allocate(weir_place place, weir_dtype dtype, int64_t count);
/* All buffers since the last reset, released ones too. */
buffer *model_buffers(void);
void model_reset(void);

tensor model_dense(buffer *storage, int64_t rows, int64_t columns);
void model_apply(action *call);

static inline bool on_gpu(weir_place place) { return place.kind == WEIR_PLACE_CUDA; }
static inline int64_t numel(const tensor *t) { return t->shape[0] * t->shape[1]; }

static inline int64_t position(const tensor *t, int axis, int64_t i) {
  if (t->taken.size == 0 || t->taken.axis != axis) return i;
  return (t->taken.first + i * t->taken.step) % t->taken.size;
}

/* How many elements after the first the ith one lies, in row-major order. */
static inline int64_t distance(const tensor *t, int64_t i) {
  return position(t, 0, i / t->shape[1]) * t->strides[0] +
         position(t, 1, i % t->shape[1]) * t->strides[1];
}

static inline cell *cell_at(const tensor *t, int64_t i) {
  return &t->buffer->cells[t->offset + distance(t, i)];
}

bool overlaps_itself(const tensor *t);
bool ranges_meet(const tensor *a, const tensor *b);

int64_t load(const void *array, weir_dtype dtype, int64_t index);
void store(void *array, weir_dtype dtype, int64_t index, int64_t value);
int64_t wrapped(int64_t value, weir_dtype dtype);

#endif
