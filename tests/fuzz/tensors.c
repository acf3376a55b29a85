/* Imports an arbitrary DLPack tensor, and takes a chain of views of it. While it is small and lies
 * in the arena, each answer and each byte is held against the model. Other tensors describe memory
 * that isn't there, so they are never read, and only the sanitizers judge them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "input.h"
#include "model.h"
#include "random.h"
#include "tensor/dlpack_abi.h"

#define REQUIRE(condition) ((condition) ? (void)0 : found_bug(__LINE__, #condition))
#define MAX_INDICES 9
#define AXES (WEIR_MAX_RANK + 1) /* one too many */

static uint8_t pattern[ARENA_BYTES], arena[ARENA_BYTES];
static int deletions;
static bool exported_to_gpus; /* Its deleter then runs only after a wait for them. */

typedef struct subject {
  weir_tensor *tensor;
  bool real; /* the model holds it */
  model elements;
} subject;

/* A view that was asked for, and what the model says of it. */
typedef struct step {
  weir_status status;
  enum { UNKNOWN, ACCEPTED, REFUSED } decision;
  subject view;
} step;

static int buffer_begin, buffer_end; /* the imported part of the arena */

__attribute__((constructor)) static void make_pattern(void) {
  pattern_fill(pattern, sizeof pattern, 1);
}

__attribute__((noreturn)) static void found_bug(int line, const char *condition) {
  (void)fprintf(stderr, "line %d: %s is false; the last error: %s\n", line, condition,
                weir_last_error());
  abort();
}

static int take_rank(input *in) { return take(in, 4) ? take(in, 5) : take(in, AXES + 2) - 1; }

static void take_numbers(input *in, int rank, int low, int high, int64_t *numbers) {
  for (int i = 0; i < rank; i++) numbers[i] = take_number(in, low, high);
}

static void take_shape(input *in, int rank, int64_t *shape) {
  for (int i = 0; i < rank; i++) shape[i] = take_number(in, take(in, 8) != 7, rank < 3 ? 40 : 5);
}

static void slice(input *in, const subject *from, step *out) {
  int axis = take(in, 2 * AXES) - AXES;
  int64_t range[3];
  take_numbers(in, 3, -9, 9, range);
  out->status =
      weir_tensor_slice(from->tensor, axis, range[0], range[1], range[2], &out->view.tensor);
  if (!from->real) return;
  const model *old = &from->elements;
  if (axis < 0) axis += old->rank;
  out->decision = axis < 0 || axis >= old->rank || range[2] == 0 ? REFUSED : ACCEPTED;
  if (out->decision == REFUSED) return;

  int64_t size = old->shape[axis], shape[WEIR_MAX_RANK], steps[WEIR_MAX_RANK] = {0};
  int backward = range[2] < 0;
  for (int i = 0; i < 2; i++) {
    if (range[i] < 0) range[i] += size;
    if (range[i] < -backward) range[i] = -backward;
    if (range[i] > size - backward) range[i] = size - backward;
  }
  memcpy(shape, old->shape, sizeof shape);
  shape[axis] = 0;
  for (__int128 i = range[0]; backward ? i > range[1] : i < range[1]; i += range[2]) shape[axis]++;
  for (int i = 0; i < old->rank; i++) steps[i] = model_step(old, i);
  int64_t first = range[0] * steps[axis];
  if (shape[axis] > 1) steps[axis] *= range[2];
  REQUIRE(model_set_shape(&out->view.elements, old->rank, shape));
  model_pick(&out->view.elements, old, first, steps);
}

static void permute(input *in, const subject *from, step *out) {
  int rank = weir_tensor_rank(from->tensor), axes[WEIR_MAX_RANK] = {0};
  for (int i = 0; i < rank; i++) axes[i] = take(in, 2 * rank + 1) - rank;
  out->status = weir_tensor_permute(from->tensor, rank, axes, &out->view.tensor);
  if (!from->real) return;
  int64_t shape[WEIR_MAX_RANK] = {0}, steps[WEIR_MAX_RANK] = {0};
  bool seen[AXES] = {false};
  out->decision = REFUSED;
  for (int i = 0; i < rank; i++) {
    int axis = axes[i] < 0 ? axes[i] + rank : axes[i];
    if (axis == rank || seen[axis]) return;
    seen[axis] = true;
    shape[i] = from->elements.shape[axis];
    steps[i] = model_step(&from->elements, axis);
  }
  out->decision = ACCEPTED;
  REQUIRE(model_set_shape(&out->view.elements, rank, shape));
  model_pick(&out->view.elements, &from->elements, 0, steps);
}

