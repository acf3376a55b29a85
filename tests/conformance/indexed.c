/* Indexed views: their checks, their lifetime, and their cost. layouts.c has the random copies. */
#include <stdlib.h>
#include <string.h>

#include "check.h"

TestSuite(indexed, .timeout = TIMEOUT);

#define INDICES(...) COUNT(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

/* Too many stretches for a copy to be split into slices. */
#define SHUFFLE INDICES(5, 0, 7, 2, 4, 1, 6, 3)

static weir_status take(const weir_tensor *tensor, int axis, int64_t count, int64_t *values,
                        weir_tensor **out) {
  weir_tensor *indices;
  OK(weir_tensor_wrap(values, WEIR_INT64, SHAPE(count), NULL, weir_cpu(), NULL, &indices));
  weir_status status = weir_tensor_take(tensor, axis, indices, out);
  RELEASE(indices);
  return status;
}

/* The indices are spoilt afterwards, since the view must not look at them again. */
static weir_tensor *new_rows(const weir_tensor *tensor, int64_t count, int64_t *values) {
  weir_tensor *view;
  OK(take(tensor, 0, count, values, &view));
  memset(values, 0x7f, (size_t)count * sizeof *values);
  return view;
}

static weir_tensor *new_matrix(weir_place place, int64_t rows, int64_t row_bytes, uint64_t seed) {
  weir_tensor *bytes = new_pattern(place, rows * row_bytes, seed), *matrix;
  OK(weir_tensor_reshape(bytes, SHAPE(rows, row_bytes), &matrix));
  RELEASE(bytes);
  return matrix;
}

static weir_copy_explanation explain(const weir_tensor *dst, const weir_tensor *src) {
  weir_copy_explanation out = {.size = sizeof out};
  OK(weir_tensor_copy_explain(dst, src, weir_tensor_place(dst), NULL, &out));
  return out;
}

Test(indexed, bad_indices_are_named) {
  weir_tensor *matrix = new_matrix(weir_cpu(), 8, 3, 1), *view = NULL, *huge;
  FAILS(take(matrix, 0, INDICES(0, 8), &view), WEIR_ERROR_INVALID, "index 8,", "position 1",
        "size 8");
  FAILS(take(matrix, -1, INDICES(-4), &view), WEIR_ERROR_INVALID, "index -4,", "size 3");
  FAILS(take(matrix, 0, INDICES(INT64_MIN), &view), WEIR_ERROR_INVALID, "-9223372036854775808");
  FAILS(take(matrix, 2, INDICES(0), &view), WEIR_ERROR_INVALID, "axis 2");
  OK(weir_tensor_wrap((uint64_t[]){UINT64_MAX}, WEIR_UINT64, SHAPE(1), NULL, weir_cpu(), NULL,
                      &huge));
  FAILS(weir_tensor_take(matrix, 0, huge, &view), WEIR_ERROR_INVALID, "18446744073709551615");
  weir_tensor *floats = new_tensor(WEIR_FLOAT32, weir_cpu(), SHAPE(1));
  weir_tensor *mask = new_tensor(WEIR_BOOL, weir_cpu(), SHAPE(8));
  FAILS(weir_tensor_take(matrix, 0, floats, &view), WEIR_ERROR_INVALID, "integer", "float32");
  FAILS(weir_tensor_take(matrix, 0, mask, &view), WEIR_ERROR_INVALID, "integer", "bool");
  FAILS(weir_tensor_take(matrix, 0, matrix, &view), WEIR_ERROR_INVALID, "one-dimensional");
  FAILS(weir_tensor_take(matrix, 0, NULL, &view), WEIR_ERROR_INVALID, "`indices`");
  CHECK(!view);
  RELEASE(matrix, huge, floats, mask);
  CHECK(stats_of(weir_cpu()).in_use == 0);
}

Test(indexed, the_first_bad_index_of_a_long_list_is_named) {
  enum { LONG = 300000 };
  weir_tensor *vector = new_pattern(weir_cpu(), 7, 1), *view;
  int64_t *values = checked_malloc(LONG * sizeof *values);
  for (int64_t i = 0; i < LONG; i++) values[i] = i < 123456 ? i % 7 : i;
  FAILS(take(vector, 0, LONG, values, &view), WEIR_ERROR_INVALID, "position 123456,");
  free(values);
  RELEASE(vector);
}

