/* Draws random elements from their positions, and checks a copy against them. */
#include "values.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "team.h"

enum { POISON = 0xa5, GRAIN = 1 << 17 };

typedef enum kind { BOOLEAN, SIGNED, UNSIGNED, FLOAT, OPAQUE } kind;

typedef struct format {
  kind kind;
  int bits, mantissa, bias;
  uint64_t overflow; /* the code for magnitudes beyond the range */
} format;

static const format formats[WEIR_DTYPE_COUNT] = {
    [WEIR_BOOL] = {.kind = BOOLEAN, .bits = 8},
    [WEIR_INT8] = {.kind = SIGNED, .bits = 8},
    [WEIR_INT16] = {.kind = SIGNED, .bits = 16},
    [WEIR_INT32] = {.kind = SIGNED, .bits = 32},
    [WEIR_INT64] = {.kind = SIGNED, .bits = 64},
    [WEIR_UINT8] = {.kind = UNSIGNED, .bits = 8},
    [WEIR_UINT16] = {.kind = UNSIGNED, .bits = 16},
    [WEIR_UINT32] = {.kind = UNSIGNED, .bits = 32},
    [WEIR_UINT64] = {.kind = UNSIGNED, .bits = 64},
    [WEIR_FLOAT16] = {FLOAT, 16, 10, 15, 0x7c00},
    [WEIR_BFLOAT16] = {FLOAT, 16, 7, 127, 0x7f80},
    [WEIR_FLOAT32] = {FLOAT, 32, 23, 127, 0x7f800000},
    [WEIR_FLOAT64] = {FLOAT, 64, 52, 1023, UINT64_C(0x7ff) << 52},
    [WEIR_FLOAT8_E4M3FN] = {FLOAT, 8, 3, 7, 0x7e},
    [WEIR_FLOAT8_E5M2] = {FLOAT, 8, 2, 15, 0x7c},
    [WEIR_COMPLEX64] = {.kind = OPAQUE, .bits = 64},
    [WEIR_COMPLEX128] = {.kind = OPAQUE, .bits = 128},
    [WEIR_FLOAT8_E3M4] = {.kind = OPAQUE, .bits = 8},
    [WEIR_FLOAT8_E4M3] = {.kind = OPAQUE, .bits = 8},
    [WEIR_FLOAT8_E4M3B11FNUZ] = {.kind = OPAQUE, .bits = 8},
    [WEIR_FLOAT8_E4M3FNUZ] = {.kind = OPAQUE, .bits = 8},
    [WEIR_FLOAT8_E5M2FNUZ] = {.kind = OPAQUE, .bits = 8},
    [WEIR_FLOAT8_E8M0FNU] = {.kind = OPAQUE, .bits = 8},
    [WEIR_FLOAT4_E2M1FN] = {.kind = OPAQUE, .bits = 8},
    [WEIR_FLOAT4_E2M1FN_X2] = {.kind = OPAQUE, .bits = 8},
};

static inline uint64_t low_bits(uint64_t bits, int count) {
  return count < 64 ? bits & ((UINT64_C(1) << count) - 1) : bits;
}

/* Signed integers come sign-extended, and numeric ones are exact in a double. */
static inline uint64_t draw(const values *data, const format *type, int64_t index) {
  uint64_t bits = random_at((data->seed << 40) + (uint64_t)index);
  if (type->kind == BOOLEAN) return bits & 1;
  if (!data->numeric) return bits;
  int spare = type->bits < 52 ? 64 - type->bits : 12;
  if (type->kind == SIGNED) return (uint64_t)((int64_t)bits >> spare);
  if (type->kind != FLOAT) return bits >> spare;
  uint64_t exponent = (uint64_t)type->bias - 6 + ((bits >> 56) * 13 >> 8);
  return (bits >> 55 & 1) << (type->bits - 1) | exponent << type->mantissa |
         low_bits(bits, type->mantissa);
}

/* Exact for integers and normal floats. */
static inline double decode(uint64_t bits, const format *type) {
  if (type->kind != FLOAT) return (double)(int64_t)bits;
  uint64_t wide = (low_bits(bits, type->bits - 1) << (52 - type->mantissa)) +
                  ((uint64_t)(1023 - type->bias) << 52);
  wide |= bits >> (type->bits - 1) << 63;
  double value;
  memcpy(&value, &wide, sizeof value);
  return value;
}

