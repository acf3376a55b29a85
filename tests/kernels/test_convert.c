/* Tests the conversion rules, and each vector variant against them. */
#include "copy/cpu/isa.h"
#include "random.h"
#include <weir/convert.h>

#include <criterion/criterion.h>
#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define SAMPLES 65536
#define FOR_EACH_REAL(dtype) for (weir_dtype dtype = WEIR_BOOL; (dtype) < WEIR_COMPLEX64; (dtype)++)

static const struct {
  weir_dtype from, to;
  uint64_t bits, expected;
} known[] = {
    /* Ties go to even. */
    {WEIR_FLOAT32, WEIR_BFLOAT16, 0x3f808000, 0x3f80},
    {WEIR_FLOAT32, WEIR_BFLOAT16, 0x3f818000, 0x3f82},
    {WEIR_FLOAT32, WEIR_FLOAT16, 0x3f801000, 0x3c00},
    {WEIR_INT64, WEIR_FLOAT64, 0x20000000000001, 0x4340000000000000},
    /* Just above a tie, by a bit that a stop on the way would lose. */
    {WEIR_FLOAT64, WEIR_BFLOAT16, 0x3ff0100000000001, 0x3f81},
    {WEIR_FLOAT64, WEIR_FLOAT16, 0x3ff0020000000001, 0x3c01},
    {WEIR_INT32, WEIR_BFLOAT16, 0x40400001, 0x4e81},
    {WEIR_INT64, WEIR_FLOAT32, 0x4000004000000001, 0x5e800001},
    {WEIR_UINT64, WEIR_BFLOAT16, 0x8080000000000001, 0x5f01},
    /* Subnormals and -0. */
    {WEIR_FLOAT32, WEIR_BFLOAT16, 0x00018000, 0x0002},
    {WEIR_FLOAT32, WEIR_FLOAT16, 0x33000000, 0x0000},
    {WEIR_FLOAT32, WEIR_FLOAT16, 0xb3000001, 0x8001},
    {WEIR_FLOAT32, WEIR_FLOAT64, 0x00000001, 0x36a0000000000000},
    {WEIR_FLOAT64, WEIR_FLOAT32, 0x36a0000000000000, 0x00000001},
    {WEIR_FLOAT64, WEIR_FLOAT8_E5M2, 0x8000000000000001, 0x80},
    {WEIR_FLOAT8_E4M3FN, WEIR_FLOAT32, 0x01, 0x3b000000},
    /* Overflow. */
    {WEIR_UINT16, WEIR_FLOAT16, 65519, 0x7bff},
    {WEIR_UINT16, WEIR_FLOAT16, 65520, 0x7c00},
    {WEIR_UINT16, WEIR_FLOAT8_E5M2, 61440, 0x7c},
    {WEIR_UINT16, WEIR_FLOAT8_E4M3FN, 480, 0x7e},
    {WEIR_FLOAT32, WEIR_FLOAT8_E4M3FN, 0xff800000, 0xfe},
    {WEIR_FLOAT32, WEIR_BFLOAT16, 0x7f7fffff, 0x7f80},
    {WEIR_FLOAT16, WEIR_FLOAT64, 0xfc00, 0xfff0000000000000},
    /* NaN. */
    {WEIR_FLOAT32, WEIR_FLOAT64, 0xff800001, 0x7ff8000000000000},
    {WEIR_FLOAT32, WEIR_BFLOAT16, 0xffffffff, 0x7fc0},
    {WEIR_FLOAT32, WEIR_FLOAT16, 0xff800001, 0x7e00},
    {WEIR_FLOAT32, WEIR_FLOAT8_E5M2, 0xff800001, 0x7e},
    {WEIR_FLOAT32, WEIR_FLOAT8_E4M3FN, 0xff800001, 0x7f},
    {WEIR_FLOAT8_E4M3FN, WEIR_FLOAT32, 0xff, 0x7fc00000},
    {WEIR_FLOAT32, WEIR_INT32, 0x7fc00000, 0},
    {WEIR_FLOAT32, WEIR_BOOL, 0x7fc00000, 1},
    /* Floats truncate and saturate; integers wrap. */
    {WEIR_FLOAT32, WEIR_INT8, 0xbff00000, 0xff},
    {WEIR_FLOAT32, WEIR_UINT8, 0xbff00000, 0},
    {WEIR_FLOAT32, WEIR_INT32, 0x4f000000, 0x7fffffff},
    {WEIR_FLOAT32, WEIR_INT64, 0xff800000, 0x8000000000000000},
    {WEIR_FLOAT64, WEIR_UINT64, 0x43efffffffffffff, 0xfffffffffffff800},
    {WEIR_FLOAT64, WEIR_UINT64, 0x43f0000000000000, 0xffffffffffffffff},
    {WEIR_INT8, WEIR_UINT32, 0x80, 0xffffff80},
    {WEIR_INT64, WEIR_INT32, 0x180000001, 0x80000001},
    /* Bool. */
    {WEIR_BOOL, WEIR_FLOAT16, 0x80, 0x3c00},
    {WEIR_BOOL, WEIR_UINT8, 2, 1},
    {WEIR_INT64, WEIR_BOOL, 0x100000000, 1},
    {WEIR_FLOAT64, WEIR_BOOL, 1, 1},
    {WEIR_FLOAT16, WEIR_BOOL, 0x8000, 0},
};

