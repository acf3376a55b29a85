/* Reads and writes elements in ways that the compiler can vectorise, with no branch. Each dtype has
 * a pair of functions, load_NAME and store_NAME, that convert to and from its compute dtype. */
#ifndef WEIR_KERNELS_OPS_CPU_PLANES_ELEMENTS_H
#define WEIR_KERNELS_OPS_CPU_PLANES_ELEMENTS_H

#include <math.h>
#include <weir/convert.h>

/* This promises that no turn of the next loop reads what an earlier turn wrote. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define DEFINE_PLAIN(name, type)                                                                   \
  WEIR_INLINE type load_##name(const char *at) { return *(const type *)at; }                       \
  WEIR_INLINE void store_##name(char *at, type value) { *(type *)at = value; }

/* NOLINTBEGIN(bugprone-macro-parentheses) */
DEFINE_PLAIN(float32, float)
DEFINE_PLAIN(float64, double)
DEFINE_PLAIN(int32, int32_t)
DEFINE_PLAIN(int64, int64_t)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef union float_bits {
  float value;
  uint32_t bits;
} float_bits;

WEIR_INLINE uint32_t to_bits(float value) { return (float_bits){.value = value}.bits; }
WEIR_INLINE float from_bits(uint32_t bits) { return (float_bits){.bits = bits}.value; }

/* Shifts right, rounding to nearest even. */
WEIR_INLINE uint32_t shift_evenly(uint32_t bits, int shift) {
  return (bits + (bits >> shift & 1) + (1U << (shift - 1)) - 1) >> shift;
}

WEIR_INLINE float load_bfloat16(const char *at) {
  return from_bits((uint32_t)(*(const uint16_t *)at) << 16);
}

WEIR_INLINE void store_bfloat16(char *at, float value) {
  *(uint16_t *)at = (uint16_t)shift_evenly(to_bits(isnan(value) ? NAN : value), 16);
}

/* float32 has this many more bits of fraction than float16, and an exponent bias this much higher.
 */
enum { MORE_FRACTION = 13, MORE_BIAS = 112 << 23 };

WEIR_INLINE float load_float16(const char *at) {
  int32_t bits = *(const uint16_t *)at, absolute = bits & 0x7fff;
  uint32_t normal = (absolute << MORE_FRACTION) + (absolute < 0x7c00 ? MORE_BIAS : 2 * MORE_BIAS);
  uint32_t subnormal = to_bits((float)absolute * 0x1p-24F), is_subnormal = -(absolute < 0x400);
  return from_bits((subnormal & is_subnormal) | (normal & ~is_subnormal) |
                   (uint32_t)(bits - absolute) << 16);
}

/* The last place of 0.5 is float16's smallest subnormal, so adding it rounds one. */
WEIR_INLINE void store_float16(char *at, float value) {
  uint32_t normal = shift_evenly(to_bits(fabsf(value)) - MORE_BIAS, MORE_FRACTION);
  uint32_t subnormal = to_bits(fabsf(value) + 0.5F) - to_bits(0.5F);
  uint32_t bits = fabsf(value) < 0x1p-14F ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  *(uint16_t *)at = (uint16_t)(isnan(value) ? 0x7e00 : bits | (to_bits(value) >> 16 & 0x8000));
}

#endif
