/* cuBLAS on the simulated GPU. Every product writes the workspace, so sharing one shows. */
#include "base/base.h"
#include "blas/blas.h"
#include "cublas_state.h"
#include "sim.h"
#include <weir/convert.h>

#include <stdlib.h>
#include <string.h>

typedef struct sim_cublas {
  int device;
  cublas_state state;
  void *workspace;
} sim_cublas;

static const weir_dtype dtype_of[] = {
    [WEIR_GEMM_FLOAT16] = WEIR_FLOAT16, [WEIR_GEMM_BFLOAT16] = WEIR_BFLOAT16,
    [WEIR_GEMM_FLOAT32] = WEIR_FLOAT32, [WEIR_GEMM_TF32] = WEIR_FLOAT32,
    [WEIR_GEMM_FLOAT64] = WEIR_FLOAT64,
};

cublas_state cublas_get_state(void *handle) { return ((sim_cublas *)handle)->state; }

void cublas_set_state(void *handle, cublas_state state) { ((sim_cublas *)handle)->state = state; }

weir_status weir_cublas_load(void) { return WEIR_OK; }

weir_status weir_cublas_create(int device, void **handle) {
  if (sim_current_device() != device) return WEIR_FAIL(WEIR_ERROR_CUDA, "the GPU isn't current");
  sim_cublas *cublas = calloc(1, sizeof *cublas);
  if (!cublas) return WEIR_OUT_OF_MEMORY("a simulated cuBLAS handle");
  cublas->device = device;
  *handle = cublas;
  return WEIR_OK;
}

weir_status weir_cublas_bind(void *handle, void *stream, void *workspace, size_t bytes) {
  (void)bytes;
  sim_cublas *cublas = handle;
  cublas->state = (cublas_state){stream, HOST_POINTERS, NO_REDUCED_PRECISION};
  cublas->workspace = workspace;
  return WEIR_OK;
}

static int64_t offset_of(const weir_matrices *matrices, int64_t index, int64_t row, int64_t col) {
  return index * matrices->step +
         (matrices->transposed ? col * matrices->pitch + row : row * matrices->pitch + col);
}

static double read_element(const char *data, int64_t offset, weir_dtype dtype) {
  size_t size = weir_dtype_size(dtype);
  uint64_t bits = 0;
  memcpy(&bits, data + (size_t)offset * size, size);
  bits = weir_convert(bits, dtype, WEIR_FLOAT64);
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static void multiply(const void *args) {
  const weir_gemm *gemm = args;
  weir_dtype dtype = dtype_of[gemm->type];
  size_t size = weir_dtype_size(dtype);
  const char *a = sim_backing(gemm->a.data), *b = sim_backing(gemm->b.data);
  char *c = sim_backing(gemm->c.data);
  for (int64_t at = 0; at < (int64_t)gemm->batch * gemm->m * gemm->n; at++) {
    int64_t index = at / gemm->n / gemm->m, row = at / gemm->n % gemm->m, column = at % gemm->n;
    double sum = 0;
    for (int i = 0; i < gemm->k; i++)
      sum += read_element(a, offset_of(&gemm->a, index, row, i), dtype) *
             read_element(b, offset_of(&gemm->b, index, i, column), dtype);
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    bits = weir_convert(bits, WEIR_FLOAT64, dtype);
    memcpy(c + (size_t)offset_of(&gemm->c, index, row, column) * size, &bits, size);
  }
}

static bool is_valid(const weir_matrices *matrices, int rows, int columns) {
  return rows > 0 && columns > 0 && matrices->step >= 0 &&
         matrices->pitch >= (matrices->transposed ? rows : columns);
}

static sim_range range_of(const weir_gemm *gemm, const weir_matrices *matrices, int rows,
                          int columns) {
  size_t count = (size_t)offset_of(matrices, gemm->batch - 1, rows - 1, columns - 1) + 1;
  return (sim_range){matrices->data, count * weir_dtype_size(dtype_of[gemm->type]),
                     matrices == &gemm->c};
}

weir_status weir_cublas_gemm(void *handle, const weir_gemm *gemm) {
  const sim_cublas *cublas = handle;
  if (gemm->batch < 1 || gemm->c.transposed || !is_valid(&gemm->a, gemm->m, gemm->k) ||
      !is_valid(&gemm->b, gemm->k, gemm->n) || !is_valid(&gemm->c, gemm->m, gemm->n) ||
      cublas->state.pointer_mode != HOST_POINTERS || sim_current_device() != cublas->device)
    return WEIR_FAIL(WEIR_ERROR_CUDA, "the simulated cuBLAS refuses these arguments");
  sim_range ranges[] = {range_of(gemm, &gemm->a, gemm->m, gemm->k),
                        range_of(gemm, &gemm->b, gemm->k, gemm->n),
                        range_of(gemm, &gemm->c, gemm->m, gemm->n),
                        {cublas->workspace, 1, true}};
  return sim_launch(cublas->device, cublas->state.stream, multiply, gemm, sizeof *gemm, ranges, 4);
}