Test(indexed, live_views_share_indices_only_if_they_are_equal_and_in_range) {
  weir_tensor *square = new_matrix(weir_cpu(), 8, 8, 1), *fewer = new_slice(square, 0, 0, 7, 1);
  weir_tensor *rows = new_rows(square, SHUFFLE), *columns, *refused;
  size_t in_use = stats_of(weir_cpu()).in_use;
  OK(take(square, 1, SHUFFLE, &columns));
  CHECK(stats_of(weir_cpu()).in_use == in_use && explain(rows, columns).temporary_bytes == 64);
  FAILS(take(fewer, 0, SHUFFLE, &refused), WEIR_ERROR_INVALID, "index 7,");
  weir_tensor *almost = new_rows(square, INDICES(5, 0, 7, 2, 4, 1, 6, 6));
  FAILS(copy_in_place(almost, square, NULL), WEIR_ERROR_INVALID, "index 6 ");
  RELEASE(square, fewer, rows, columns, almost);
}

Test(indexed, only_a_copy_takes_one) {
  weir_tensor *matrix = new_tensor(WEIR_FLOAT32, weir_cpu(), SHAPE(8, 3)), *other;
  weir_tensor *views[] = {new_rows(matrix, INDICES(5, 0, 7)), new_rows(matrix, INDICES(0, 1, 2))};
  CHECK(!weir_tensor_is_indexed(matrix) && !weir_tensor_is_indexed(NULL));
  for (int i = 0; i < COUNT(views); i++) {
    weir_tensor *view = views[i];
    void *data;
    struct DLManagedTensorVersioned *managed;
    CHECK(weir_tensor_is_indexed(view) && !weir_tensor_is_contiguous(view));
    CHECK(weir_tensor_shape(view)[0] == 3 && weir_tensor_numel(view) == 9);
    FAILS(weir_relu(view, view, NULL), WEIR_ERROR_INVALID, "indexed", "copy it");
    FAILS(weir_fill(view, &(float){1}, WEIR_FLOAT32, NULL), WEIR_ERROR_INVALID, "copy it");
    FAILS(weir_tensor_map(view, WEIR_MAP_READ, &data), WEIR_ERROR_INVALID, "copy it");
    FAILS(weir_tensor_to_dlpack(view, NULL, &managed), WEIR_ERROR_INVALID, "copy it");
    FAILS(weir_tensor_flip(view, 0, &other), WEIR_ERROR_INVALID, "copy it");
    FAILS(take(view, 1, INDICES(0), &other), WEIR_ERROR_INVALID, "copy it");
    FAILS(weir_tensor_copy_from(view, matrix, weir_cpu(), NULL), WEIR_ERROR_INVALID, "is a view");
  }
  RELEASE(matrix, views[0], views[1]);
}

/* The pool is never touched, and is so large that nothing may grow with it. */
Test(indexed, a_destination_may_not_repeat_an_index) {
  static char memory[1];
  weir_tensor *pool, *src = new_pattern(weir_cpu(), 4, 1);
  int64_t far = (int64_t)1 << 44;
  OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(far + 1), NULL, weir_cpu(), NULL, &pool));
  weir_tensor *views[] = {new_rows(pool, INDICES(3, 9, 4, 9)), new_rows(pool, INDICES(9, 9, 9, 9)),
                          new_rows(pool, INDICES(9, -1, 0, 8 - far))};
  for (int i = 0; i < COUNT(views); i++)
    FAILS(copy_in_place(views[i], src, NULL), WEIR_ERROR_INVALID, "overlaps itself", "index 9 ");
  RELEASE(pool, src, views[0], views[1], views[2]);
}

TestOnCpuAndGpu(indexed, no_indices_copy_nothing) {
  weir_tensor *matrix = new_matrix(place, 8, 3, 1), *none = new_rows(matrix, 0, (int64_t[]){0});
  weir_tensor *fresh = new_unallocated(WEIR_FLOAT32);
  OK(weir_tensor_copy_from(fresh, none, weir_cpu(), NULL));
  CHECK(weir_tensor_shape(fresh)[0] == 0 && weir_tensor_shape(fresh)[1] == 3);
  OK(copy_in_place(none, fresh, NULL));
  CHECK_PATTERN(matrix, 1, NULL);
  RELEASE(matrix, none, fresh);
}

