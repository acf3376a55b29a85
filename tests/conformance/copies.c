/* CopyFrom: its routes, what becomes of `dst`, the context rule, the helpers and explain. */
#include <inttypes.h>
#include <string.h>

#include "check.h"

TestSuite(copies, .timeout = TIMEOUT);

TestOnCpuAndGpu(copies, every_route_and_size) {
  static const int64_t sizes[] = {0, 1, 4, 4097, 64 * KIB, MIB - 1, 2 * MIB + 1, 9 * MIB + 3};
  weir_place places[MAX_PLACES];
  int count = places_up_to(place, places);
  for (int i = 0; i < count * count * COUNT(sizes); i++) {
    weir_place to = places[i % count], from = places[i / count % count];
    int64_t bytes = sizes[i / count / count];
    describe_case("%" PRId64 " bytes from %s to %s", bytes, NAME(from), NAME(to));
    weir_tensor *src = new_pattern(from, bytes, (uint64_t)i), *dst = new_unallocated(WEIR_UINT8);
    OK(weir_tensor_copy_from(dst, src, to, NULL));
    RELEASE(src);
    CHECK(weir_place_equal(weir_tensor_place(dst), to) && weir_tensor_numel(dst) == bytes);
    CHECK_PATTERN(dst, (uint64_t)i, NULL);
    RELEASE(dst);
  }
}

static weir_tensor *new_matrix(weir_place place) {
  weir_tensor *matrix = new_unallocated(WEIR_DTYPE_NONE);
  OK(weir_tensor_from_array(matrix, (int32_t[]){1, 2, 3, 4, 5, 6}, WEIR_INT32, SHAPE(2, 3), place,
                            NULL));
  return matrix;
}

static bool holds(const weir_tensor *tensor, const double expected[6]) {
  double actual[6];
  OK(weir_tensor_to_array(tensor, actual, WEIR_FLOAT64, 6, NULL));
  for (int i = 0; i < 6; i++)
    if (actual[i] != expected[i]) return false;
  return true;
}

TestOnCpuAndGpu(copies, dst_gets_storage_or_is_written_in_place) {
  weir_tensor *matrix = new_matrix(weir_cpu()), *turned = NULL, *alias = NULL;
  OK(weir_tensor_permute(matrix, 2, (int[]){1, 0}, &turned));

  weir_tensor *plain = new_unallocated(WEIR_DTYPE_NONE), *half = new_unallocated(WEIR_FLOAT16);
  CHECK(!weir_tensor_has_storage(plain) && weir_tensor_numel(plain) == 0);
  OK(weir_tensor_copy_from(plain, turned, place, NULL));
  OK(weir_tensor_copy_from(half, turned, place, NULL));
  CHECK(weir_tensor_dtype(plain) == WEIR_INT32 && weir_tensor_dtype(half) == WEIR_FLOAT16);
  CHECK(weir_tensor_is_contiguous(plain) && weir_tensor_shape(plain)[0] == 3);
  CHECK(holds(plain, (double[]){1, 4, 2, 5, 3, 6}) && holds(half, (double[]){1, 4, 2, 5, 3, 6}));

  OK(weir_tensor_flip(half, 0, &alias));
  OK(weir_tensor_copy_from(alias, turned, place, NULL));
  CHECK(holds(half, (double[]){3, 6, 2, 5, 1, 4}));
  RELEASE(alias);

  /* With its view gone it is the sole user again, and it keeps its dtype. */
  OK(weir_tensor_copy_from(half, matrix, place, NULL));
  CHECK(weir_tensor_shape(half)[0] == 2 && weir_tensor_dtype(half) == WEIR_FLOAT16);
  CHECK(holds(half, (double[]){1, 2, 3, 4, 5, 6}));
  RELEASE(matrix, turned, plain, half);
}

TestOnCpuAndGpu(copies, pending_work_does_not_keep_dst_from_new_storage) {
  weir_context *ctx = new_context(place), *other = new_context(place);
  weir_tensor *dst = new_pattern(place, MIB, 1), *reader = new_pattern(place, MIB, 2);
  weir_tensor *src = new_pattern(place, MIB - 1, 3);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(copy_in_place(reader, dst, ctx));
  OK(copy_in_place(dst, src, other));
  CHECK_PATTERN(dst, 3, other);
  CHECK_HELD(held);
  hold_release(held);
  CHECK_PATTERN(reader, 1, other);
  RELEASE(dst, reader, src);
  weir_context_release(ctx);
  weir_context_release(other);
}

TestOnGpu(copies, a_copy_onto_itself_moves_a_tensor) {
  weir_place places[MAX_PLACES];
  int count = all_places(places);
  weir_tensor *tensor = new_pattern(weir_cpu(), 3 * MIB, 1);
  for (int i = 0; i < 2 * count * count; i++) {
    weir_place to = places[i % 2 ? i / 2 % count : i / 2 / count];
    OK(weir_tensor_copy_from(tensor, tensor, to, NULL));
    CHECK(weir_place_equal(weir_tensor_place(tensor), to));
  }
  CHECK_PATTERN(tensor, 1, NULL);
  RELEASE(tensor);
  for (int i = 0; i < count; i++) CHECK(stats_of(places[i]).in_use == 0);
}

