/* Applies relu, add or mul to a plane. */
#include "elements.h"
#include "planes.h"

/* This computes one element. */
typedef void element_fn(char *out, const char *a, const char *b);

/* The compiler inlines `apply`, and vectorises the loop for each set of constant strides. */
WEIR_INLINE void apply_with(element_fn *apply, weir_plane plane, int64_t out_stride,
                            int64_t a_stride, int64_t b_stride) {
  for (int64_t row = 0; row < plane.rows.size; row++) {
    char *out = plane.data[0] + row * plane.rows.stride[0];
    const char *a = plane.data[1] + row * plane.rows.stride[1];
    const char *b = plane.data[2] ? plane.data[2] + row * plane.rows.stride[2] : a;
    INDEPENDENT
    for (int64_t i = 0; i < plane.row.size; i++)
      apply(out + i * out_stride, a + i * a_stride, b + i * b_stride);
  }
}

WEIR_INLINE void apply_to_plane(element_fn *apply, int inputs, int64_t size,
                                const weir_plane *plane) {
  const int64_t *stride = plane->row.stride;
  bool dense = stride[0] == size && stride[1] == size;
  if (dense && stride[2] == 0)
    apply_with(apply, *plane, size, size, 0);
  else if (dense && stride[2] == size && inputs == 2)
    apply_with(apply, *plane, size, size, size);
  else
    apply_with(apply, *plane, stride[0], stride[1], stride[2]);
}

/* `wrapping` is the type of the arithmetic, which for integers is unsigned.
 *
 * relu needs no conversion. Taken as a signed `word`, a float's bits are at most those of minus
 * infinity exactly if it is a negative number. So relu zeroes the words up to `last_zeroed`. */
#define DEFINE_APPLY(name, wrapping, word, last_zeroed)                                            \
  WEIR_INLINE void add_##name(char *out, const char *a, const char *b) {                           \
    store_##name(out, (wrapping)load_##name(a) + (wrapping)load_##name(b));                        \
  }                                                                                                \
                                                                                                   \
  WEIR_INLINE void mul_##name(char *out, const char *a, const char *b) {                           \
    store_##name(out, (wrapping)load_##name(a) * (wrapping)load_##name(b));                        \
  }                                                                                                \
                                                                                                   \
  WEIR_INLINE void relu_##name(char *out, const char *a, const char *b) {                          \
    (void)b;                                                                                       \
    word bits = *(const word *)a;                                                                  \
    *(word *)out =                                                                                 \
        bits & -(word)(bits > (word)(last_zeroed)); /* A branch would often guess wrong. */        \
  }                                                                                                \
                                                                                                   \
  static void apply_##name(const weir_plane *plane) {                                              \
    switch (plane->kind) {                                                                         \
    case WEIR_ADD: apply_to_plane(add_##name, 2, sizeof(word), plane); break;                      \
    case WEIR_MUL: apply_to_plane(mul_##name, 2, sizeof(word), plane); break;                      \
    default: apply_to_plane(relu_##name, 1, sizeof(word), plane);                                  \
    }                                                                                              \
  }

DEFINE_APPLY(float16, float, int16_t, 0xfc00)
DEFINE_APPLY(bfloat16, float, int16_t, 0xff80)
DEFINE_APPLY(float32, float, int32_t, 0xff800000)
DEFINE_APPLY(float64, double, int64_t, 0xfff0000000000000)
DEFINE_APPLY(int32, uint32_t, int32_t, 0)
DEFINE_APPLY(int64, uint64_t, int64_t, 0)

void WEIR_THIS_VARIANT(weir_apply_plane)(const weir_plane *plane) {
  static weir_plane_fn *const apply[WEIR_DTYPE_COUNT] = {
      [WEIR_FLOAT16] = apply_float16, [WEIR_BFLOAT16] = apply_bfloat16,
      [WEIR_FLOAT32] = apply_float32, [WEIR_FLOAT64] = apply_float64,
      [WEIR_INT32] = apply_int32,     [WEIR_INT64] = apply_int64,
  };
  apply[plane->dtype](plane);
}
