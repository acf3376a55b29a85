#include "base.h"
#include "convert.h"
#include "copy_kernels.h"

#include <stdlib.h>
#include <string.h>

static void walk(const weir_loop *loop, int axis, char *dst, const char *src) {
  const weir_axis *along = &loop->axis[axis];
  weir_dtype to = loop->dtype[WEIR_DST], from = loop->dtype[WEIR_SRC];
  size_t size = weir_dtype_size(to);
  if (axis == 0 && to == from && along->stride[WEIR_DST] == (int64_t)size &&
      along->stride[WEIR_SRC] == (int64_t)size) {
    memcpy(dst, src, size * along->size);
    return;
  }
  for (int64_t i = 0; i < along->size; i++) {
    char *out = dst + i * along->stride[WEIR_DST];
    const char *in = src + i * along->stride[WEIR_SRC];
    if (axis > 0) {
      walk(loop, axis - 1, out, in);
      continue;
    }
    uint64_t bits[2] = {0};
    memcpy(bits, in, weir_dtype_size(from));
    bits[0] = weir_convert(bits[0], from, to);
    memcpy(out, bits, size);
  }
}

void weir_cpu_copy(const weir_loop *loop, bool streaming) {
  (void)streaming;
  walk(loop, loop->rank - 1, loop->data[WEIR_DST], loop->data[WEIR_SRC]);
}

void weir_cpu_copy_parallel(const weir_loop *loop) { weir_cpu_copy(loop, false); }

weir_status weir_cpu_check(void) {
  const char *text = getenv("WEIR_CPU_ISA");
  char name[16];
  if (!text) return WEIR_OK;
  WEIR_REQUIRE(
      weir_fold(text, name, sizeof name) &&
          (!*name || !strcmp(name, "scalar") || !strcmp(name, "avx2") || !strcmp(name, "avx512")),
      "WEIR_CPU_ISA is \"%s\"; use scalar, avx2 or avx512", text);
  return WEIR_OK;
}
