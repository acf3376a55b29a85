/* Views: which elements they show, and what they refuse. */
#include <inttypes.h>

#include "check.h"

static weir_tensor *cube, *view; /* 2 x 3 x 4, holding 0 to 23 */

static void make_cube(void) {
  int16_t values[24];
  for (int i = 0; i < COUNT(values); i++) values[i] = (int16_t)i;
  cube = new_unallocated(WEIR_DTYPE_NONE);
  OK(weir_tensor_from_array(cube, values, WEIR_INT16, SHAPE(2, 3, 4), weir_cpu(), NULL));
}

static void release_cube(void) { RELEASE(cube, view); }

TestSuite(views, .init = make_cube, .fini = release_cube, .timeout = TIMEOUT);

/* Checks that `view` starts with these values and has `numel` in all, then releases it. */
static void check_view(int64_t numel, int count, const int64_t *expected) {
  int64_t actual[96];
  CHECK(weir_tensor_numel(view) == numel, "%" PRId64 " elements", weir_tensor_numel(view));
  OK(weir_tensor_to_array(view, actual, WEIR_INT64, numel, NULL));
  for (int i = 0; i < count && i < numel; i++)
    CHECK(actual[i] == expected[i], "element %d is %" PRId64, i, actual[i]);
  RELEASE(view);
  view = NULL;
}

