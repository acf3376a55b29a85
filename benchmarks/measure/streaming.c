/* Copies with the widest streaming stores that the CPU has. */
#include "streaming.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

enum { LINE = 64, AHEAD = 4096 };

/* The CPU's own prefetching stops at the end of each page. */
static inline void fetch_ahead(const char *src, int64_t at, int64_t bytes) {
  if (at + AHEAD < bytes) _mm_prefetch(src + at + AHEAD, _MM_HINT_T1);
}

__attribute__((target("avx512f"))) static void copy_lines_avx512(char *dst, const char *src,
                                                                 int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += LINE) {
    fetch_ahead(src, at, bytes);
    _mm512_stream_si512((void *)(dst + at), _mm512_loadu_si512(src + at));
  }
}

static void copy_lines_sse2(char *dst, const char *src, int64_t bytes) {
  for (int64_t line = 0; line < bytes; line += LINE) {
    fetch_ahead(src, line, bytes);
    for (int64_t at = line; at < line + LINE; at += 16)
      _mm_stream_si128((void *)(dst + at), _mm_loadu_si128((const void *)(src + at)));
  }
}

bool streaming_is_available(void) { return true; }

void streaming_copy(char *dst, const char *src, int64_t bytes) {
  const int64_t head = smaller(bytes, (int64_t)(-(uintptr_t)dst % LINE));
  const int64_t end = bytes - (bytes - head) % LINE;
  memcpy(dst, src, (size_t)head);
  (__builtin_cpu_supports("avx512f") ? copy_lines_avx512 : copy_lines_sse2)(dst + head, src + head,
                                                                            end - head);
  memcpy(dst + end, src + end, (size_t)(bytes - end));
  _mm_sfence();
}

#else

bool streaming_is_available(void) { return false; }
void streaming_copy(char *dst, const char *src, int64_t bytes) { memcpy(dst, src, (size_t)bytes); }

#endif
