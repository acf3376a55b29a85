/* Moves bytes with x86 vectors. */
#include "x86.h"
#include <weir/convert.h>

#include <string.h>

static void stream(char *dst, const char *src, int64_t bytes) {
  int64_t at = weir_min(weir_bytes_to_line(dst), bytes);
  if (at > 0) memcpy(dst, src, at);
  for (; at + WEIR_CACHE_LINE <= bytes; at += WEIR_CACHE_LINE) {
    if (at + WEIR_PREFETCH_BYTES < bytes) weir_prefetch(src + at + WEIR_PREFETCH_BYTES, 1);
    weir_stream_line(dst + at, src + at);
  }
  if (at < bytes) memcpy(dst + at, src + at, bytes - at);
}

/* It moves half a line at a time, which measures faster here than AVX-512 does. */
static void drain(char *dst, const char *src, int64_t bytes) {
  int64_t at = weir_min(weir_bytes_to_line(dst), bytes),
          end = bytes - (bytes - at) % WEIR_CACHE_LINE;
  memcpy(dst, src, at);
  for (; at < end; at += sizeof(__m256i))
    _mm256_stream_si256((void *)(dst + at), _mm256_loadu_si256((const void *)(src + at)));
  memcpy(dst + at, src + at, bytes - at);
}

static void fence(void) { _mm_sfence(); }

/* This is CLDEMOTE, in bytes because older compilers and assemblers don't know it. It is only a
 * hint, so any address will do. */
static inline void demote_line(uintptr_t line) {
  __asm__ volatile(".byte 0x0f, 0x1c, 0x07" : : "D"(line));
}

/* Each line is demoted a little after its store, which has reached the cache by then. Slots are
 * filled in order, so the last lines of one row are left to the next. Those of a thread's last row
 * stay in its own cache. */
static void demote(char *dst, const char *src, int64_t bytes) {
  enum { LAG = 1024 };
  typedef char line __attribute__((vector_size(WEIR_CACHE_LINE), aligned(1), may_alias));
  int64_t at = 0;
  for (; at + WEIR_CACHE_LINE <= bytes; at += WEIR_CACHE_LINE) {
    if (at + WEIR_PREFETCH_BYTES < bytes) weir_prefetch(src + at + WEIR_PREFETCH_BYTES, 1);
    *(line *)(dst + at) = *(const line *)(src + at);
    demote_line((uintptr_t)dst + (uintptr_t)at - LAG);
  }
  if (at == bytes) return;
  memcpy(dst + at, src + at, bytes - at);
  demote_line((uintptr_t)dst + (uintptr_t)at - LAG);
}

static inline __m128i load_lane(const void *src) { return _mm_loadu_si128(src); }
static inline void store_lane(void *dst, __m128i lane) { _mm_storeu_si128(dst, lane); }

WEIR_INLINE void shuffle_lanes(char *dst, const char *src, const weir_shuffle *plan, int windows) {
  for (int64_t i = 0, lanes = plan->lanes, pitch = plan->pitch; i < lanes; i++) {
    __m128i lane = _mm_setzero_si128();
    for (int64_t at = i * pitch; at < i * pitch + windows; at++)
      lane |= _mm_shuffle_epi8(load_lane(src + plan->start[at]), load_lane(plan->pick[at]));
    store_lane(dst + i * WEIR_LANE, lane);
  }
}

static void shuffle(char *dst, const char *src, const weir_shuffle *plan) {
  switch (plan->windows) {
  case 1: shuffle_lanes(dst, src, plan, 1); break;
  case 2: shuffle_lanes(dst, src, plan, 2); break;
  case 3: shuffle_lanes(dst, src, plan, 3); break;
  case 4: shuffle_lanes(dst, src, plan, 4); break;
  default: shuffle_lanes(dst, src, plan, plan->windows);
  }
}

#ifdef WEIR_AVX512
typedef __m512i vector;
#define ON_VECTORS(name) _mm512_##name
#else
typedef __m256i vector;
#define ON_VECTORS(name) _mm256_##name
#endif

enum { VECTOR_LANES = sizeof(vector) / WEIR_LANE };