#define SHOWS(call, numel, ...)                                                                    \
  (describe_case("%s", #call), OK(call), check_view(numel, SHAPE(__VA_ARGS__)))

Test(views, slices_follow_python) {
  SHOWS(weir_tensor_slice(cube, 2, 1, 3, 1, &view), 12, 1, 2, 5, 6);
  SHOWS(weir_tensor_slice(cube, -1, 0, INT64_MAX, 3, &view), 12, 0, 3, 4, 7);
  SHOWS(weir_tensor_slice(cube, 2, -1, INT64_MIN, -2, &view), 12, 3, 1, 7, 5);
  SHOWS(weir_tensor_slice(cube, 2, -100, -2, 1, &view), 12, 0, 1, 4, 5);
  SHOWS(weir_tensor_slice(cube, 1, 100, 0, -1, &view), 16, 8, 9, 10, 11, 4);
  SHOWS(weir_tensor_slice(cube, 0, 1, 2, INT64_MAX, &view), 12, 12, 13);
  SHOWS(weir_tensor_slice(cube, 0, 1, INT64_MIN, INT64_MIN, &view), 12, 12, 13);
  SHOWS(weir_tensor_slice(cube, 1, 2, 1, 1, &view), 0, 0);
  SHOWS(weir_tensor_flip(cube, -2, &view), 24, 8, 9, 10, 11, 4);
  FAILS(weir_tensor_slice(cube, 0, 0, 1, 0, &view), WEIR_ERROR_INVALID, "step");
  FAILS(weir_tensor_slice(cube, 5, 0, 1, 1, &view), WEIR_ERROR_INVALID, "axis", "5");
  FAILS(weir_tensor_flip(cube, -4, &view), WEIR_ERROR_INVALID, "axis", "-4");
  FAILS(weir_tensor_flip(NULL, 0, &view), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_tensor_flip(cube, 0, NULL), WEIR_ERROR_INVALID, "NULL");
}

Test(views, select_and_transpose) {
  SHOWS(weir_tensor_select(cube, 1, 2, &view), 8, 8, 9, 10, 11, 20);
  SHOWS(weir_tensor_select(cube, -1, -4, &view), 6, 0, 4, 8, 12);
  SHOWS(weir_tensor_select(cube, 0, -1, &view), 12, 12, 13, 14, 15, 16);
  FAILS(weir_tensor_select(cube, 1, 3, &view), WEIR_ERROR_INVALID, "index 3", "axis 1");
  FAILS(weir_tensor_select(cube, 1, INT64_MIN, &view), WEIR_ERROR_INVALID, "out of range");
  FAILS(weir_tensor_select(cube, 3, 0, &view), WEIR_ERROR_INVALID, "axis 3");
  SHOWS(weir_tensor_transpose(cube, 0, -1, &view), 24, 0, 12, 4, 16, 8, 20, 1);
  SHOWS(weir_tensor_transpose(cube, 1, -2, &view), 24, 0, 1, 2, 3, 4);
  FAILS(weir_tensor_transpose(cube, 0, -4, &view), WEIR_ERROR_INVALID, "axis -4");
}

Test(views, an_axis_is_added_and_dropped_anywhere) {
  for (int axis = -4; axis < 4; axis++) {
    weir_tensor *wider = NULL;
    OK(weir_tensor_unsqueeze(cube, axis, &wider));
    CHECK(weir_tensor_rank(wider) == 4 && weir_tensor_shape(wider)[(axis + 4) % 4] == 1);
    OK(weir_tensor_squeeze(wider, axis, &view));
    CHECK(weir_tensor_rank(view) == 3 && weir_tensor_is_contiguous(view));
    CHECK(weir_tensor_shape(view)[0] == 2 && weir_tensor_shape(view)[2] == 4);
    check_view(24, SHAPE(0, 1, 2, 3, 4));
    RELEASE(wider);
  }
  FAILS(weir_tensor_unsqueeze(cube, 4, &view), WEIR_ERROR_INVALID, "axis 4");
  FAILS(weir_tensor_squeeze(cube, 1, &view), WEIR_ERROR_INVALID, "axis 1", "[2, 3, 4]");
  weir_tensor *deepest =
      new_tensor(WEIR_INT8, weir_cpu(), WEIR_MAX_RANK, (int64_t[WEIR_MAX_RANK]){0});
  FAILS(weir_tensor_unsqueeze(deepest, 0, &view), WEIR_ERROR_INVALID, "highest");
  RELEASE(deepest);
}

Test(views, permute_and_expand) {
  SHOWS(weir_tensor_permute(cube, 3, (int[]){-1, 0, 1}, &view), 24, 0, 4, 8, 12, 16, 20, 1);
  FAILS(weir_tensor_permute(cube, 3, (int[]){0, 1, 1}, &view), WEIR_ERROR_INVALID, "1");
  FAILS(weir_tensor_permute(cube, 3, (int[]){0, 1, 7}, &view), WEIR_ERROR_INVALID, "7");
  FAILS(weir_tensor_permute(cube, 2, (int[]){1, 0}, &view), WEIR_ERROR_INVALID, "2", "3");

  weir_tensor *column = new_slice(cube, 2, 1, 2, 1);
  SHOWS(weir_tensor_expand(column, SHAPE(2, 2, 3, 2), &view), 24, 1, 1, 5, 5, 9, 9, 13, 13, 17, 17,
        21, 21, 1);
  FAILS(weir_tensor_expand(column, SHAPE(2, 7, 4), &view), WEIR_ERROR_INVALID, "3", "7");
  FAILS(weir_tensor_expand(column, SHAPE(3, 4), &view), WEIR_ERROR_INVALID, "");
  RELEASE(column);
}

Test(views, reshape_never_copies) {
  SHOWS(weir_tensor_reshape(cube, SHAPE(4, -1, 1), &view), 24, 0, 1, 2, 3, 4, 5, 6);
  weir_tensor *even = new_slice(cube, 2, 0, 4, 2), *most = new_slice(cube, 2, 0, 3, 1);
  weir_tensor *none = new_slice(cube, 0, 0, 0, 1);
  CHECK(weir_tensor_is_contiguous(cube) && !weir_tensor_is_contiguous(even));
  SHOWS(weir_tensor_reshape(even, SHAPE(12), &view), 12, 0, 2, 4, 6, 8);
  SHOWS(weir_tensor_reshape(most, SHAPE(3, 2, 3), &view), 18, 0, 1, 2, 4, 5, 6, 8);
  SHOWS(weir_tensor_reshape(none, SHAPE(7, 0), &view), 0, 0);
  FAILS(weir_tensor_reshape(most, SHAPE(18), &view), WEIR_ERROR_INVALID, "copy");
  FAILS(weir_tensor_reshape(cube, SHAPE(5, 5), &view), WEIR_ERROR_INVALID, "5");
  FAILS(weir_tensor_reshape(cube, SHAPE(5, -1), &view), WEIR_ERROR_INVALID, "5");
  FAILS(weir_tensor_reshape(cube, SHAPE(-1, -1), &view), WEIR_ERROR_INVALID, "-1");
  FAILS(weir_tensor_reshape(none, SHAPE(0, -1), &view), WEIR_ERROR_INVALID, "-1");
  RELEASE(even, most, none);
}

Test(views, bitcast_keeps_the_bytes) {
  weir_tensor *even = new_slice(cube, 2, 0, 4, 2), *odd_start = new_slice(cube, 2, 1, 3, 1);
  weir_tensor *three = new_slice(cube, 2, 0, 3, 1);
  SHOWS(weir_tensor_bitcast(cube, WEIR_UINT8, &view), 48, 0, 0, 1, 0, 2, 0);
  SHOWS(weir_tensor_bitcast(even, WEIR_UINT16, &view), 12, 0, 2, 4);
  SHOWS(weir_tensor_bitcast(odd_start, WEIR_INT32, &view), 6, 0x20001, 0x60005);
  FAILS(weir_tensor_bitcast(even, WEIR_UINT8, &view), WEIR_ERROR_INVALID, "stride");
  FAILS(weir_tensor_bitcast(three, WEIR_INT32, &view), WEIR_ERROR_INVALID, "int32");
  FAILS(weir_tensor_bitcast(cube, WEIR_DTYPE_NONE, &view), WEIR_ERROR_INVALID, "dtype");
  RELEASE(even, odd_start, three);
}

Test(views, as_strided_stays_inside_the_buffer) {
  weir_tensor *back = new_slice(cube, 0, 1, 2, 1), *bare = new_unallocated(WEIR_INT16);
  SHOWS(weir_tensor_as_strided(cube, SHAPE(2, 2), (int64_t[]){-23, 0}, 23, &view), 4, 23, 23, 0, 0);
  SHOWS(weir_tensor_as_strided(back, 0, NULL, NULL, -5, &view), 1, 7);
  FAILS(weir_tensor_as_strided(cube, SHAPE(25), (int64_t[]){1}, 0, &view), WEIR_ERROR_INVALID,
        "buffer");
  FAILS(weir_tensor_as_strided(back, SHAPE(2), (int64_t[]){-13}, 0, &view), WEIR_ERROR_INVALID,
        "buffer");
  FAILS(weir_tensor_as_strided(cube, SHAPE(3), (int64_t[]){INT64_MIN}, 0, &view),
        WEIR_ERROR_INVALID, "");
  FAILS(weir_tensor_as_strided(cube, SHAPE(1), (int64_t[]){1}, INT64_MIN, &view),
        WEIR_ERROR_INVALID, "");
  FAILS(weir_tensor_as_strided(bare, 0, NULL, NULL, 0, &view), WEIR_ERROR_INVALID, "storage");
  RELEASE(back, bare);
}

Test(views, a_view_maps_its_own_first_element_and_outlives_its_tensor) {
  OK(weir_tensor_flip(cube, 0, &view));
  CHECK(weir_tensor_strides(view)[0] == -12 && weir_tensor_retain(view) == view);
  void *whole = NULL, *flipped = NULL;
  OK(weir_tensor_map(cube, WEIR_MAP_READ, &whole));
  RELEASE(cube, view);
  cube = NULL;
  OK(weir_tensor_map(view, WEIR_MAP_READ, &flipped));
  CHECK(flipped == (int16_t *)whole + 12 && *(int16_t *)flipped == 12);
}

Test(views, long_interleaved_views_do_not_overlap) {
  const int64_t count = 400000;
  weir_tensor *tensor = new_pattern(weir_cpu(), count, 1);
  weir_tensor *even = new_slice(tensor, 0, 0, count / 2, 2),
              *odd = new_slice(tensor, 0, 1, count, 4);
  weir_copy_explanation told = {.size = sizeof told};
  OK(weir_tensor_copy_explain(odd, even, weir_cpu(), NULL, &told));
  CHECK(told.temporary_bytes == 0);
  RELEASE(tensor, even, odd);
}
