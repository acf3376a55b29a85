/* Tests how loops are built and simplified. */
#include "layout/loop.h"

#include <criterion/criterion.h>

static char dst_bytes[1024], src_bytes[1024];

/* A loop from int16 to float32 over a 2 x 3 x 4 shape. */
static weir_loop loop_over(const int64_t *dst_strides, const int64_t *src_strides) {
  weir_view dst = {.data = dst_bytes + 512, .dtype = WEIR_FLOAT32, .rank = 3, .shape = {2, 3, 4}};
  weir_view src = {.data = src_bytes + 512, .dtype = WEIR_INT16, .rank = 3, .shape = {2, 3, 4}};
  for (int i = 0; i < 3; i++) {
    dst.strides[i] = dst_strides[i];
    src.strides[i] = src_strides[i];
  }
  weir_loop loop;
  weir_loop_init(&loop, (const weir_view *[]){&dst, &src}, 2);
  return loop;
}

static bool axis_is(const weir_loop *loop, int i, int64_t size, int64_t dst, int64_t src) {
  const weir_axis *axis = &loop->axis[i];
  return axis->size == size && axis->stride[WEIR_DST] == dst && axis->stride[WEIR_SRC] == src;
}

Test(loop, a_shared_permutation_is_one_dense_axis) {
  weir_loop loop = loop_over((int64_t[]){1, 8, 2}, (int64_t[]){1, 8, 2});
  cr_assert(loop.rank == 1 && axis_is(&loop, 0, 24, 4, 2));
  cr_assert(weir_loop_is_dense(&loop, WEIR_DST) && weir_loop_is_dense(&loop, WEIR_SRC));
}

Test(loop, axes_merge_only_where_both_sides_allow) {
  weir_loop loop = loop_over((int64_t[]){12, 4, 1}, (int64_t[]){15, 5, 1});
  cr_assert(loop.rank == 2 && axis_is(&loop, 0, 4, 4, 2) && axis_is(&loop, 1, 6, 16, 10));
  cr_assert(weir_loop_is_dense(&loop, WEIR_DST) && !weir_loop_is_dense(&loop, WEIR_SRC));
  cr_assert_eq(weir_loop_numel(&loop), 24);
}

Test(loop, a_reversed_destination_turns_both_sides) {
  weir_loop loop = loop_over((int64_t[]){12, 4, -1}, (int64_t[]){12, 4, 1});
  cr_assert(loop.rank == 2 && axis_is(&loop, 0, 4, 4, -2));
  cr_assert_eq(loop.data[WEIR_DST], dst_bytes + 500);
  cr_assert_eq(loop.data[WEIR_SRC], src_bytes + 518);
}

Test(loop, zero_strides_of_the_ordering_operand_go_last) {
  weir_loop loop = loop_over((int64_t[]){12, 4, 1}, (int64_t[]){3, 1, 0});
  weir_loop_simplify(&loop, WEIR_SRC);
  cr_assert(loop.rank == 2 && axis_is(&loop, 0, 6, 16, 2) && axis_is(&loop, 1, 4, 4, 0));
}

Test(loop, one_element_is_one_dense_axis) {
  for (int rank = 0; rank < 3; rank++) {
    weir_view view = {.data = dst_bytes,
                      .dtype = WEIR_INT64,
                      .rank = rank,
                      .shape = {1, 1},
                      .strides = {INT64_MAX, -7}};
    weir_loop loop;
    weir_loop_init(&loop, (const weir_view *[]){&view, &view}, 2);
    cr_assert(loop.rank == 1 && axis_is(&loop, 0, 1, 8, 8) && loop.data[WEIR_DST] == dst_bytes);
  }
}

Test(loop, a_dense_operand_follows_the_loops_order) {
  weir_loop loop = loop_over((int64_t[]){15, 5, 1}, (int64_t[]){3, 1, 6});
  weir_loop_set_dense(&loop, WEIR_SRC, src_bytes, WEIR_FLOAT64);
  cr_assert(loop.rank == 2 && axis_is(&loop, 0, 4, 4, 8) && axis_is(&loop, 1, 6, 20, 32));
  cr_assert(loop.data[WEIR_SRC] == src_bytes && loop.dtype[WEIR_SRC] == WEIR_FLOAT64);
}