/* Loads one lane, or all of a vector's from every nth column. */
WEIR_INLINE vector load_lanes(const char *src, const int64_t *columns, int64_t n, int lanes) {
#ifdef WEIR_AVX512
  vector value = _mm512_broadcast_i32x4(load_lane(src + columns[0]));
  if (lanes == 1) return value;
  value = _mm512_inserti32x4(value, load_lane(src + columns[n]), 1);
  value = _mm512_inserti32x4(value, load_lane(src + columns[2 * n]), 2);
  return _mm512_inserti32x4(value, load_lane(src + columns[3 * n]), 3);
#else
  vector value = _mm256_broadcastsi128_si256(load_lane(src + columns[0]));
  return lanes == 1 ? value : _mm256_inserti128_si256(value, load_lane(src + columns[n]), 1);
#endif
}

WEIR_INLINE void interleave(vector *out, vector a, vector b, int size) {
#define UNPACK(bits)                                                                               \
  (out[0] = ON_VECTORS(unpacklo_epi##bits)(a, b), out[1] = ON_VECTORS(unpackhi_epi##bits)(a, b))
  switch (size) {
  case 1: UNPACK(8); break;
  case 2: UNPACK(16); break;
  case 4: UNPACK(32); break;
  default: UNPACK(64);
  }
#undef UNPACK
}

/* Transposes squares of n by n elements that lie side by side, one in each lane. Interleaving the
 * two halves rotates the bits of an element's index by one, so log2(n) rounds swap its row and
 * column. */
WEIR_INLINE void transpose_strip(char *dst, const int64_t *rows, const char *src,
                                 const int64_t *columns, int size, int lanes) {
  const int64_t n = WEIR_LANE / size;
  vector line[WEIR_LANE], mixed[WEIR_LANE];
#pragma GCC unroll 16
  for (int64_t i = 0; i < n; i++) line[i] = load_lanes(src, columns + i, n, lanes);
#pragma GCC unroll 4
  for (int64_t round = 1; round < n; round *= 2) {
    for (int64_t i = 0; i < n / 2; i++) interleave(&mixed[2 * i], line[i], line[i + n / 2], size);
#pragma GCC unroll 16
    for (int64_t i = 0; i < n; i++) line[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < n; i++) memcpy(dst + rows[i], &line[i], (size_t)lanes * WEIR_LANE);
}

/* The last strip each way steps back to overlap its neighbour. */
WEIR_INLINE void transpose_strips(char *restrict dst, const weir_table *rows, const char *src,
                                  const weir_table *columns, int size, int lanes) {
  const int64_t n = WEIR_LANE / size, height = rows->count, width = columns->count;
  for (int64_t i = 0; i < height; i += n) {
    int64_t row = weir_min(i, height - n);
    for (int64_t j = 0; j < width; j += lanes * n) {
      int64_t column = weir_min(j, width - lanes * n);
      transpose_strip(dst + column * size, &rows->offset[row], src + row * size,
                      &columns->offset[column], size, lanes);
    }
  }
}

WEIR_INLINE void transpose_elements(char *dst, const weir_table *rows, const char *src,
                                    const weir_table *columns, int size) {
  if (columns->count * size >= (int)sizeof(vector))
    transpose_strips(dst, rows, src, columns, size, VECTOR_LANES);
  else
    transpose_strips(dst, rows, src, columns, size, 1);
}

static void transpose(char *dst, const weir_table *rows, const char *src, const weir_table *columns,
                      int64_t size) {
  switch (size) {
  case 1: transpose_elements(dst, rows, src, columns, 1); break;
  case 2: transpose_elements(dst, rows, src, columns, 2); break;
  case 4: transpose_elements(dst, rows, src, columns, 4); break;
  default: transpose_elements(dst, rows, src, columns, 8);
  }
}

const weir_isa WEIR_VARIANT(weir_isa) = {
    WEIR_VARIANT_NAME,
    WEIR_VARIANT(weir_has),
    WEIR_VARIANT(weir_convert),
    stream,
    drain,
    fence,
    demote,
    shuffle,
    transpose,
};