static void check_keeps_its_storage(weir_tensor *dst, weir_place place) {
  weir_tensor *longer = new_pattern(weir_cpu(), 41, 2), *alike = new_pattern(weir_cpu(), 37, 2);
  write_pattern(dst, 1, NULL);
  FAILS(copy_in_place(dst, longer, NULL), WEIR_ERROR_INVALID, "37", "41");
  if (place.kind == WEIR_PLACE_CUDA)
    FAILS(weir_tensor_copy_from(dst, alike, place, NULL), WEIR_ERROR_INVALID, "cpu", "cuda:0");
  CHECK(weir_tensor_numel(dst) == 37 && weir_tensor_place(dst).kind == WEIR_PLACE_CPU);
  CHECK_PATTERN(dst, 1, NULL);
  RELEASE(longer, alike);
}

TestOnCpuAndGpu(copies, an_alias_is_never_detached) {
  weir_tensor *base = new_pattern(weir_cpu(), 37, 1), *view = new_slice(base, 0, 0, 37, 1);
  describe_case("viewed");
  check_keeps_its_storage(base, place);
  describe_case("a view");
  check_keeps_its_storage(view, place);
  RELEASE(view);

  describe_case("mapped");
  void *data = NULL;
  OK(weir_tensor_map(base, WEIR_MAP_WRITE, &data));
  check_keeps_its_storage(base, place);
  OK(weir_tensor_unmap(base));

  describe_case("wrapped");
  char outside[37];
  weir_tensor *wrapped = NULL;
  OK(weir_tensor_wrap(outside, WEIR_UINT8, SHAPE(37), NULL, weir_cpu(), NULL, &wrapped));
  check_keeps_its_storage(wrapped, place);
  RELEASE(base, wrapped);
}

TestOnCpuAndGpu(copies, dst_must_not_overlap_itself) {
  weir_tensor *base = new_pattern(place, 64, 1), *src = new_tensor(WEIR_UINT8, place, SHAPE(4, 4));
  const int64_t strides[][2] = {{0, 1}, {4, 0}, {1, 1}, {3, 1}, {-2, 3}};
  for (int i = 0; i < COUNT(strides); i++) {
    weir_tensor *dst = NULL;
    OK(weir_tensor_as_strided(base, SHAPE(4, 4), strides[i], 16, &dst));
    FAILS(copy_in_place(dst, src, NULL), WEIR_ERROR_INVALID, "overlap");
    RELEASE(dst);
  }
  CHECK_PATTERN(base, 1, NULL);
  RELEASE(base, src);
}

TestOnGpu(copies, the_context_rule) {
  weir_context *cpu = new_context(weir_cpu()), *gpu = new_context(weir_cuda(0));
  weir_place places[] = {weir_cpu(), weir_pinned(), weir_cuda(0)};
  for (int i = 0; i < 9; i++) {
    weir_place to = places[i % 3], from = places[i / 3];
    describe_case("%s to %s", NAME(from), NAME(to));
    weir_tensor *src = new_pattern(from, MIB, 1), *dst = new_pattern(to, MIB, 2);
    weir_tensor *fresh = new_unallocated(WEIR_DTYPE_NONE);
    if (context_place_for(to, from).kind == WEIR_PLACE_CUDA) {
      FAILS(copy_in_place(dst, src, cpu), WEIR_ERROR_INVALID, "cuda:0");
      FAILS(weir_tensor_copy_from(fresh, src, to, cpu), WEIR_ERROR_INVALID, "cuda:0");
      CHECK(!weir_tensor_has_storage(fresh) && weir_tensor_dtype(fresh) == WEIR_DTYPE_NONE);
      CHECK_PATTERN(dst, 2, NULL);
    } else {
      OK(weir_tensor_copy_from(fresh, src, to, cpu));
      CHECK_PATTERN(fresh, 1, cpu);
    }
    OK(copy_in_place(dst, src, gpu));
    CHECK_PATTERN(dst, 1, gpu);
    RELEASE(src, dst, fresh);
  }
  weir_context_release(cpu);
  weir_context_release(gpu);
}

