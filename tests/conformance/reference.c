/* Every value of every dtype is exact in a long double, so a conversion is: read, then round. */
#include "reference.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any 64-bit integer");

typedef struct float_format {
  int exponent_bits, fraction_bits; /* 0 for integers */
  uint64_t nan, overflow;
} float_format;

static const float_format formats[WEIR_DTYPE_COUNT] = {
    [WEIR_FLOAT8_E4M3FN] = {4, 3, 0x7F, 0x7E},
    [WEIR_FLOAT8_E5M2] = {5, 2, 0x7E, 0x7C},
    [WEIR_FLOAT16] = {5, 10, 0x7E00, 0x7C00},
    [WEIR_BFLOAT16] = {8, 7, 0x7FC0, 0x7F80},
    [WEIR_FLOAT32] = {8, 23, 0x7FC00000, 0x7F800000},
    [WEIR_FLOAT64] = {11, 52, 0x7FF8000000000000, 0x7FF0000000000000},
};

static bool is_float(weir_dtype dtype) { return formats[dtype].exponent_bits > 0; }
static bool is_signed(weir_dtype dtype) { return dtype >= WEIR_INT8 && dtype <= WEIR_INT64; }
static int width(weir_dtype dtype) { return 8 * (int)weir_dtype_size(dtype); }
static int bias(const float_format *format) { return (1 << (format->exponent_bits - 1)) - 1; }

static long double float_value(uint64_t bits, weir_dtype dtype) {
  const float_format *format = &formats[dtype];
  uint64_t sign = (uint64_t)1 << (width(dtype) - 1), one = (uint64_t)1 << format->fraction_bits;
  uint64_t rest = bits & ~sign;
  if (rest > format->overflow) return NAN;
  int exponent = (int)(rest / one);
  double magnitude = ldexp((double)(rest % one + (exponent ? one : 0)),
                           (exponent ? exponent : 1) - bias(format) - format->fraction_bits);
  if (rest == format->overflow && dtype != WEIR_FLOAT8_E4M3FN) magnitude = INFINITY;
  return bits & sign ? -magnitude : magnitude;
}

static uint64_t float_bits(long double value, weir_dtype dtype) {
  const float_format *format = &formats[dtype];
  if (isnan(value)) return format->nan;
  uint64_t sign = signbit(value) ? (uint64_t)1 << (width(dtype) - 1) : 0;
  if (isinf(value)) return sign | format->overflow;
  int lowest = 1 - bias(format), exponent = value == 0 ? lowest : ilogbl(value);
  if (exponent < lowest) exponent = lowest;
  if (exponent > bias(format) + 1) return sign | format->overflow;
  /* Counted in units of the last place. A carry runs on into the exponent. */
  uint64_t units = (uint64_t)llrintl(scalbnl(fabsl(value), format->fraction_bits - exponent));
  uint64_t bits = ((uint64_t)(exponent - lowest) << format->fraction_bits) + units;
  return sign | (bits < format->overflow ? bits : format->overflow);
}

static uint64_t saturated(long double value, weir_dtype dtype) {
  uint64_t highest = UINT64_MAX >> (64 - width(dtype) + is_signed(dtype));
  int64_t lowest = is_signed(dtype) ? -(int64_t)highest - 1 : 0;
  if (isnan(value)) return 0;
  if (value >= highest) return highest;
  if (value <= lowest) return (uint64_t)lowest;
  return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

void reference_convert(void *dst, weir_dtype to, const void *src, weir_dtype from) {
  if (to == from) {
    memcpy(dst, src, weir_dtype_size(to));
    return;
  }
  uint64_t bits = 0;
  memcpy(&bits, src, weir_dtype_size(from));
  if (from == WEIR_BOOL) bits = bits != 0;
  if (is_signed(from) && bits >> (width(from) - 1)) bits |= UINT64_MAX << (width(from) - 1);
  long double value = is_float(from)    ? float_value(bits, from)
                      : is_signed(from) ? (long double)(int64_t)bits
                                        : (long double)bits;
  if (to == WEIR_BOOL)
    bits = value != 0;
  else if (is_float(to))
    bits = float_bits(value, to);
  else if (is_float(from))
    bits = saturated(value, to);
  memcpy(dst, &bits, weir_dtype_size(to));
}

void reference_copy(const weir_view *dst, const weir_view *src) {
  int64_t count = 1, index[WEIR_MAX_RANK] = {0};
  for (int axis = 0; axis < dst->rank; axis++) count *= dst->shape[axis];
  int64_t dst_size = width(dst->dtype) / 8, src_size = width(src->dtype) / 8;
  for (; count > 0; count--) {
    int64_t to = 0, from = 0;
    for (int axis = 0; axis < dst->rank; axis++) {
      to += index[axis] * dst->strides[axis];
      from += index[axis] * src->strides[axis];
    }
    reference_convert((char *)dst->data + to * dst_size, dst->dtype,
                      (const char *)src->data + from * src_size, src->dtype);
    for (int axis = dst->rank - 1; axis >= 0 && ++index[axis] == dst->shape[axis]; axis--)
      index[axis] = 0;
  }
}
