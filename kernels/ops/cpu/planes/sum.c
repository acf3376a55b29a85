/* Adds a plane's terms to their totals. */
#include "copy/cpu/isa.h"
#include "elements.h"
#include "planes.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

/* A row is added into this many independent subtotals, so that vector instructions can do it. */
#define SUBTOTALS 32

/* This many rows are added to each other first, which saves loads and stores of the totals. */
#define ROWS 4

/* GCC would unroll the next loop, and then fail to vectorise it. */
#define ROLLED _Pragma("GCC unroll 1")

/* The hardware's prefetcher stops at each page. An address past the end does no harm. */
WEIR_INLINE void prefetch_ahead(const char *in, int64_t stride) {
  if (!__builtin_constant_p(stride)) return;
  for (int at = 0; at < SUBTOTALS * stride; at += WEIR_CACHE_LINE)
    __builtin_prefetch((const void *)((uintptr_t)in + WEIR_PREFETCH_BYTES + at));
}

/* Converts a dense block of a half type, or returns false if this variant has no quick way for the
 * dtype. bfloat16 is read in words of two terms, so its even terms come first and its odd ones
 * after. Every variant must keep to the same order, or their sums would differ. */
WEIR_INLINE bool widen_block(float wide[SUBTOTALS], const char *in, weir_dtype dtype) {
  if (dtype == WEIR_BFLOAT16) {
    uint32_t bits[SUBTOTALS];
    for (int k = 0; k < SUBTOTALS / 2; k++) {
      uint32_t word;
      memcpy(&word, in + k * sizeof word, sizeof word);
      bits[k] = word << 16;
      bits[k + SUBTOTALS / 2] = word & 0xffff0000;
    }
    memcpy(wide, bits, sizeof bits);
    return true;
  }
#if defined(__AVX512F__)
  if (dtype == WEIR_FLOAT16) {
    for (int64_t k = 0; k < SUBTOTALS / 16; k++)
      _mm512_storeu_ps(wide + 16 * k, _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)in + k)));
    return true;
  }
#elif defined(__F16C__)
  if (dtype == WEIR_FLOAT16) {
    for (int64_t k = 0; k < SUBTOTALS / 8; k++)
      _mm256_storeu_ps(wide + 8 * k, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)in + k)));
    return true;
  }
#endif
  return false;
}

