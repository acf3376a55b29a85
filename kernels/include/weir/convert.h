/* Converts single elements as a copy does, for kernels in C, C++ and CUDA device code. The rules
 * use integers alone, so no rounding mode or flush-to-zero setting can change a result.
 *
 * The API is weir_load_float and weir_store_float, at the end. All before them may change. */
#ifndef WEIR_CONVERT_H
#define WEIR_CONVERT_H

#include <string.h>
#include <weir/dtype.h>

/* Inlining is forced so that the compiler can specialise the code for constant dtypes. */
#ifdef __CUDACC__
#define WEIR_INLINE static __host__ __device__ __forceinline__
#else
#define WEIR_INLINE static inline __attribute__((always_inline))
#endif

typedef struct weir_format {
  int bits;
  int fraction; /* This counts the bits after the point, and is 0 for integers. */
  bool is_signed;
} weir_format;

/* A number is exactly magnitude * 2^exponent. Infinity is a number too large for any type. */
typedef struct weir_number {
  uint64_t magnitude;
  int exponent;
  bool negative;
  bool is_nan;
} weir_number;

WEIR_INLINE weir_format weir_format_make(int bits, int fraction, bool is_signed) {
  weir_format format = {bits, fraction, is_signed};
  return format;
}

/* Describes a dtype, which must be one that converts. */
WEIR_INLINE weir_format weir_format_of(weir_dtype dtype) {
  switch (dtype) {
  case WEIR_INT8: return weir_format_make(8, 0, true);
  case WEIR_INT16: return weir_format_make(16, 0, true);
  case WEIR_INT32: return weir_format_make(32, 0, true);
  case WEIR_INT64: return weir_format_make(64, 0, true);
  case WEIR_UINT16: return weir_format_make(16, 0, false);
  case WEIR_UINT32: return weir_format_make(32, 0, false);
  case WEIR_UINT64: return weir_format_make(64, 0, false);
  case WEIR_FLOAT8_E4M3FN: return weir_format_make(8, 3, true);
  case WEIR_FLOAT8_E5M2: return weir_format_make(8, 2, true);
  case WEIR_FLOAT16: return weir_format_make(16, 10, true);
  case WEIR_BFLOAT16: return weir_format_make(16, 7, true);
  case WEIR_FLOAT32: return weir_format_make(32, 23, true);
  case WEIR_FLOAT64: return weir_format_make(64, 52, true);
  default: return weir_format_make(8, 0, false);
  }
}

/* Returns a mask of the lowest `count` bits, for a count of 1 to 64. */
WEIR_INLINE uint64_t weir_low_bits(int count) { return ~(uint64_t)0 >> (64 - count); }

WEIR_INLINE int weir_leading_zeros(uint64_t nonzero) {
#ifdef __CUDA_ARCH__
  return __clzll((long long)nonzero);
#else
  return __builtin_clzll(nonzero);
#endif
}

WEIR_INLINE int weir_float_bias(weir_dtype dtype) {
  weir_format format = weir_format_of(dtype);
  return (1 << (format.bits - format.fraction - 2)) - 1;
}

/* Returns what overflow gives: infinity, or 448 in the type that has none. All above are NaNs. */
WEIR_INLINE uint64_t weir_float_limit(weir_dtype dtype) {
  if (dtype == WEIR_FLOAT8_E4M3FN) return 0x7e;
  return (uint64_t)(2 * weir_float_bias(dtype) + 1) << weir_format_of(dtype).fraction;
}

/* Returns the one NaN that conversions produce. It is quiet, and its sign is clear. */
WEIR_INLINE uint64_t weir_float_nan(weir_dtype dtype) {
  if (dtype == WEIR_FLOAT8_E4M3FN) return 0x7f;
  return weir_float_limit(dtype) | (weir_low_bits(weir_format_of(dtype).fraction) / 2 + 1);
}

WEIR_INLINE weir_number weir_decode_integer(uint64_t bits, weir_dtype dtype) {
  weir_format format = weir_format_of(dtype);
  bool negative = format.is_signed && ((bits >> (format.bits - 1)) & 1);
  weir_number number = {(negative ? 0 - bits : bits) & weir_low_bits(format.bits), 0, negative,
                        false};
  if (dtype == WEIR_BOOL) number.magnitude = number.magnitude != 0;
  return number;
}

WEIR_INLINE weir_number weir_decode_float(uint64_t bits, weir_dtype dtype) {
  weir_format format = weir_format_of(dtype);
  uint64_t absolute = bits & weir_low_bits(format.bits - 1);
  int field = (int)(absolute >> format.fraction);
  int scale = field > 0 ? field - 1 : 0; /* Subnormals have the lowest normal scale. */
  weir_number number = {absolute - ((uint64_t)scale << format.fraction),
                        scale + 1 - weir_float_bias(dtype) - format.fraction,
                        ((bits >> (format.bits - 1)) & 1) != 0, absolute > weir_float_limit(dtype)};
  if (dtype != WEIR_FLOAT8_E4M3FN && absolute == weir_float_limit(dtype)) number.exponent = 1024;
  return number;
}