TestOnCpuAndGpu(indexed, only_shared_indices_need_a_temporary) {
  weir_tensor *pool = new_matrix(place, 16, 100, 1), *shuffled = new_rows(pool, SHUFFLE);
  weir_tensor *low = new_rows(pool, INDICES(0, 9, 2, 4, 14)),
              *apart = new_rows(pool, INDICES(8, 1, 15, 3, 5));
  weir_tensor *meeting = new_rows(pool, INDICES(8, 1, 14, 3, 5)),
              *front = new_slice(pool, 0, 0, 8, 1);
  CHECK(explain(low, apart).temporary_bytes == 0 && explain(low, meeting).temporary_bytes == 500);
  CHECK(strcmp(explain(low, low).route, "none") == 0);
  OK(copy_in_place(front, shuffled, NULL));
  OK(copy_in_place(shuffled, front, NULL));
  CHECK_PATTERN(pool, 1, NULL);
  RELEASE(pool, shuffled, low, apart, meeting, front);
}

TestOnGpu(indexed, long_runs_cross_the_link_as_slices_do) {
  weir_tensor *pool = new_tensor(WEIR_UINT8, weir_pinned(), SHAPE(16, 64 * KIB));
  weir_tensor *device = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(8, 64 * KIB));
  weir_tensor *runs = new_rows(pool, INDICES(9, 10, 11, 12, 13, 2, 3, 4)),
              *rows = new_rows(pool, SHUFFLE);
  CHECK(strcmp(explain(device, runs).engine, "dma") == 0 &&
        explain(device, runs).scratch_bytes == 0);
  CHECK(strcmp(explain(device, rows).engine, "kernel") == 0);
  CHECK(explain(device, rows).link_bytes == 512 * KIB && !explain(device, rows).blocks);
  RELEASE(pool, device, runs, rows);
}

/* The indices of few rows travel with their kernel, and those of many are sent ahead of it. */
enum { FEW_ROWS = 8, MANY_ROWS = 512 };

/* Odd multiples of the triangular numbers visit each of a power of two of rows once. */
static weir_tensor *new_shuffle(const weir_tensor *tensor, int64_t step) {
  int64_t rows = weir_tensor_shape(tensor)[0], values[MANY_ROWS];
  for (int64_t i = 0; i < rows; i++) values[i] = i * (i + 1) / 2 * step % rows;
  return new_rows(tensor, rows, values);
}

/* New views would take the memory of the released ones' indices if nothing kept it. */
static void take_other_views(const weir_tensor *tensor) {
  weir_tensor *views[8];
  for (int i = 0; i < COUNT(views); i++) views[i] = new_shuffle(tensor, 5);
  release_tensors(views, COUNT(views));
}

/* Takes `src` through `stop` to `dst` in one batch, with a shuffle that the second pair undoes. */
static void shuffle_through(weir_tensor *dst, weir_tensor *stop, weir_tensor *src,
                            weir_context *ctx) {
  weir_tensor *views[] = {new_shuffle(stop, 3), new_shuffle(src, 1), new_shuffle(dst, 1),
                          new_shuffle(stop, 3)};
  weir_copy_pair pairs[] = {{views[0], views[1], weir_tensor_place(stop)},
                            {views[2], views[3], weir_tensor_place(dst)}};
  OK(weir_tensor_copy_many(pairs, 2, ctx));
  release_tensors(views, COUNT(views));
  take_other_views(src);
}

static void check_queued_work(weir_place place, int64_t rows) {
  weir_place host = place.kind == WEIR_PLACE_CUDA ? weir_pinned() : place;
  weir_context *ctx = new_context(place);
  weir_tensor *src = new_matrix(host, rows, 512 * KIB / rows, 1),
              *dst = new_matrix(host, rows, 512 * KIB / rows, 2);
  weir_tensor *stop = new_matrix(place, rows, 512 * KIB / rows, 3);
  shuffle_through(dst, stop, dst, ctx); /* A real GPU may stall at the first use. */
  OK(weir_context_synchronize(ctx));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  shuffle_through(dst, stop, src, ctx);
  CHECK_HELD(held);
  hold_release(held);
  CHECK_PATTERN(dst, 1, NULL);
  RELEASE(src, dst, stop);
  weir_context_release(ctx);
}

