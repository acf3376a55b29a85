/* Lets the x86 variants be one source, which is built once for AVX2 and once for AVX-512. */
#ifndef WEIR_KERNELS_COPY_CPU_X86_H
#define WEIR_KERNELS_COPY_CPU_X86_H

#include "isa.h"

#include <immintrin.h>

/* The build names the variant, since -march=native may set __AVX512F__ for both. */
#ifdef WEIR_AVX512
#define WEIR_VARIANT(name) name##_avx512
#define WEIR_VARIANT_NAME "avx512"
#else
#define WEIR_VARIANT(name) name##_avx2
#define WEIR_VARIANT_NAME "avx2"
#endif

void WEIR_VARIANT(weir_convert)(char *dst, const char *src, int64_t count, weir_dtype to,
                                weir_dtype from, bool streaming);

/* Copies one line past the cache. `dst` must start a cache line. */
static inline void weir_stream_line(char *dst, const char *src) {
#ifdef WEIR_AVX512
  _mm512_stream_si512((void *)dst, _mm512_loadu_si512(src));
#else
  __m256i low = _mm256_loadu_si256((const void *)src);
  __m256i high = _mm256_loadu_si256((const void *)(src + 32));
  _mm256_stream_si256((void *)dst, low);
  _mm256_stream_si256((void *)(dst + 32), high);
#endif
}

static inline int64_t weir_bytes_to_line(const char *data) {
  return (int64_t)(-(uintptr_t)data % WEIR_CACHE_LINE);
}

#endif