Test(cpu_convert, every_variant_gives_the_known_answers) {
  for (const weir_isa *const *isa = weir_isas; *isa && (*isa)->is_supported(); isa++)
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
      uint64_t got = 0;
      (*isa)->convert((char *)&got, (const char *)&known[i].bits, 1, known[i].to, known[i].from,
                      false);
      cr_assert_eq(got, known[i].expected, "%s, case %zu: 0x%" PRIx64, (*isa)->name, i, got);
    }
}

static double as_double(uint64_t bits, weir_dtype dtype) {
  double value;
  bits = weir_convert(bits, dtype, WEIR_FLOAT64);
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint64_t from_double(double value, weir_dtype dtype) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return weir_convert(bits, WEIR_FLOAT64, dtype);
}

Test(cpu_convert, narrow_floats_follow_their_definition_and_round_at_the_midpoints) {
  static const struct {
    weir_dtype dtype;
    int fraction, bias, largest;
  } types[] = {{WEIR_FLOAT16, 10, 15, 0x7bff},
               {WEIR_BFLOAT16, 7, 127, 0x7f7f},
               {WEIR_FLOAT8_E4M3FN, 3, 7, 0x7e},
               {WEIR_FLOAT8_E5M2, 2, 15, 0x7b}};
  for (int t = 0; t < 4; t++) {
    weir_dtype dtype = types[t].dtype;
    int one = 1 << types[t].fraction, wrong = 0;
    for (int bits = 1; bits <= types[t].largest; bits++) {
      int field = bits / one, scale = (field ? field : 1) - types[t].bias - types[t].fraction;
      double value = ldexp(bits % one + (field ? one : 0), scale);
      double middle = (as_double(bits - 1, dtype) + value) / 2;
      wrong += as_double(bits, dtype) != value;
      wrong += from_double(value, dtype) != (uint64_t)bits;
      wrong += from_double(middle, dtype) != (uint64_t)(bits & ~1);
      wrong += from_double(nextafter(middle, 0), dtype) != (uint64_t)bits - 1;
      wrong += from_double(nextafter(middle, INFINITY), dtype) != (uint64_t)bits;
    }
    cr_assert_eq(wrong, 0, "%s", weir_dtype_name(dtype));
  }
}

/* Every value of a narrow type. For a wide one, a few random leading bits give exact values, ties
 * and limits of the narrower types, and their neighbours are one away. */
static uint64_t sample(weir_dtype dtype, int index, rng *random) {
  int bits = weir_format_of(dtype).bits;
  if (bits <= 16) return index;
  uint64_t value = rng_next(random) >> rng_between(random, 0, 63) << rng_between(random, 0, 63);
  if (index % 3 == 0) value = rng_next(random) << rng_between(random, 0, bits - 1);
  if (index % 3 == 1 && weir_format_of(dtype).fraction > 0)
    value = from_double(ldexp((double)(rng_next(random) >> (39 + rng_between(random, 0, 24))),
                              (int)rng_between(random, 0, 299) - 170),
                        dtype);
  if (rng_between(random, 0, 1))
    value = weir_format_of(dtype).fraction ? value ^ 1ULL << (bits - 1) : -value;
  return value + rng_between(random, 0, 2) - 1;
}

static void compare_variants(weir_dtype from, weir_dtype to, const char *src, int64_t count) {
  static char expected[8 * SAMPLES], got[8 * SAMPLES];
  size_t size = weir_dtype_size(to);
  weir_isas[0]->convert(expected, src, count, to, from, false);
  for (const weir_isa *const *isa = weir_isas + 1; *isa && (*isa)->is_supported(); isa++) {
    memset(got, 0x5a, count * size);
    (*isa)->convert(got, src, count, to, from, false);
    if (memcmp(got, expected, count * size) == 0) continue;
    int64_t i = 0;
    while (memcmp(got + i * size, expected + i * size, size) == 0) i++;
    cr_assert_fail("%s, %s to %s: sample %" PRId64, (*isa)->name, weir_dtype_name(from),
                   weir_dtype_name(to), i);
  }
}

static void compare_all_pairs(int wide_samples) {
  static char src[8 * SAMPLES];
  if (!weir_isas[1] || !weir_isas[1]->is_supported())
    cr_skip_test("this CPU has no vector variant");
  rng random = {1};
  FOR_EACH_REAL(from) {
    size_t size = weir_dtype_size(from);
    int count = size == 1 ? 256 : size == 2 ? SAMPLES : wide_samples;
    for (int i = 0; i < count; i++)
      memcpy(src + i * size, &(uint64_t){sample(from, i, &random)}, size);
    FOR_EACH_REAL(to) {
      if (from != to) compare_variants(from, to, src, count);
    }
  }
}

Test(cpu_convert, vector_variants_match_the_scalar_one) { compare_all_pairs(SAMPLES - 1); }

#ifdef __x86_64__
Test(cpu_convert, the_callers_floating_point_mode_is_ignored_and_kept) {
  const unsigned flush_to_zero = 0x8040, flags = 0x3f;
  cr_assert_eq(fesetround(FE_UPWARD), 0);
  unsigned mode = (_mm_getcsr() | flush_to_zero) & ~flags;
  _mm_setcsr(mode);
  compare_all_pairs(4096);
  cr_assert_eq(_mm_getcsr() & ~flags, mode);
}
#endif
