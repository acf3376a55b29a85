/* Multiplies small matrices, for which a call of BLAS would cost more than the arithmetic. */
#include "planes.h"

#include <weir/convert.h>

/* A block of the product has this many rows, and stays in registers. */
#define BLOCK_ROWS 4

/* A block's row is the widest vector. Each element is summed in the same order at any width. */
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

/* This is one product. The rows of `b` and `c` are dense, and all strides count bytes. */
typedef struct product {
  int64_t m, n, k;
  const char *a, *b;
  char *c;
  int64_t a_row, a_column, b_row, c_row;
} product;

/* Computes all columns, `bytes` of them at a time, if there are that many. The last block along
 * each side overlaps or repeats what came before, which spares the edge cases. */
#define DEFINE_BLOCKS(name, type, bytes)                                                           \
  WEIR_INLINE bool name(product p) {                                                               \
    typedef type vector __attribute__((vector_size(bytes)));                                       \
    int64_t width = p.n * (int64_t)sizeof(type);                                                   \
    if (width < (bytes) || (bytes) > VECTOR_BYTES) return false;                                   \
    for (int64_t i = 0; i < p.m; i += BLOCK_ROWS)                                                  \
      for (int64_t j = 0; j < width; j += (bytes)) {                                               \
        int64_t column = weir_min(j, width - (bytes)), rows[BLOCK_ROWS];                           \
        for (int r = 0; r < BLOCK_ROWS; r++) rows[r] = weir_min(i + r, p.m - 1);                   \
        vector sums[BLOCK_ROWS] = {{0}}, b;                                                        \
        for (int64_t l = 0; l < p.k; l++) {                                                        \
          memcpy(&b, p.b + l * p.b_row + column, sizeof b);                                        \
          for (int r = 0; r < BLOCK_ROWS; r++)                                                     \
            sums[r] += *(const type *)(p.a + rows[r] * p.a_row + l * p.a_column) * b;              \
        }                                                                                          \
        for (int r = 0; r < BLOCK_ROWS; r++) {                                                     \
          vector sum = sums[r];                                                                    \
          memcpy(p.c + rows[r] * p.c_row + column, &sum, sizeof sum);                              \
        }                                                                                          \
      }                                                                                            \
    return true;                                                                                   \
  }

DEFINE_BLOCKS(floats_16, float, 64)
DEFINE_BLOCKS(floats_8, float, 32)
DEFINE_BLOCKS(floats_4, float, 16)
DEFINE_BLOCKS(floats_2, float, 8)
DEFINE_BLOCKS(floats_1, float, 4)
DEFINE_BLOCKS(doubles_8, double, 64)
DEFINE_BLOCKS(doubles_4, double, 32)
DEFINE_BLOCKS(doubles_2, double, 16)
DEFINE_BLOCKS(doubles_1, double, 8)

/* `size` is that of an element. A `b` that is stored by columns is first copied into rows. */
WEIR_INLINE void multiply(weir_gemm gemm, int64_t begin, int64_t end, int64_t size) {
  char by_rows[sizeof(double) * WEIR_SMALL_SIDE * WEIR_SMALL_SIDE];
  product p = {gemm.m, gemm.n, gemm.k, .c_row = gemm.c.pitch * size};
  p.a_row = gemm.a.transposed ? size : gemm.a.pitch * size;
  p.a_column = gemm.a.transposed ? gemm.a.pitch * size : size;
  p.b_row = (gemm.b.transposed ? gemm.n : gemm.b.pitch) * size;
  for (int64_t nth = begin; nth < end; nth++) {
    p.a = (const char *)gemm.a.data + nth * gemm.a.step * size;
    p.b = (const char *)gemm.b.data + nth * gemm.b.step * size;
    p.c = (char *)gemm.c.data + nth * gemm.c.step * size;
    if (gemm.b.transposed) {
      for (int64_t l = 0; l < p.k; l++)
        for (int64_t j = 0; j < p.n; j++)
          memcpy(by_rows + l * p.b_row + j * size, p.b + (j * gemm.b.pitch + l) * size, size);
      p.b = by_rows;
    }
    if (size == sizeof(float))
      (void)(floats_16(p) || floats_8(p) || floats_4(p) || floats_2(p) || floats_1(p));
    else
      (void)(doubles_8(p) || doubles_4(p) || doubles_2(p) || doubles_1(p));
  }
}

void WEIR_THIS_VARIANT(weir_small_products)(const weir_gemm *gemm, int64_t begin, int64_t end) {
  if (gemm->type == WEIR_GEMM_FLOAT64)
    multiply(*gemm, begin, end, sizeof(double));
  else
    multiply(*gemm, begin, end, sizeof(float));
}