/* Numeric values are never subnormal in any format. */
static inline uint64_t encode_float(double value, const format *type) {
  if (value == 0) return 0;
  uint64_t wide;
  memcpy(&wide, &value, sizeof wide);
  uint64_t magnitude = low_bits(wide, 63);
  int dropped = 52 - type->mantissa;
  if (dropped > 0) magnitude += (UINT64_C(1) << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
  magnitude = (magnitude >> dropped) - ((uint64_t)(1023 - type->bias) << type->mantissa);
  return wide >> 63 << (type->bits - 1) | (magnitude < type->overflow ? magnitude : type->overflow);
}

static inline uint64_t convert(uint64_t bits, const format *from, const format *to) {
  double value = decode(bits, from);
  if (to->kind == FLOAT) return encode_float(value, to);
  if (to->kind == BOOLEAN) return value != 0;
  if (from->kind != FLOAT) return bits;
  return (uint64_t)(int64_t)(to->kind == UNSIGNED ? fmax(value, 0) : value);
}

/* The second half of a 128-bit element is the complement of its first. */
static inline void store(void *storage, int bits, int64_t index, uint64_t value) {
  switch (bits) {
  case 8: ((uint8_t *)storage)[index] = (uint8_t)value; break;
  case 16: ((uint16_t *)storage)[index] = (uint16_t)value; break;
  case 32: ((uint32_t *)storage)[index] = (uint32_t)value; break;
  case 64: ((uint64_t *)storage)[index] = value; break;
  default: memcpy((uint64_t *)storage + 2 * index, (uint64_t[]){value, ~value}, 16);
  }
}

static inline uint64_t load(const void *storage, int bits, int64_t index) {
  switch (bits) {
  case 8: return ((const uint8_t *)storage)[index];
  case 16: return ((const uint16_t *)storage)[index];
  case 32: return ((const uint32_t *)storage)[index];
  case 64: return ((const uint64_t *)storage)[index];
  default: {
    const uint64_t *halves = (const uint64_t *)storage + 2 * index;
    return halves[1] == ~halves[0] ? halves[0] : 0;
  }
  }
}

double values_at(values data, int64_t index) {
  return decode(draw(&data, &formats[data.dtype], index), &formats[data.dtype]);
}

double values_read(const void *storage, weir_dtype dtype, int64_t index) {
  const format *type = &formats[dtype];
  uint64_t bits = load(storage, type->bits, index);
  return low_bits(bits, type->bits - 1) ? decode(bits, type) : 0;
}

typedef struct pass {
  values data;
  char *storage;
  weir_dtype dtype;
  const layout *from, *to;
  bool padded; /* the storage holds more than the view */
  atomic_bool wrong;
} pass;

static void fill_range(void *state, int64_t begin, int64_t end) {
  const values data = ((pass *)state)->data;
  const format type = formats[data.dtype];
  void *storage = ((pass *)state)->storage;
  for (int64_t i = begin; i < end; i++) store(storage, type.bits, i, draw(&data, &type, i));
}

void values_fill(values data, void *storage, int64_t count) {
  team_for(count, GRAIN, fill_range, &(pass){.data = data, .storage = storage});
}

static void poison_range(void *storage, int64_t begin, int64_t end) {
  memset((char *)storage + begin, POISON, (size_t)(end - begin));
}

void values_poison(void *storage, int64_t bytes) { team_for(bytes, MIB, poison_range, storage); }

/* Checks `count` elements along the last axis. In padded storage it poisons them again, so that
 * whatever is then not poison was written outside the view. */
static bool row_matches(const pass *check, int64_t source, int64_t target, int64_t count) {
  const values data = check->data;
  const format from = formats[data.dtype], to = formats[check->dtype];
  const int last = check->to->rank - 1;
  const int64_t source_step = check->from->strides[last], target_step = check->to->strides[last];
  uint64_t differences = 0;
  for (int64_t i = 0; i < count; i++) {
    uint64_t expected = draw(&data, &from, source + i * source_step);
    if (data.dtype != check->dtype) expected = convert(expected, &from, &to);
    differences |= expected ^ load(check->storage, to.bits, target + i * target_step);
  }
  const int64_t width = to.bits / 8, run = target_step == 1 ? count : 1;
  for (int64_t i = 0; check->padded && i < count; i += run)
    memset(check->storage + (target + i * target_step) * width, POISON, (size_t)(run * width));
  return low_bits(differences, to.bits) == 0;
}

static void match_range(void *state, int64_t begin, int64_t end) {
  pass *check = state;
  const layout *from = check->from, *to = check->to;
  const int last = to->rank - 1;
  int64_t index[WEIR_MAX_RANK] = {0};
  for (int64_t axis = last, rest = begin; axis >= 0; rest /= to->shape[axis--])
    index[axis] = rest % to->shape[axis];
  while (begin < end) {
    int64_t source = from->offset, target = to->offset;
    for (int axis = 0; axis <= last; axis++) {
      source += index[axis] * from->strides[axis];
      target += index[axis] * to->strides[axis];
    }
    int64_t count = smaller(to->shape[last] - index[last], end - begin);
    if (!row_matches(check, source, target, count)) atomic_store(&check->wrong, true);
    begin += count;
    index[last] = 0;
    for (int axis = last - 1; axis >= 0 && ++index[axis] == to->shape[axis]; axis--)
      index[axis] = 0;
  }
}

static void find_strays(void *state, int64_t begin, int64_t end) {
  pass *check = state;
  const unsigned char *bytes = (const unsigned char *)check->storage;
  unsigned char differences = 0;
  for (int64_t i = begin; i < end; i++) differences |= bytes[i] ^ POISON;
  if (differences) atomic_store(&check->wrong, true);
}

bool values_match(values data, const layout *from, void *storage, weir_dtype dtype,
                  const layout *to) {
  int64_t count = layout_numel(to);
  pass check = {data, storage, dtype, from, to, count < to->extent, false};
  team_for(count, GRAIN, match_range, &check);
  if (check.padded) team_for(to->extent * width_of(dtype), MIB, find_strays, &check);
  return !atomic_load(&check.wrong);
}