static void reshape(input *in, const subject *from, step *out) {
  int rank = take_rank(in), inferred = take(in, AXES);
  int64_t shape[AXES] = {0};
  take_shape(in, rank, shape);
  shape[inferred] = -1;
  out->status = weir_tensor_reshape(from->tensor, rank, shape, &out->view.tensor);
  model *now = &out->view.elements;
  shape[inferred] = 1;
  if (!from->real || !model_set_shape(now, rank, shape)) return;
  if (inferred < rank && now->count > 0) shape[inferred] = from->elements.count / now->count;
  bool ambiguous = inferred < rank && now->count == 0;
  if (!model_set_shape(now, rank, shape)) return;
  memcpy(now->at, from->elements.at, sizeof now->at);
  bool fits = !ambiguous && now->count == from->elements.count && model_is_strided(now);
  out->decision = fits ? ACCEPTED : REFUSED;
}

static void expand(input *in, const subject *from, step *out) {
  int rank = take_rank(in), added = rank - weir_tensor_rank(from->tensor);
  int64_t shape[AXES] = {0}, steps[AXES] = {0};
  take_shape(in, rank, shape);
  for (int i = added; i < rank && added >= 0; i++)
    if (take(in, 4) < 3) shape[i] = weir_tensor_shape(from->tensor)[i - added];
  out->status = weir_tensor_expand(from->tensor, rank, shape, &out->view.tensor);
  if (!from->real || !model_set_shape(&out->view.elements, rank, shape)) return;
  out->decision = REFUSED;
  if (added < 0) return;
  for (int i = added; i < rank; i++) {
    int64_t size = from->elements.shape[i - added];
    if (size != 1 && size != shape[i]) return;
    steps[i] = size == 1 ? 0 : model_step(&from->elements, i - added);
  }
  out->decision = ACCEPTED;
  model_pick(&out->view.elements, &from->elements, 0, steps);
}

/* The model doesn't say when a bitcast is possible, only that it keeps the bytes in their order. */
static void bitcast(input *in, const subject *from, step *out) {
  weir_dtype dtype = (weir_dtype)take(in, WEIR_DTYPE_COUNT + 1);
  out->status = weir_tensor_bitcast(from->tensor, dtype, &out->view.tensor);
  const model *old = &from->elements;
  model *now = &out->view.elements;
  if (!from->real || out->status != WEIR_OK ||
      !model_set_shape(now, old->rank, weir_tensor_shape(out->view.tensor)))
    return;
  out->decision = ACCEPTED;
  now->size = (int)weir_dtype_size(dtype);
  REQUIRE(now->count * now->size == old->count * old->size);
  for (int byte = 0; byte < now->count * now->size; byte++) {
    int at = old->at[byte / old->size] + byte % old->size;
    if (byte % now->size == 0) now->at[byte / now->size] = at;
    REQUIRE(at == now->at[byte / now->size] + byte % now->size);
  }
}

static void restride(input *in, const subject *from, int rank, const int64_t *shape, step *out) {
  int64_t strides[AXES] = {0}, offset = take_number(in, -20, 20);
  take_numbers(in, rank, -12, 24, strides);
  out->status =
      weir_tensor_as_strided(from->tensor, rank, shape, strides, offset, &out->view.tensor);
  model *now = &out->view.elements;
  if (!from->real || from->elements.count == 0 || !model_set_shape(now, rank, shape) ||
      now->count == 0)
    return;
  bool inside = model_place(now, from->elements.at[0] + (__int128)offset * now->size, strides);
  for (int i = 0; i < now->count && inside; i++)
    inside = now->at[i] >= buffer_begin && now->at[i] + now->size <= buffer_end;
  out->decision = inside ? ACCEPTED : REFUSED;
}

static void as_strided(input *in, const subject *from, step *out) {
  int rank = take_rank(in);
  int64_t shape[AXES] = {0};
  take_shape(in, rank, shape);
  restride(in, from, rank, shape, out);
}

static void through_dlpack(input *in, const subject *from, step *out) {
  (void)in;
  struct DLManagedTensorVersioned *managed = NULL;
  REQUIRE(weir_tensor_to_dlpack(from->tensor, NULL, &managed) == WEIR_OK);
  exported_to_gpus = weir_tensor_place(from->tensor).kind != WEIR_PLACE_CPU;
  out->status = weir_tensor_from_dlpack(managed, NULL, &out->view.tensor);
  out->view.elements = from->elements;
  out->decision = from->real ? ACCEPTED : UNKNOWN;
}

static void begin_step(const subject *from, step *out) {
  out->decision = UNKNOWN;
  out->view.tensor = NULL;
  out->view.elements.size = from->elements.size;
}