/* The compiler makes loops for dense rows, and loops for any strides. Totals have 8 bytes. */
#define DEFINE_SUM(name, dtype, bytes, total_type)                                                 \
  typedef total_type name##_total;                                                                 \
                                                                                                   \
  WEIR_INLINE name##_total term_##name(const char *at) { return (name##_total)load_##name(at); }   \
                                                                                                   \
  /* The first block is added to zero, since GCC would make a plain copy with narrow stores. */    \
  WEIR_INLINE void block_##name(name##_total *subtotals, const char *in, int64_t stride,           \
                                bool is_first) {                                                   \
    prefetch_ahead(in, stride);                                                                    \
    float wide[SUBTOTALS];                                                                         \
    bool widened = stride == (bytes) && widen_block(wide, in, dtype);                              \
    for (int k = 0; k < SUBTOTALS; k++) {                                                          \
      name##_total term = widened ? (name##_total)wide[k] : term_##name(in + k * stride);          \
      subtotals[k] = (is_first ? 0 : subtotals[k]) + term;                                         \
    }                                                                                              \
  }                                                                                                \
                                                                                                   \
  /* A dense row's first block sets the subtotals, since clearing them slows short rows. */        \
  WEIR_INLINE name##_total row_##name(const char *in, int64_t count, int64_t stride) {             \
    name##_total subtotals[SUBTOTALS], rest = 0;                                                   \
    if (stride == (bytes) && count >= SUBTOTALS) {                                                 \
      block_##name(subtotals, in, stride, true);                                                   \
      count -= SUBTOTALS, in += SUBTOTALS * stride;                                                \
    } else {                                                                                       \
      memset(subtotals, 0, sizeof subtotals);                                                      \
    }                                                                                              \
    for (; count >= SUBTOTALS; count -= SUBTOTALS, in += SUBTOTALS * stride)                       \
      block_##name(subtotals, in, stride, false);                                                  \
    for (int k = 0; k < count; k++) rest += term_##name(in + k * stride);                          \
    ROLLED for (int k = 0; k < 16; k++) subtotals[k] += subtotals[k + 16];                         \
    ROLLED for (int k = 0; k < 8; k++) subtotals[k] += subtotals[k + 8];                           \
    ROLLED for (int k = 0; k < 4; k++) subtotals[k] += subtotals[k + 4];                           \
    return (subtotals[0] + subtotals[2]) + (subtotals[1] + subtotals[3]) + rest;                   \
  }                                                                                                \
                                                                                                   \
  WEIR_INLINE void along_##name(weir_plane plane, int64_t stride) {                                \
    for (int64_t row = 0; row < plane.rows.size; row++)                                            \
      *(name##_total *)(plane.data[WEIR_DST] + row * plane.rows.stride[WEIR_DST]) += row_##name(   \
          plane.data[WEIR_SRC] + row * plane.rows.stride[WEIR_SRC], plane.row.size, stride);       \
  }                                                                                                \
                                                                                                   \
  WEIR_INLINE void across_##name(weir_plane plane, int64_t out_stride, int64_t stride) {           \
    int64_t pitch = plane.rows.stride[WEIR_SRC], row = 0;                                          \
    for (; plane.rows.stride[WEIR_DST] == 0 && row + ROWS <= plane.rows.size; row += ROWS)         \
      INDEPENDENT for (int64_t i = 0; i < plane.row.size; i++) {                                   \
        const char *in = plane.data[WEIR_SRC] + row * pitch + i * stride;                          \
        *(name##_total *)(plane.data[WEIR_DST] + i * out_stride) +=                                \
            (term_##name(in) + term_##name(in + pitch)) +                                          \
            (term_##name(in + 2 * pitch) + term_##name(in + 3 * pitch));                           \
      }                                                                                            \
    for (; row < plane.rows.size; row++) {                                                         \
      char *out = plane.data[WEIR_DST] + row * plane.rows.stride[WEIR_DST];                        \
      INDEPENDENT for (int64_t i = 0; i < plane.row.size; i++) *                                   \
          (name##_total *)(out + i * out_stride) +=                                                \
          term_##name(plane.data[WEIR_SRC] + row * pitch + i * stride);                            \
    }                                                                                              \
  }                                                                                                \
                                                                                                   \
  static void sum_##name(const weir_plane *plane) {                                                \
    int64_t out_stride = plane->row.stride[WEIR_DST], stride = plane->row.stride[WEIR_SRC];        \
    if (out_stride == 0 && stride == (bytes))                                                      \
      along_##name(*plane, bytes);                                                                 \
    else if (out_stride == 0)                                                                      \
      along_##name(*plane, stride);                                                                \
    else if (out_stride == 8 && stride == (bytes))                                                 \
      across_##name(*plane, 8, bytes);                                                             \
    else                                                                                           \
      across_##name(*plane, out_stride, stride);                                                   \
  }

DEFINE_SUM(float16, WEIR_FLOAT16, 2, double)
DEFINE_SUM(bfloat16, WEIR_BFLOAT16, 2, double)
DEFINE_SUM(float32, WEIR_FLOAT32, 4, double)
DEFINE_SUM(float64, WEIR_FLOAT64, 8, double)
DEFINE_SUM(int32, WEIR_INT32, 4, uint64_t)
DEFINE_SUM(int64, WEIR_INT64, 8, uint64_t)

void WEIR_THIS_VARIANT(weir_sum_plane)(const weir_plane *plane) {
  static weir_plane_fn *const sum[WEIR_DTYPE_COUNT] = {
      [WEIR_FLOAT16] = sum_float16, [WEIR_BFLOAT16] = sum_bfloat16, [WEIR_FLOAT32] = sum_float32,
      [WEIR_FLOAT64] = sum_float64, [WEIR_INT32] = sum_int32,       [WEIR_INT64] = sum_int64,
  };
  sum[plane->dtype](plane);
}
