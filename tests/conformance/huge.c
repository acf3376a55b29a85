/* Sizes beyond 32 bits. These need about 9 GiB on the GPU and 12 GiB on the host. */
#include <stdatomic.h>

#include "check.h"

TestSuite(huge, .timeout = 5 * TIMEOUT);

typedef struct matrix {
  unsigned char *data;
  int64_t rows, columns;
  bool turned; /* holds the filled matrix transposed, with both axes reversed */
  atomic_llong wrong;
} matrix;

static unsigned char element(int64_t row, int64_t column) {
  return (unsigned char)(((uint32_t)row * 0x9E3779B1U + (uint32_t)column * 0x85EBCA6BU) >> 24);
}

static void fill_rows(void *state, int64_t begin, int64_t end) {
  const matrix *of = state;
  for (int64_t row = begin, columns = of->columns; row < end; row++) {
    unsigned char *line = of->data + row * columns;
    for (int64_t column = 0; column < columns; column++) line[column] = element(row, column);
  }
}

static void check_rows(void *state, int64_t begin, int64_t end) {
  matrix *of = state;
  int64_t wrong = 0, rows = of->rows, columns = of->columns;
  for (int64_t row = begin; row < end; row++)
    for (int64_t column = 0; column < columns; column++)
      wrong += of->data[row * columns + column] !=
               (of->turned ? element(columns - 1 - column, rows - 1 - row) : element(row, column));
  of->wrong += wrong;
}

/* Returns the number of wrong elements that `body` found. */
static long long visit(weir_tensor *tensor, weir_range_fn body, bool turned) {
  const int64_t *shape = weir_tensor_shape(tensor);
  void *data = NULL;
  OK(weir_tensor_map(tensor, WEIR_MAP_WRITE, &data));
  matrix state = {.data = data, .rows = shape[0], .columns = shape[1], .turned = turned};
  weir_parallel_for(state.rows, 64, body, &state);
  OK(weir_tensor_unmap(tensor));
  return state.wrong;
}

static weir_tensor *new_filled(int64_t rows, int64_t columns) {
  weir_tensor *tensor = new_tensor(WEIR_UINT8, weir_cpu(), SHAPE(rows, columns));
  visit(tensor, fill_rows, false);
  return tensor;
}

static weir_tensor *copy_of(const weir_tensor *src, weir_place place) {
  weir_tensor *dst = new_unallocated(WEIR_DTYPE_NONE);
  OK(weir_tensor_copy_from(dst, src, place, NULL));
  return dst;
}

TestOnGpu(huge, a_6_gib_round_trip_is_exact_with_bounded_staging) {
  weir_tensor *src = new_filled(6 * KIB, MIB), *device = copy_of(src, weir_cuda(0));
  weir_tensor *back = copy_of(device, weir_cpu());
  CHECK(visit(back, check_rows, false) == 0);
  weir_memory_stats pinned = stats_of(weir_pinned());
  CHECK(pinned.staging + pinned.peak <= (size_t)(128 * MIB), "%zu", pinned.staging + pinned.peak);
  CHECK(stats_of(weir_cuda(0)).peak <= (size_t)(7 * KIB * MIB));
  RELEASE(src, device, back);
}

/* Reverses the rows on the way up, transposes on the device, and reverses again on the way down. */
TestOnGpu(huge, strided_copies_beyond_2_to_the_32_elements) {
  weir_tensor *src = new_filled(65539, 65601), *views[3];
  CHECK(weir_tensor_numel(src) > (int64_t)1 << 32);
  OK(weir_tensor_flip(src, 0, &views[0]));
  weir_tensor *device = copy_of(views[0], weir_cuda(0));
  OK(weir_tensor_permute(device, 2, (int[]){1, 0}, &views[1]));
  weir_tensor *turned = copy_of(views[1], weir_cuda(0));
  OK(weir_tensor_flip(turned, 0, &views[2]));
  weir_tensor *back = copy_of(views[2], weir_cpu());
  CHECK(visit(back, check_rows, true) == 0);
  RELEASE(src, device, turned, back, views[0], views[1], views[2]);
}
