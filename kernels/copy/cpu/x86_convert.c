/* Converts with x86 vectors. A conversion is a chain of up to three steps through int64, float32
 * and float64, run a block at a time. The common pairs are one step, or two from uint8.
 *
 * Only the last step may round to nearest. An earlier one that loses bits rounds to odd, which
 * keeps all that the last needs to give the result of a single rounding. */
#include "x86.h"
#include <weir/convert.h>

#include <math.h>
#include <string.h>

/* A block has few enough elements that the loads, arithmetic and stores of neighbours overlap. */
#define BLOCK 256
#define MAX_STEPS 3

/* This mode rounds to nearest, keeps subnormals and masks exceptions. */
#define DEFAULT_MXCSR 0x1f80U

typedef void step_fn(char *restrict dst, const char *restrict src, int64_t count);

/* Defines a step as a loop over `x`, which the compiler vectorises. */
#define STEP(name, from, to, expression)                                                           \
  static void name(char *restrict dst, const char *restrict src, int64_t count) {                  \
    for (int64_t i = 0; i < count; i++) {                                                          \
      from x;                                                                                      \
      memcpy(&x, src + i * sizeof x, sizeof x);                                                    \
      to y = (to)(expression);                                                                     \
      memcpy(dst + i * sizeof y, &y, sizeof y);                                                    \
    }                                                                                              \
  }

