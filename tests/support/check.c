#include "check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char current_case[1024];

void describe_case(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(current_case, sizeof current_case, format, arguments);
  va_end(arguments);
}

void check_failed(const char *file, int line, const char *condition, const char *format, ...) {
  char detail[1024];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(detail, sizeof detail, format, arguments);
  va_end(arguments);
  cr_assert_fail("%s:%d: %s: %s%s%s", file, line, condition, detail,
                 current_case[0] ? "\n  case: " : "", current_case);
  abort();
}

void check_status(const char *file, int line, const char *call, weir_status status,
                  weir_status expected, const char *const *texts) {
  const char *message = status == WEIR_OK ? "" : weir_last_error();
  if (status != expected)
    check_failed(file, line, call, "gave %s, not %s: %s", weir_status_name(status),
                 weir_status_name(expected), message);
  for (; *texts; texts++)
    if (!message[0] || !strcasestr(message, *texts))
      check_failed(file, line, call, "the message \"%s\" lacks \"%s\"", message, *texts);
}

static size_t bytes_of(const weir_tensor *tensor) {
  return (size_t)weir_tensor_numel(tensor) * weir_dtype_size(weir_tensor_dtype(tensor));
}

void check_pattern(const char *file, int line, const weir_tensor *tensor, uint64_t seed,
                   weir_context *ctx) {
  unsigned char *data = checked_malloc(bytes_of(tensor));
  weir_status status =
      weir_tensor_to_array(tensor, data, weir_tensor_dtype(tensor), weir_tensor_numel(tensor), ctx);
  check_status(file, line, "reading the tensor", status, WEIR_OK, (const char *[]){NULL});
  int64_t at = pattern_mismatch(data, bytes_of(tensor), seed);
  int found = at < 0 ? 0 : data[at];
  free(data);
  if (at >= 0)
    check_failed(file, line, "wrong data", "byte %" PRId64 " of %zu is 0x%02x", at,
                 bytes_of(tensor), found);
}

void need_gpu(void) {
  if (weir_place_check(weir_cuda(0)) == WEIR_OK) return;
  const char *required = getenv("WEIR_REQUIRE_GPU");
  if (required && strcmp(required, "1") == 0)
    cr_assert_fail("WEIR_REQUIRE_GPU is 1, but %s", weir_last_error());
  cr_skip_test("%s", weir_last_error());
}

int all_places(weir_place places[MAX_PLACES]) {
  need_gpu();
  places[0] = weir_cpu();
  places[1] = weir_pinned();
  places[2] = weir_cuda(0);
  places[3] = weir_cuda(1);
  return gpu_is_simulated() && weir_device_count() > 1 ? 4 : 3;
}

int places_up_to(weir_place place, weir_place places[MAX_PLACES]) {
  places[0] = weir_cpu();
  return place.kind == WEIR_PLACE_CPU ? 1 : all_places(places);
}

weir_place context_place_for(weir_place dst, weir_place src) {
  return dst.kind == WEIR_PLACE_CUDA ? dst : src.kind == WEIR_PLACE_CUDA ? src : weir_cpu();
}

weir_context *new_context(weir_place place) {
  weir_context *ctx = NULL;
  OK(weir_context_create(place, &ctx));
  return ctx;
}

weir_tensor *new_tensor(weir_dtype dtype, weir_place place, int rank, const int64_t *shape) {
  weir_tensor *tensor = NULL;
  OK(weir_tensor_empty(dtype, rank, shape, place, &tensor));
  return tensor;
}

weir_tensor *new_unallocated(weir_dtype dtype) {
  weir_tensor *tensor = NULL;
  OK(weir_tensor_create(dtype, &tensor));
  return tensor;
}

weir_tensor *new_pattern(weir_place place, int64_t bytes, uint64_t seed) {
  weir_tensor *tensor = new_tensor(WEIR_UINT8, place, SHAPE(bytes));
  weir_context *ctx = NULL;
  OK(weir_context_default(place, &ctx));
  write_pattern(tensor, seed, ctx);
  OK(weir_context_synchronize(ctx));
  return tensor;
}

weir_tensor *new_slice(const weir_tensor *tensor, int axis, int64_t start, int64_t stop,
                       int64_t step) {
  weir_tensor *view = NULL;
  OK(weir_tensor_slice(tensor, axis, start, stop, step, &view));
  return view;
}

void write_pattern(weir_tensor *tensor, uint64_t seed, weir_context *ctx) {
  void *data = checked_malloc(bytes_of(tensor));
  pattern_fill(data, bytes_of(tensor), seed);
  OK(weir_tensor_from_array(tensor, data, weir_tensor_dtype(tensor), weir_tensor_rank(tensor),
                            weir_tensor_shape(tensor), weir_tensor_place(tensor), ctx));
  free(data);
}

weir_status copy_in_place(weir_tensor *dst, const weir_tensor *src, weir_context *ctx) {
  return weir_tensor_copy_from(dst, src, weir_tensor_place(dst), ctx);
}

bool maps_to_pattern(weir_tensor *tensor, uint64_t seed) {
  void *data = NULL;
  OK(weir_tensor_map(tensor, WEIR_MAP_READ, &data));
  bool matches = pattern_mismatch(data, bytes_of(tensor), seed) < 0;
  OK(weir_tensor_unmap(tensor));
  return matches;
}

void *raw_stream(const weir_context *ctx) { return weir_stream_handle(weir_context_stream(ctx)); }

weir_memory_stats stats_of(weir_place place) {
  weir_memory_stats stats = {.size = sizeof stats};
  OK(weir_memory_get_stats(place, &stats));
  return stats;
}

size_t held_bytes(weir_place place) {
  weir_memory_stats stats = stats_of(place);
  return stats.in_use + stats.cached;
}

void *checked_malloc(size_t bytes) {
  void *data = malloc(bytes > 0 ? bytes : 1);
  CHECK(data != NULL, "no memory for %zu bytes", bytes);
  return data;
}

void release_tensors(weir_tensor *const *tensors, int count) {
  for (int i = 0; i < count; i++) weir_tensor_release(tensors[i]);
}
