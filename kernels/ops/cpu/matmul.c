/* Shares out matrix products among the CPU's threads, across all axes of their batch. */
#include "layout/box.h"
#include "planes/planes.h"

/* A thread takes about this many multiplications of small matrices at a time. */
#define GRAIN (1 << 19)

/* The loops of one small product cost as much as this many multiplications. */
#define OVERHEAD 256

weir_gemm weir_nth_batch(const weir_batches *batches, int64_t nth) {
  weir_box one = weir_box_unit();
  weir_loop start;
  weir_box_select(&one, &batches->starts, nth, &start);
  weir_gemm gemm = batches->gemm;
  gemm.c.data = start.data[0];
  gemm.a.data = start.data[1];
  gemm.b.data = start.data[2];
  return gemm;
}

/* The products of small matrices take less time than the calls of OpenBLAS would. */
static bool is_small(const weir_gemm *gemm) {
  return weir_max(gemm->m, weir_max(gemm->n, gemm->k)) <= WEIR_SMALL_SIDE;
}

static void multiply_range(void *state, int64_t begin, int64_t end) {
  const weir_batches *batches = state;
  weir_products_fn *multiply =
      is_small(&batches->gemm) ? WEIR_BEST_VARIANT(weir_small_products) : weir_openblas_products;
  int64_t size = batches->gemm.batch;
  for (int64_t nth = begin / size; nth * size < end; nth++) {
    weir_gemm gemm = weir_nth_batch(batches, nth);
    multiply(&gemm, weir_max(begin - nth * size, 0), weir_min(end - nth * size, size));
  }
}

weir_status weir_cpu_matmul(weir_batches *batches) {
  const weir_gemm *gemm = &batches->gemm;
  int64_t count = gemm->batch * weir_loop_numel(&batches->starts);
  if (!is_small(gemm)) return weir_openblas_run(gemm, count, multiply_range, batches);
  int grain = GRAIN / (gemm->m * gemm->n * gemm->k + OVERHEAD);
  weir_parallel_for(count, grain, multiply_range, batches);
  return WEIR_OK;
}