WEIR_INLINE int32_t bits_of(float value) {
  int32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

WEIR_INLINE float float_of(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

WEIR_INLINE float quiet(float x) { return isnan(x) ? NAN : x; }

/* Drops the low bits, rounding to nearest even. */
WEIR_INLINE uint32_t round_off(uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

WEIR_INLINE float widen_float8(int32_t bits, weir_dtype dtype) {
  int fraction = weir_format_of(dtype).fraction, rebias = 127 - weir_float_bias(dtype);
  int32_t absolute = bits & 0x7f, limit = (int32_t)weir_float_limit(dtype);
  float value = float_of((absolute << (23 - fraction)) + (rebias << 23));
  if (absolute < 1 << fraction) value = (float)absolute * float_of((rebias + 1 - fraction) << 23);
  if (dtype != WEIR_FLOAT8_E4M3FN && absolute == limit) value = INFINITY;
  return absolute > limit ? NAN : float_of(bits_of(value) | (uint32_t)(bits & 0x80) << 24);
}

WEIR_INLINE uint32_t narrow_float8(float x, weir_dtype dtype) {
  int fraction = weir_format_of(dtype).fraction, rebias = 127 - weir_float_bias(dtype);
  int32_t absolute = bits_of(fabsf(x)), limit = (int32_t)weir_float_limit(dtype);
  int32_t bits = (int32_t)round_off(absolute - (rebias << 23), 23 - fraction);
  /* The anchor's last place is the smallest subnormal, so adding it does the rounding. */
  float anchor = float_of((rebias + 24 - fraction) << 23);
  if (absolute < (rebias + 1) << 23) bits = bits_of(fabsf(x) + anchor) - bits_of(anchor);
  bits = (bits < limit ? bits : limit) | (bits_of(x) >> 24 & 0x80);
  return isnan(x) ? (uint32_t)weir_float_nan(dtype) : (uint32_t)bits;
}

WEIR_INLINE int32_t odd_float(double x) {
  double nearest = (float)x;
  return (bits_of((float)x) - (fabs(nearest) > fabs(x))) | (nearest != x);
}

/* Folds the bits that a double may lack into the one above them. */
WEIR_INLINE uint64_t odd_integer(uint64_t x, bool large) {
  return large ? (x | ((x & 0x7ff) + 0x7ff)) & ~(uint64_t)0x7ff : x;
}

WEIR_INLINE int32_t clamp_float(float x, float low, float high) {
  x = isnan(x) ? 0 : x;
  x = x < low ? low : x;
  return (int32_t)(x > high ? high : x);
}

WEIR_INLINE double clamp_double(double x, double low, double high) {
  x = isnan(x) ? 0 : x;
  x = x < low ? low : x;
  return x > high ? high : x;
}

STEP(bool_i64, uint8_t, int64_t, x != 0)
STEP(i8_i64, int8_t, int64_t, x)
STEP(u8_i64, uint8_t, int64_t, x)
STEP(i16_i64, int16_t, int64_t, x)
STEP(u16_i64, uint16_t, int64_t, x)
STEP(i32_i64, int32_t, int64_t, x)
STEP(u32_i64, uint32_t, int64_t, x)
STEP(i64_bool, uint64_t, uint8_t, x != 0)
STEP(wrap_8, uint64_t, uint8_t, x)
STEP(wrap_16, uint64_t, uint16_t, x)
STEP(wrap_32, uint64_t, uint32_t, x)
STEP(wrap_64, uint64_t, uint64_t, x)

STEP(bool_f32, uint8_t, float, x != 0)
STEP(i8_f32, int8_t, float, x)
STEP(u8_f32, uint8_t, float, x)
STEP(i16_f32, int16_t, float, x)
STEP(u16_f32, uint16_t, float, x)
STEP(bf16_f32, uint16_t, float, quiet(float_of((uint32_t)x << 16)))
STEP(e4m3_f32, uint8_t, float, widen_float8(x, WEIR_FLOAT8_E4M3FN))
STEP(e5m2_f32, uint8_t, float, widen_float8(x, WEIR_FLOAT8_E5M2))
STEP(f32_bool, float, uint8_t, x != 0)
STEP(f32_i8, float, int8_t, clamp_float(x, INT8_MIN, INT8_MAX))
STEP(f32_u8, float, uint8_t, clamp_float(x, 0, UINT8_MAX))
STEP(f32_i16, float, int16_t, clamp_float(x, INT16_MIN, INT16_MAX))
STEP(f32_u16, float, uint16_t, clamp_float(x, 0, UINT16_MAX))
STEP(f32_bf16, float, uint16_t, round_off(bits_of(quiet(x)), 16))
STEP(f32_e4m3, float, uint8_t, narrow_float8(x, WEIR_FLOAT8_E4M3FN))
STEP(f32_e5m2, float, uint8_t, narrow_float8(x, WEIR_FLOAT8_E5M2))

STEP(i32_f64, int32_t, double, x)
STEP(u32_f64, uint32_t, double, x)
STEP(i64_f64, int64_t, double, x)
STEP(u64_f64, uint64_t, double, x)
STEP(i64_odd, uint64_t, double, (int64_t)odd_integer(x, (x + (1ULL << 53)) >> 54 != 0))
STEP(u64_odd, uint64_t, double, odd_integer(x, x >> 53 != 0))
STEP(f32_f64, float, double, quiet(x))
STEP(f64_f32, double, float, quiet((float)x))
STEP(f64_odd, double, int32_t, odd_float(x))
STEP(f64_i32, double, int32_t, clamp_double(x, INT32_MIN, INT32_MAX))
STEP(f64_u32, double, uint32_t, clamp_double(x, 0, UINT32_MAX))
/* No double is the highest 64-bit integer, so these clamp to the one below and add the rest. */
STEP(f64_i64, double, int64_t,
     (int64_t)clamp_double(x, -0x1p63, 0x1p63 - 1024) + (x >= 0x1p63 ? 1023 : 0))
STEP(f64_u64, double, uint64_t,
     (uint64_t)clamp_double(x, 0, 0x1p64 - 2048) + (x >= 0x1p64 ? 2047 : 0))

static inline __m256 quiet_vector(__m256 x) {
  return _mm256_blendv_ps(x, _mm256_set1_ps(NAN), _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
}

WEIR_INLINE void widen_halves(char *dst, const char *src, int64_t count) {
  __m128i halves = _mm_setzero_si128();
  memcpy(&halves, src, 2 * count);
  __m256 floats = quiet_vector(_mm256_cvtph_ps(halves));
  memcpy(dst, &floats, 4 * count);
}

WEIR_INLINE void narrow_halves(char *dst, const char *src, int64_t count) {
  __m256 floats = _mm256_setzero_ps();
  memcpy(&floats, src, 4 * count);
  __m128i halves = _mm256_cvtps_ph(quiet_vector(floats), _MM_FROUND_TO_NEAREST_INT);
  memcpy(dst, &halves, 2 * count);
}

static void f16_f32(char *restrict dst, const char *restrict src, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) widen_halves(dst + 4 * i, src + 2 * i, 8);
  for (; i < count; i++) widen_halves(dst + 4 * i, src + 2 * i, 1);
}

static void f32_f16(char *restrict dst, const char *restrict src, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) narrow_halves(dst + 2 * i, src + 4 * i, 8);
  for (; i < count; i++) narrow_halves(dst + 2 * i, src + 4 * i, 1);
}

/* This lists each dtype's steps to and from the three dtypes that chains pass through. */
static const struct {
  step_fn *to_i64, *from_i64, *to_f32, *from_f32, *to_f64, *from_f64, *to_odd_f64;
} steps[WEIR_DTYPE_COUNT] = {
    [WEIR_BOOL] = {bool_i64, i64_bool, bool_f32, f32_bool, .to_f64 = NULL},
    [WEIR_INT8] = {i8_i64, wrap_8, i8_f32, f32_i8, .to_f64 = NULL},
    [WEIR_UINT8] = {u8_i64, wrap_8, u8_f32, f32_u8, .to_f64 = NULL},
    [WEIR_INT16] = {i16_i64, wrap_16, i16_f32, f32_i16, .to_f64 = NULL},
    [WEIR_UINT16] = {u16_i64, wrap_16, u16_f32, f32_u16, .to_f64 = NULL},
    [WEIR_INT32] = {i32_i64, wrap_32, .to_f64 = i32_f64, f64_i32, i32_f64},
    [WEIR_UINT32] = {u32_i64, wrap_32, .to_f64 = u32_f64, f64_u32, u32_f64},
    [WEIR_INT64] = {wrap_64, wrap_64, .to_f64 = i64_f64, f64_i64, i64_odd},
    [WEIR_UINT64] = {wrap_64, wrap_64, .to_f64 = u64_f64, f64_u64, u64_odd},
    [WEIR_FLOAT8_E4M3FN] = {.to_f32 = e4m3_f32, f32_e4m3},
    [WEIR_FLOAT8_E5M2] = {.to_f32 = e5m2_f32, f32_e5m2},
    [WEIR_FLOAT16] = {.to_f32 = f16_f32, f32_f16},
    [WEIR_BFLOAT16] = {.to_f32 = bf16_f32, f32_bf16},
    [WEIR_FLOAT32] = {.from_f64 = f64_f32},
};

/* Takes `*at` one step towards `to`. */
static step_fn *next_step(weir_dtype *at, weir_dtype to) {
  weir_dtype from = *at;
  if (from == WEIR_INT64 && steps[to].from_i64) return *at = to, steps[to].from_i64;
  if (from == WEIR_FLOAT32 && steps[to].from_f32) return *at = to, steps[to].from_f32;
  if (from == WEIR_FLOAT64 && steps[to].from_f64) return *at = to, steps[to].from_f64;
  if (steps[from].to_i64 && steps[to].from_i64) return *at = WEIR_INT64, steps[from].to_i64;
  if (steps[from].to_f32) return *at = WEIR_FLOAT32, steps[from].to_f32;
  if (from == WEIR_FLOAT64) return *at = WEIR_FLOAT32, f64_odd;
  *at = WEIR_FLOAT64;
  if (from == WEIR_FLOAT32) return f32_f64;
  return to == WEIR_FLOAT64 ? steps[from].to_f64 : steps[from].to_odd_f64;
}

typedef struct chain {
  step_fn *step[MAX_STEPS];
  int length;
} chain;

/* Converts a block at most. A streamed one is whole cache lines. */
static inline void run_chain(const chain *route, char *dst, const char *src, int64_t count,
                             int64_t streamed_bytes) {
  _Alignas(WEIR_CACHE_LINE) char buffer[2][BLOCK * sizeof(double)];
  for (int i = 0; i < route->length; i++) {
    char *out = i + 1 == route->length && !streamed_bytes ? dst : buffer[i % 2];
    route->step[i](out, src, count);
    src = out;
  }
  for (int64_t at = 0; at < streamed_bytes; at += WEIR_CACHE_LINE)
    weir_stream_line(dst + at, src + at);
}

void WEIR_VARIANT(weir_convert)(char *dst, const char *src, int64_t count, weir_dtype to,
                                weir_dtype from, bool streaming) {
  int64_t to_size = weir_format_of(to).bits / 8, from_size = weir_format_of(from).bits / 8;
  chain route = {.length = 0};
  for (weir_dtype at = from; at != to;) route.step[route.length++] = next_step(&at, to);

  unsigned callers_mode = _mm_getcsr();
  _mm_setcsr(DEFAULT_MXCSR);
  /* Elements that straddle lines never reach a line's start. */
  streaming = streaming && weir_bytes_to_line(dst) % to_size == 0;
  int64_t head = streaming ? weir_bytes_to_line(dst) / to_size : 0;
  int64_t line = WEIR_CACHE_LINE / to_size;
  for (int64_t done = 0, block; done < count; done += block) {
    block = weir_min(done < head ? head : BLOCK, count - done);
    bool streams = streaming && block >= line;
    if (streams) block &= -line;
    int64_t ahead = done * from_size + WEIR_PREFETCH_BYTES;
    if (ahead < count * from_size) weir_prefetch(src + ahead, block * from_size);
    run_chain(&route, dst + done * to_size, src + done * from_size, block,
              streams ? block * to_size : 0);
  }
  _mm_setcsr(callers_mode);
}