static bool end_step(step *done) {
  REQUIRE((done->status == WEIR_OK) == (done->view.tensor != NULL));
  REQUIRE(done->decision != (done->status == WEIR_OK ? REFUSED : ACCEPTED));
  done->view.real = done->decision == ACCEPTED;
  return done->status == WEIR_OK;
}

/* Reads the tensor, by way of the simulated GPU or not. */
static void check_read(input *in, const subject *self) {
  static uint8_t values[MAX_ELEMENTS * 16];
  const model *want = &self->elements;
  REQUIRE(weir_tensor_rank(self->tensor) == want->rank);
  REQUIRE(!memcmp(weir_tensor_shape(self->tensor), want->shape, want->rank * sizeof(int64_t)));
  weir_dtype dtype = weir_tensor_dtype(self->tensor);
  weir_tensor *copy = NULL;
  REQUIRE(weir_tensor_create(dtype, &copy) == WEIR_OK);
  REQUIRE(
      !weir_tensor_copy_from(copy, self->tensor, take(in, 4) ? weir_cpu() : weir_cuda(0), NULL));
  REQUIRE(weir_tensor_to_array(copy, values, dtype, want->count, NULL) == WEIR_OK);
  weir_tensor_release(copy);
  for (int i = 0; i < want->count; i++)
    REQUIRE(!memcmp(values + i * want->size, arena + want->at[i], (size_t)want->size));
}

/* Copies between two views of the arena, and checks all of it. */
static void check_copy(const subject *dst, const subject *src) {
  static uint8_t expected[ARENA_BYTES];
  const model *to = &dst->elements, *from = &src->elements;
  bool allowed = !weir_tensor_is_read_only(dst->tensor) && !model_overlaps_itself(to);
  memcpy(expected, arena, sizeof arena);
  for (int i = 0; i < to->count && allowed; i++)
    memcpy(expected + to->at[i], arena + from->at[i], (size_t)to->size);
  weir_status status = weir_tensor_copy_from(dst->tensor, src->tensor, weir_cpu(), NULL);
  REQUIRE(status == (allowed ? WEIR_OK : WEIR_ERROR_INVALID));
  REQUIRE(!memcmp(expected, arena, sizeof arena));
}

/* Copies any layout of `base`'s buffer into the tensor. */
static void check_write(input *in, const subject *dst, const subject *base) {
  static step source;
  begin_step(base, &source);
  restride(in, base, dst->elements.rank, dst->elements.shape, &source);
  if (end_step(&source) && source.view.real) check_copy(dst, &source.view);
  weir_tensor_release(source.view.tensor);
}

/* Any number can be an index, and a valid one comes up often. */
static void take_positions(input *in, const subject *from, int axis, int64_t count, step *out) {
  int64_t values[MAX_INDICES], rank = weir_tensor_rank(from->tensor),
                               resolved = axis < 0 ? axis + rank : axis;
  bool valid = resolved >= 0 && resolved < rank;
  int64_t size = valid ? weir_tensor_shape(from->tensor)[resolved] : 0;
  int reach = size < 100 ? (int)size : 100;
  for (int i = 0; i < count; i++) {
    values[i] = take(in, 16) == 15 || size == 0 ? take_number(in, -reach - 1, reach)
                                                : take(in, 2 * reach) - reach;
    valid = valid && values[i] >= -size && values[i] < size;
  }
  weir_tensor *indices;
  REQUIRE(!weir_tensor_wrap(values, WEIR_INT64, 1, &count, NULL, weir_cpu(), NULL, &indices));
  begin_step(from, out);
  out->status = weir_tensor_take(from->tensor, axis, indices, &out->view.tensor);
  weir_tensor_release(indices);
  if (!valid) out->decision = REFUSED;
  if (valid && from->real &&
      model_take(&out->view.elements, &from->elements, (int)resolved, count, values))
    out->decision = ACCEPTED;
}

/* No view is taken of an indexed one, so these branch off the chain. One is copied to the other. */
static void check_indexed(input *in, const subject *from) {
  static step sides[2];
  int rank = weir_tensor_rank(from->tensor), axis = take(in, 2 * rank + 1) - rank;
  int count = take(in, MAX_INDICES + 1);
  for (step *side = sides; side < sides + 2; side++) {
    take_positions(in, from, axis, count, side);
    if (end_step(side) && side->view.real) check_read(in, &side->view);
  }
  /* An indexed destination may be refused for an overlap among rows that it doesn't take. */
  if (sides[0].view.real && !model_overlaps_itself(&from->elements)) {
    if (sides[1].view.real) check_copy(&sides[0].view, &sides[1].view);
    check_write(in, &sides[0].view, from);
  }
  for (step *side = sides; side < sides + 2; side++) weir_tensor_release(side->view.tensor);
}

