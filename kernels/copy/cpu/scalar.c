/* Converts elements in portable C. This variant is the reference for the others. */
#include "isa.h"
#include <weir/convert.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an element is a word's first bytes");

WEIR_INLINE void convert_each(char *dst, const char *src, int64_t count, weir_dtype to,
                              weir_dtype from) {
  int64_t to_size = weir_format_of(to).bits / 8, from_size = weir_format_of(from).bits / 8;
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = 0;
    memcpy(&bits, src + i * from_size, from_size);
    bits = weir_convert(bits, from, to);
    memcpy(dst + i * to_size, &bits, to_size);
  }
}

static void convert(char *dst, const char *src, int64_t count, weir_dtype to, weir_dtype from,
                    bool streaming) {
  (void)streaming;
#define PAIR(from, to) ((from)*WEIR_DTYPE_COUNT + (to))
#define SPECIALISE(from, to)                                                                       \
  case PAIR(from, to): convert_each(dst, src, count, to, from); break
  switch (PAIR(from, to)) {
    SPECIALISE(WEIR_FLOAT32, WEIR_FLOAT16);
    SPECIALISE(WEIR_FLOAT32, WEIR_BFLOAT16);
    SPECIALISE(WEIR_FLOAT32, WEIR_FLOAT64);
    SPECIALISE(WEIR_FLOAT16, WEIR_FLOAT32);
    SPECIALISE(WEIR_BFLOAT16, WEIR_FLOAT32);
    SPECIALISE(WEIR_FLOAT64, WEIR_FLOAT32);
    SPECIALISE(WEIR_UINT8, WEIR_FLOAT16);
    SPECIALISE(WEIR_UINT8, WEIR_BFLOAT16);
    SPECIALISE(WEIR_UINT8, WEIR_FLOAT32);
    SPECIALISE(WEIR_UINT8, WEIR_FLOAT64);
    SPECIALISE(WEIR_INT64, WEIR_INT32);
    SPECIALISE(WEIR_INT32, WEIR_INT64);
  default: convert_each(dst, src, count, to, from);
  }
}

static bool is_supported(void) { return true; }

const weir_isa weir_isa_scalar = {
    .name = "scalar", .is_supported = is_supported, .convert = convert};