TestOnCpuAndGpu(indexed, queued_work_outlives_its_views) {
  check_queued_work(place, FEW_ROWS);
  check_queued_work(place, MANY_ROWS);
}

static void check_graph(int64_t rows) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *src = new_matrix(weir_pinned(), rows, 512 * KIB / rows, 1),
              *dst = new_matrix(weir_pinned(), rows, 512 * KIB / rows, 2);
  weir_tensor *stop = new_matrix(weir_cuda(0), rows, 512 * KIB / rows, 3);
  weir_graph *graph;
  OK(weir_graph_begin(ctx));
  shuffle_through(dst, stop, src, ctx);
  OK(weir_graph_end(ctx, &graph));
  CHECK_PATTERN(dst, 2, NULL);
  for (uint64_t seed = 4; seed < 6; seed++) {
    write_pattern(src, seed, NULL);
    weir_tensor *others = new_shuffle(stop, 5);
    OK(copy_in_place(dst, others, ctx));
    RELEASE(others);
    OK(weir_graph_replay(graph));
    CHECK_PATTERN(dst, seed, NULL);
  }
  weir_graph_release(graph);
  RELEASE(src, dst, stop);
  CHECK(stats_of(weir_cuda(0)).in_use == 0);
  weir_context_release(ctx);
}

TestOnGpu(indexed, a_graph_outlives_its_views) {
  check_graph(FEW_ROWS);
  check_graph(MANY_ROWS);
}

/* Layers share their indices, except for every fifth, and the tables fill several slots. */
static void check_layers(weir_place host, int layers, int64_t rows, int64_t row_bytes) {
  weir_tensor *src = new_matrix(host, layers * rows, row_bytes, 1),
              *dst = new_matrix(host, layers * rows, row_bytes, 2);
  weir_tensor *device = new_matrix(weir_cuda(0), layers * rows, row_bytes, 3);
  weir_copy_pair *up = checked_malloc(2 * (size_t)layers * sizeof *up), *down = up + layers;
  int64_t *values = checked_malloc((size_t)rows * sizeof *values);
  for (int layer = 0; layer < layers; layer++) {
    weir_tensor *wholes[] = {src, dst, device}, *views[3];
    for (int k = 0; k < 3; k++) {
      for (int64_t i = 0; i < rows; i++) values[i] = (i * (k < 2 ? 7 : 11) + layer / 5) % rows;
      weir_tensor *part = new_slice(wholes[k], 0, layer * rows, (layer + 1) * rows, 1);
      views[k] = new_rows(part, rows, values);
      RELEASE(part);
    }
    up[layer] = (weir_copy_pair){views[2], views[0], weir_cuda(0)};
    down[layer] = (weir_copy_pair){views[1], views[2], host};
  }
  OK(weir_tensor_copy_many(up, 2 * (size_t)layers, NULL));
  CHECK_PATTERN(dst, 1, NULL);
  for (int i = 0; i < layers; i++) RELEASE(up[i].dst, (weir_tensor *)up[i].src, down[i].dst);
  RELEASE(src, dst, device);
  free(up);
  free(values);
}

TestOnGpu(indexed, batches_of_layers_are_right_at_any_scratch_limit) {
  const int64_t limits[] = {256 * MIB, MIB, 0};
  for (int i = 0; i < 2 * COUNT(limits); i++) {
    OK(weir_memory_set_scratch_limit(weir_cuda(0), (size_t)limits[i / 2]));
    check_layers(i % 2 ? weir_pinned() : weir_cpu(), 200, 64, 400);
    check_layers(i % 2 ? weir_pinned() : weir_cpu(), 6, 150001, 4);
  }
}

static weir_status jam(const weir_op_call *call) {
  (void)call;
  return weir_fail(WEIR_ERROR_KERNEL, "the gears jammed");
}

static weir_status read_all(const weir_tensor *tensor) {
  char bytes[64];
  return weir_tensor_to_array(tensor, bytes, WEIR_UINT8, weir_tensor_numel(tensor), NULL);
}