/* Rounds to nearest even. */
WEIR_INLINE uint64_t weir_encode_float(weir_number number, weir_dtype dtype) {
  weir_format format = weir_format_of(dtype);
  uint64_t sign = (uint64_t)number.negative << (format.bits - 1), limit = weir_float_limit(dtype);
  if (number.is_nan) return weir_float_nan(dtype);
  if (number.magnitude == 0) return sign;
  int zeros = weir_leading_zeros(number.magnitude);
  uint64_t digits = number.magnitude << zeros;
  int scale = number.exponent + 62 - zeros + weir_float_bias(dtype);
  if (scale > 2 * weir_float_bias(dtype)) return sign | limit;
  int dropped = 63 - format.fraction - (scale < 0 ? scale : 0);
  if (dropped > 64) return sign;
  uint64_t kept = (digits >> 1) >> (dropped - 1), rest = digits << (64 - dropped);
  kept += (rest | (kept & 1)) > (uint64_t)1 << 63;
  /* The leading digit, and any carry out of the fraction, add to the exponent field. */
  uint64_t absolute = ((uint64_t)(scale < 0 ? 0 : scale) << format.fraction) + kept;
  return sign | (absolute < limit ? absolute : limit);
}

/* Returns the magnitude without its fraction, and at most `limit`. */
WEIR_INLINE uint64_t weir_truncate(weir_number number, uint64_t limit) {
  if (number.is_nan || number.magnitude == 0 || number.exponent <= -64) return 0;
  if (number.exponent >= 64 || number.exponent > weir_leading_zeros(number.magnitude)) return limit;
  uint64_t whole = number.exponent < 0 ? number.magnitude >> -number.exponent
                                       : number.magnitude << number.exponent;
  return whole < limit ? whole : limit;
}

WEIR_INLINE uint64_t weir_encode_integer(weir_number number, weir_dtype dtype, bool saturate) {
  weir_format format = weir_format_of(dtype);
  uint64_t highest = weir_low_bits(format.bits - format.is_signed);
  uint64_t lowest = format.is_signed ? highest + 1 : 0;
  uint64_t whole =
      saturate ? weir_truncate(number, number.negative ? lowest : highest) : number.magnitude;
  return (number.negative ? 0 - whole : whole) & weir_low_bits(format.bits);
}

/* Converts the element in the low bytes of `bits`. Unless the dtypes are the same, higher bytes are
 * ignored, and are zero in the result. */
WEIR_INLINE uint64_t weir_convert(uint64_t bits, weir_dtype from, weir_dtype to) {
  if (from == to) return bits;
  bool from_float = weir_format_of(from).fraction > 0;
  weir_number number = from_float ? weir_decode_float(bits, from) : weir_decode_integer(bits, from);
  if (to == WEIR_BOOL) return number.magnitude != 0;
  if (weir_format_of(to).fraction > 0) return weir_encode_float(number, to);
  return weir_encode_integer(number, to, from_float);
}

/* Reads element `index` of an aligned array as a float. `dtype` must be one that converts, such as
 * a half type, float8_e4m3fn or float8_e5m2. A constant `dtype` gives the fastest code. */
WEIR_INLINE float weir_load_float(const void *data, weir_dtype dtype, int64_t index) {
  uint64_t bits = 0;
  switch (weir_format_of(dtype).bits) { /* Each constant size becomes one load. */
  case 8: memcpy(&bits, (const uint8_t *)data + index, 1); break;
  case 16: memcpy(&bits, (const uint16_t *)data + index, 2); break;
  case 32: memcpy(&bits, (const uint32_t *)data + index, 4); break;
  default: memcpy(&bits, (const uint64_t *)data + index, 8);
  }
  uint32_t converted = (uint32_t)weir_convert(bits, dtype, WEIR_FLOAT32);
  float value;
  memcpy(&value, &converted, sizeof value);
  return value;
}

/* Converts `value` to `dtype`, and writes it as element `index`. See weir_load_float. */
WEIR_INLINE void weir_store_float(void *data, weir_dtype dtype, int64_t index, float value) {
  uint32_t given;
  memcpy(&given, &value, sizeof given);
  uint64_t bits = weir_convert(given, WEIR_FLOAT32, dtype);
  switch (weir_format_of(dtype).bits) {
  case 8: memcpy((uint8_t *)data + index, &bits, 1); break;
  case 16: memcpy((uint16_t *)data + index, &bits, 2); break;
  case 32: memcpy((uint32_t *)data + index, &bits, 4); break;
  default: memcpy((uint64_t *)data + index, &bits, 8);
  }
}

#endif