static void delete_versioned(weir_dl_versioned *self) { deletions += self != NULL; }
static void delete_legacy(weir_dl_legacy *self) { deletions += self != NULL; }

static weir_dl_tensor take_struct(input *in, int64_t *shape, int64_t *strides) {
  weir_dl_tensor tensor = {arena, WEIR_DL_CPU, 0,     take_rank(in), WEIR_DL_UINT,
                           8,     1,           shape, strides,       0};
  tensor.bits = (uint8_t)(8 << take(in, 5));
  if (tensor.bits == 128) tensor.code = WEIR_DL_COMPLEX;
  tensor.byte_offset = (uint64_t)take_number(in, ARENA_BYTES / 2, ARENA_BYTES / 2 + 63);
  take_shape(in, tensor.ndim, shape);
  take_numbers(in, tensor.ndim, -20, 50, strides);
  if (take(in, 3) == 0) tensor.strides = NULL;
  return tensor;
}

/* Tells whether it changed anything. */
static bool spoil(input *in, weir_dl_versioned *managed) {
  weir_dl_tensor *tensor = &managed->dl_tensor;
  switch (take(in, 64)) {
  case 1: tensor->data = NULL; break;
  case 2: tensor->shape = NULL; break;
  case 3: tensor->ndim = (int32_t)take_number(in, AXES, 99) | 16; break;
  case 4: tensor->code = (uint8_t)take(in, 256); break;
  case 5: tensor->bits = (uint8_t)take(in, 256); break;
  case 6: tensor->lanes = (uint16_t)take_number(in, 0, 4); break;
  case 7: managed->major = (uint32_t)take_number(in, 0, 3); break;
  case 8:
    tensor->device_type = (int32_t)take_number(in, -1, 17);
    tensor->device_id = (int32_t)take_number(in, -1, 3);
    break;
  default: return false;
  }
  return true;
}

static bool import_tensor(input *in, step *out) {
  static int64_t shape[AXES], strides[AXES];
  static weir_dl_versioned versioned;
  static weir_dl_legacy legacy;
  weir_dl_tensor tensor = take_struct(in, shape, strides);
  versioned = (weir_dl_versioned){1, 3, NULL, delete_versioned, take(in, 8) == 7, tensor};
  model *elements = &out->view.elements;
  elements->size = tensor.bits / 8;
  bool real = !spoil(in, &versioned) && model_set_shape(elements, tensor.ndim, shape) &&
              elements->count > 0 && model_place(elements, tensor.byte_offset, tensor.strides);
  out->decision = real ? ACCEPTED : UNKNOWN;
  buffer_begin = ARENA_BYTES;
  buffer_end = 0;
  for (int i = 0; real && i < elements->count; i++) {
    int at = elements->at[i];
    if (at < buffer_begin) buffer_begin = at;
    if (at + elements->size > buffer_end) buffer_end = at + elements->size;
  }
  legacy = (weir_dl_legacy){versioned.dl_tensor, NULL, delete_legacy};
  out->view.tensor = NULL;
  out->status = take(in, 2)
                    ? weir_tensor_from_dlpack_legacy((void *)&legacy, NULL, &out->view.tensor)
                    : weir_tensor_from_dlpack((void *)&versioned, NULL, &out->view.tensor);
  return end_step(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static void (*const views[])(input *, const subject *, step *) = {
      slice, permute, reshape, expand, bitcast, as_strided, through_dlpack};
  static subject current;
  static step next;
  input in = {bytes, bytes + size};
  memcpy(arena, pattern, sizeof arena);
  deletions = 0;
  exported_to_gpus = false;
  current.tensor = NULL;
  for (bool made = import_tensor(&in, &next); made || current.tensor; made = end_step(&next)) {
    if (made) {
      weir_tensor_release(current.tensor);
      current = next.view;
      REQUIRE(deletions == 0);
      if (current.real) check_read(&in, &current);
      if (current.real) check_write(&in, &current, &current);
      if (take(&in, 2)) check_indexed(&in, &current);
    }
    if (in.next == in.end) break;
    begin_step(&current, &next);
    views[take(&in, sizeof views / sizeof *views)](&in, &current, &next);
  }
  weir_tensor_release(current.tensor);
  for (int gpu = 0; exported_to_gpus && gpu < weir_device_count(); gpu++)
    REQUIRE(weir_device_synchronize(weir_cuda(gpu)) == WEIR_OK);
  REQUIRE(weir_device_synchronize(weir_cpu()) == WEIR_OK && deletions == 1);
  return 0;
}
