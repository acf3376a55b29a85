#include "guest.h"

#include "random.h"

void expect_status(const char *file, int line, const char *call, weir_status status,
                   weir_status expected, const char *text) {
  if (status != expected || !strstr(weir_last_error(), text))
    give_up(file, line, call, status == WEIR_OK ? "succeeded" : weir_last_error());
}

__attribute__((noreturn)) static void skip(const char *reason) {
  (void)fprintf(stderr, "%s\n", reason);
  _exit(SKIPPED);
}

void need_gpu(void) {
  const char *required = getenv("WEIR_REQUIRE_GPU");
  if (required && strcmp(required, "1") == 0) OK(weir_place_check(weir_cuda(0)));
  if (weir_place_check(weir_cuda(0)) != WEIR_OK) skip(weir_last_error());
}

void need_plain_allocator(void) {
#ifdef SANITIZED
  skip("a sanitizer's allocator doesn't allow this");
#endif
}

weir_context *new_context(weir_place place) {
  weir_context *ctx = NULL;
  OK(weir_context_create(place, &ctx));
  return ctx;
}

weir_tensor *new_pattern(weir_place place, int64_t bytes, uint64_t seed) {
  void *data = malloc((size_t)bytes);
  EXPECT(data);
  pattern_fill(data, (size_t)bytes, seed);
  weir_tensor *tensor = NULL;
  OK(weir_tensor_create(WEIR_UINT8, &tensor));
  OK(weir_tensor_from_array(tensor, data, WEIR_UINT8, 1, &bytes, place, NULL));
  free(data);
  return tensor;
}

bool holds_pattern(const weir_tensor *tensor, uint64_t seed) {
  int64_t count = weir_tensor_numel(tensor);
  void *data = malloc((size_t)count);
  EXPECT(data);
  OK(weir_tensor_to_array(tensor, data, WEIR_UINT8, count, NULL));
  bool same = pattern_mismatch(data, (size_t)count, seed) < 0;
  free(data);
  return same;
}

void round_trip(weir_place place, weir_context *ctx) {
  weir_tensor *src = new_pattern(weir_cpu(), LARGE, 1), *dst = NULL;
  OK(weir_tensor_create(WEIR_FLOAT16, &dst));
  OK(weir_tensor_copy_from(dst, src, place, ctx));
  EXPECT(holds_pattern(dst, 1));
  weir_tensor_release(src);
  weir_tensor_release(dst);
}