TestOnCpuAndGpu(copies, helpers_and_bad_input) {
  weir_tensor *matrix = new_matrix(place), *scalar = new_unallocated(WEIR_FLOAT32);
  double values[7] = {0};
  FAILS(weir_tensor_item(scalar, values, WEIR_FLOAT64, NULL), WEIR_ERROR_INVALID, "storage");
  FAILS(copy_in_place(matrix, scalar, NULL), WEIR_ERROR_INVALID, "storage");
  OK(weir_tensor_from_array(scalar, &(int8_t){-7}, WEIR_INT8, 0, NULL, place, NULL));
  OK(weir_tensor_item(scalar, values, WEIR_FLOAT64, NULL));
  CHECK(values[0] == -7 && weir_tensor_rank(scalar) == 0 && weir_tensor_numel(scalar) == 1);

  FAILS(weir_tensor_item(matrix, values, WEIR_FLOAT64, NULL), WEIR_ERROR_INVALID, "6");
  FAILS(weir_tensor_to_array(matrix, values, WEIR_FLOAT64, 7, NULL), WEIR_ERROR_INVALID, "6", "7");
  FAILS(weir_tensor_to_array(matrix, NULL, WEIR_FLOAT64, 6, NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_tensor_from_array(matrix, NULL, WEIR_INT32, SHAPE(2, 3), place, NULL),
        WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_tensor_from_array(matrix, values, WEIR_INT32, SHAPE(2, -3), place, NULL),
        WEIR_ERROR_INVALID, "-3");
  FAILS(weir_tensor_copy_from(NULL, matrix, place, NULL), WEIR_ERROR_INVALID, "dst", "NULL");
  FAILS(weir_tensor_copy_from(matrix, NULL, place, NULL), WEIR_ERROR_INVALID, "src", "NULL");
  FAILS(weir_tensor_copy_from(matrix, scalar, (weir_place){(weir_place_kind)9, 0}, NULL),
        WEIR_ERROR_INVALID, "9");
  CHECK(values[0] == -7 && holds(matrix, (double[]){1, 2, 3, 4, 5, 6}));
  RELEASE(matrix, scalar);
}

static weir_copy_explanation explain(const weir_tensor *dst, const weir_tensor *src,
                                     weir_place place) {
  weir_copy_explanation told = {.size = sizeof told};
  OK(weir_tensor_copy_explain(dst, src, place, NULL, &told));
  return told;
}

TestOnGpu(copies, explain_names_each_route) {
  static const char *const routes[3][3] = {{"host", "host", "staged upload"},
                                           {"host", "host", "pinned upload"},
                                           {"staged download", "pinned download", "device"}};
  weir_place places[] = {weir_cpu(), weir_pinned(), weir_cuda(0)};
  for (int i = 0; i < 9; i++) {
    weir_place to = places[i % 3], from = places[i / 3];
    const char *route = routes[i / 3][i % 3];
    describe_case("%s to %s", NAME(from), NAME(to));
    weir_tensor *src = new_tensor(WEIR_FLOAT32, from, SHAPE(MIB));
    weir_tensor *same = new_unallocated(WEIR_DTYPE_NONE), *half = new_unallocated(WEIR_BFLOAT16);
    weir_tensor *wide = new_unallocated(WEIR_FLOAT64);
    weir_copy_explanation told = explain(same, src, to);
    bool crosses = strchr(route, ' ') != NULL, staged = strstr(route, "staged") != NULL;
    CHECK(strcmp(told.route, route) == 0, "%s", told.route);
    CHECK(told.link_bytes == (crosses ? 4 * MIB : 0) && told.temporary_bytes == 0);
    CHECK(told.allocates && told.blocks == staged && !weir_tensor_has_storage(same));
    if (staged) {
      CHECK(explain(half, src, to).link_bytes == 2 * MIB);
      CHECK(explain(wide, src, to).link_bytes == 4 * MIB);
    }
    RELEASE(src, same, half, wide);
  }
}

TestOnCpuAndGpu(copies, explain_sees_overlap_emptiness_and_errors) {
  weir_tensor *base = new_pattern(place, 1000, 1), *empty = new_slice(base, 0, 0, 0, 1);
  weir_tensor *low = new_slice(base, 0, 0, 500, 1), *high = new_slice(base, 0, 500, 1000, 1);
  weir_tensor *middle = new_slice(base, 0, 749, 249, -1);
  CHECK(explain(low, high, place).temporary_bytes == 0 && !explain(low, high, place).allocates);
  CHECK(explain(low, middle, place).temporary_bytes == 500);
  CHECK(strcmp(explain(empty, empty, place).route, "none") == 0);
  weir_copy_explanation told = {.size = sizeof told}, unsized = {0};
  FAILS(weir_tensor_copy_explain(low, base, place, NULL, &told), WEIR_ERROR_INVALID, "500", "1000");
  FAILS(weir_tensor_copy_explain(low, high, place, NULL, &unsized), WEIR_ERROR_INVALID, "size");
  CHECK_PATTERN(base, 1, NULL);
  RELEASE(base, empty, low, high, middle);
}

/* An upload of one word travels inside its command. */
TestOnGpu(copies, any_word_goes_there_and_back) {
  const uint32_t words[] = {0, UINT32_MAX, 0x7fd5a3c9, 0x7fd5a3c9, 0x01020304};
  weir_tensor *device = new_unallocated(WEIR_UINT32);
  for (int i = 0; i < 100 * COUNT(words); i++) {
    uint32_t sent = words[i % COUNT(words)], received = ~sent;
    OK(weir_tensor_from_array(device, &sent, WEIR_UINT32, 0, NULL, weir_cuda(0), NULL));
    OK(weir_tensor_item(device, &received, WEIR_UINT32, NULL));
    CHECK(received == sent, "step %d", i);
  }
  RELEASE(device);
}