Test(indexed, a_write_heals_only_what_the_same_indices_failed_to_write) {
  static const weir_op op = {.size = sizeof op, .name = "jam", .cpu = jam, .output_count = 1};
  weir_tensor *pool = new_matrix(weir_cpu(), 8, 8, 1), *good = new_matrix(weir_cpu(), 3, 8, 2);
  weir_tensor *bad = new_matrix(weir_cpu(), 3, 8, 3), *failed = new_rows(pool, INDICES(0, 7, 2));
  weir_tensor *others = new_rows(pool, INDICES(0, 7, 3)), *again = new_rows(pool, INDICES(7, 2, 0));
  CHECK(weir_op_run(NULL, &op, NULL, &bad, NULL) != WEIR_ERROR_INVALID);
  CHECK(copy_in_place(failed, bad, NULL) != WEIR_ERROR_INVALID);
  FAILS(weir_device_synchronize(weir_cpu()), WEIR_ERROR_KERNEL, "jammed");
  OK(copy_in_place(others, good, NULL));
  FAILS(read_all(failed), WEIR_ERROR_KERNEL, "jammed");
  OK(copy_in_place(again, good, NULL));
  OK(read_all(pool));
  RELEASE(pool, good, bad, failed, others, again);
}

/* Checks that every row of `view` is 7, 8, 9. The conversion makes the copy go by boxes. */
static void check_rows(const weir_tensor *view) {
  int64_t count = weir_tensor_numel(view), *got = checked_malloc((size_t)count * sizeof *got);
  OK(weir_tensor_to_array(view, got, WEIR_INT64, count, NULL));
  for (int64_t i = 0; i < count; i++) CHECK(got[i] == 7 + i % 3);
  free(got);
}

TestOnCpuAndGpu(indexed, a_single_row_repeats_whatever_its_stride) {
  const int64_t strides[] = {-((int64_t)1 << 48), (int64_t)1 << 56, -((int64_t)1 << 56)};
  weir_tensor *bytes = new_tensor(WEIR_UINT8, place, SHAPE(3)), *row;
  OK(weir_tensor_from_array(bytes, (uint8_t[]){7, 8, 9}, WEIR_UINT8, SHAPE(3), place, NULL));
  for (int i = 0; i < COUNT(strides); i++) {
    OK(weir_tensor_as_strided(bytes, SHAPE(1, 3), (int64_t[]){strides[i], 1}, 0, &row));
    weir_tensor *view = new_rows(row, INDICES(0, -1, 0, 0, 0, -1, 0, 0));
    check_rows(view);
    RELEASE(row, view);
  }
  RELEASE(bytes);
}

/* Before its shift is added, a position may lie below address 0, which is for the sanitizers to
 * judge. Only the first row is memory. */
Test(indexed, many_indices_may_step_past_the_ends_of_the_address_space) {
  static uint8_t memory[] = {7, 8, 9};
  static int64_t zeros[4096];
  weir_tensor *pool;
  OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(2, 3), (int64_t[]){-((int64_t)1 << 40), 1},
                      weir_cpu(), NULL, &pool));
  weir_tensor *view = new_rows(pool, COUNT(zeros), zeros);
  check_rows(view);
  RELEASE(pool, view);
}

Test(indexed, only_a_stride_between_elements_limits_the_indices) {
  static uint8_t memory[1];
  int64_t strides[] = {(int64_t)1 << 56, 1};
  weir_tensor *no_columns, *no_rows, *far_apart, *view;
  OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(2, 0), strides, weir_cpu(), NULL, &no_columns));
  OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(0, 3), strides, weir_cpu(), NULL, &no_rows));
  OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(2), strides, weir_cpu(), NULL, &far_apart));
  FAILS(take(no_rows, 0, INDICES(0, 0, 0), &view), WEIR_ERROR_INVALID, "index 0,", "size 0");
  FAILS(take(far_apart, 0, INDICES(0, 1, 0), &view), WEIR_ERROR_INVALID, "3 indices", "2^56");
  OK(take(no_columns, 0, INDICES(0, 1, 0), &view));
  CHECK(weir_tensor_shape(view)[0] == 3 && weir_tensor_numel(view) == 0);
  RELEASE(no_columns, no_rows, far_apart, view);
}
