/* Places, contexts and worker threads. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "check.h"

TestSuite(contexts, .timeout = TIMEOUT);

Test(contexts, places_parse_as_people_type_them) {
  const struct {
    const char *text, *name;
  } good[] = {{"cpu", "cpu"},
              {" Pinned ", "pinned"},
              {"cuda", "cuda:0"},
              {"CUDA:0", "cuda:0"},
              {"gpu:12", "cuda:12"}};
  weir_place place;
  for (int i = 0; i < COUNT(good); i++) {
    OK(weir_place_parse(good[i].text, &place));
    CHECK(strcmp(NAME(place), good[i].name) == 0, "%s gave %s", good[i].text, NAME(place));
  }
  const char *bad[] = {"tpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"};
  for (int i = 0; i < COUNT(bad); i++)
    FAILS(weir_place_parse(bad[i], &place), WEIR_ERROR_INVALID, bad[i]);
  FAILS(weir_place_parse(NULL, &place), WEIR_ERROR_INVALID, "NULL");
}

Test(contexts, bad_input) {
  weir_context *ctx = NULL;
  FAILS(weir_context_create((weir_place){(weir_place_kind)9, 0}, &ctx), WEIR_ERROR_INVALID, "9");
  FAILS(weir_context_create(weir_cpu(), NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_context_create_on(NULL, &ctx), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_context_synchronize(NULL), WEIR_ERROR_INVALID, "NULL");
  CHECK(!ctx);
  weir_context_release(NULL);
}

TestOnGpu(contexts, a_gpu_that_is_not_there) {
  weir_place absent = weir_cuda(weir_device_count());
  weir_context *ctx = NULL;
  weir_tensor *tensor = NULL;
  FAILS(weir_place_check(absent), WEIR_ERROR_NO_DEVICE, NAME(absent));
  FAILS(weir_context_create(absent, &ctx), WEIR_ERROR_NO_DEVICE, NAME(absent));
  FAILS(weir_tensor_empty(WEIR_UINT8, SHAPE(1), absent, &tensor), WEIR_ERROR_NO_DEVICE,
        NAME(absent));
  CHECK(weir_context_create(weir_cuda(-1), &ctx) != WEIR_OK && strstr(weir_last_error(), "-1"));
  CHECK(!ctx && !tensor);
  ctx = new_context(weir_pinned());
  CHECK(weir_place_equal(weir_context_place(ctx), weir_cpu()));
  FAILS(weir_context_set_current(weir_cuda(0), ctx), WEIR_ERROR_INVALID, "cuda:0", "cpu");
  weir_context_release(ctx);
}

static void *current_context(void *place) {
  weir_context *ctx = NULL;
  return weir_context_current(*(weir_place *)place, &ctx) == WEIR_OK ? ctx : NULL;
}

TestOnCpuAndGpu(contexts, null_stands_for_the_threads_current_context) {
  weir_context *fallback = NULL, *own = new_context(place);
  OK(weir_context_default(place, &fallback));
  CHECK(current_context(&place) == fallback && own != fallback);
  weir_tensor *src = new_pattern(place, MIB, 1), *dst = new_pattern(place, MIB, 2);

  OK(weir_context_set_current(place, own));
  weir_context_release(own);
  CHECK(current_context(&place) == own);
  pthread_t thread;
  void *elsewhere = NULL;
  CHECK(pthread_create(&thread, NULL, current_context, &place) == 0);
  CHECK(pthread_join(thread, &elsewhere) == 0 && elsewhere == fallback);

  hold *held = hold_context(fallback, HOLD_LONG_MS);
  OK(copy_in_place(dst, src, NULL));
  CHECK_PATTERN(dst, 1, NULL);
  CHECK_HELD(held);
  hold_release(held);
  OK(weir_context_set_current(place, NULL));
  CHECK(current_context(&place) == fallback);
  OK(weir_context_synchronize(fallback));
  RELEASE(src, dst);
}

static weir_context *borrowing_context(void *raw) {
  weir_stream *stream = NULL;
  weir_context *ctx = NULL;
  OK(weir_stream_borrow(weir_cuda(0), raw, &stream));
  OK(weir_context_create_on(stream, &ctx));
  weir_stream_release(stream);
  CHECK(raw_stream(ctx) == raw);
  return ctx;
}

TestOnGpu(contexts, borrowed_streams) {
  void *raws[] = {gpu_stream_create(0), NULL};
  for (int i = 0; i < COUNT(raws); i++) {
    weir_context *ctx = borrowing_context(raws[i]);
    weir_tensor *src = new_pattern(weir_cuda(0), MIB, 1), *dst = new_pattern(weir_pinned(), MIB, 2);
    void *bytes = NULL;
    OK(weir_tensor_map(dst, WEIR_MAP_READ, &bytes));
    OK(weir_tensor_unmap(dst));
    gpu_delay(0, raws[i], 5000);
    OK(copy_in_place(dst, src, ctx));
    weir_context_release(ctx);
    /* The copy ran on that very stream, and weir didn't destroy it. */
    gpu_stream_synchronize(0, raws[i]);
    CHECK(pattern_mismatch(bytes, MIB, 1) < 0);
    RELEASE(src, dst);
  }
  gpu_stream_destroy(0, raws[0]);
  weir_stream *stream = NULL;
  void *per_thread = (void *)2;
  FAILS(weir_stream_borrow(weir_cuda(0), per_thread, &stream), WEIR_ERROR_INVALID, "thread");
}

TestOnGpu(contexts, a_borrowed_stream_may_go_before_its_tensors) {
  weir_tensor *src = new_pattern(weir_cuda(0), MIB, 1), *dst = new_unallocated(WEIR_DTYPE_NONE);
  void *raw = gpu_stream_create(0);
  weir_context *gone = borrowing_context(raw);
  hold *held = hold_context(gone, HOLD_BRIEF_MS);
  OK(weir_tensor_copy_from(dst, src, weir_cuda(0), gone));
  weir_context_release(gone);
  gpu_stream_destroy(0, raw);
  RELEASE(src);

  /* This stream may have the same handle, and must wait all the same. */
  raw = gpu_stream_create(0);
  weir_context *next = borrowing_context(raw);
  CHECK_PATTERN(dst, 1, next);
  weir_context_release(next);
  gpu_stream_destroy(0, raw);
  RELEASE(dst);
  OK(weir_memory_trim(weir_cuda(0)));
  hold_release(held);
}

enum { VISITS = 1003, GRAIN = 10 };

static void visit(void *state, int64_t begin, int64_t end) {
  atomic_int *visits = state;
  bool whole_range = begin % GRAIN == 0 && (end == begin + GRAIN || end == VISITS);
  for (int64_t i = begin; i < end; i++) visits[i] += whole_range;
}

Test(contexts, a_parallel_loop_visits_each_range_once) {
  int cores = weir_num_threads();
  for (int cap = 3; cap >= 0; cap--) {
    OK(weir_set_num_threads(cap));
    CHECK(weir_num_threads() >= 1 &&
          (cap ? weir_num_threads() <= cap : weir_num_threads() == cores));
    atomic_int visits[VISITS] = {0};
    weir_parallel_for(VISITS, GRAIN, visit, visits);
    weir_parallel_for(0, GRAIN, visit, visits);
    for (int i = 0; i < VISITS; i++) CHECK(visits[i] == 1, "index %d with cap %d", i, cap);
  }
  FAILS(weir_set_num_threads(-3), WEIR_ERROR_INVALID, "-3");
  FAILS(weir_set_num_threads(WEIR_MAX_THREADS + 1), WEIR_ERROR_INVALID, "257");
}

Test(contexts, dtypes_parse_as_people_type_them) {
  weir_dtype dtype;
  for (int known = WEIR_BOOL; known < WEIR_DTYPE_COUNT; known++) {
    OK(weir_dtype_parse(weir_dtype_name((weir_dtype)known), &dtype));
    CHECK((int)dtype == known);
  }
  OK(weir_dtype_parse(" BFloat16 ", &dtype));
  CHECK(dtype == WEIR_BFLOAT16);
  FAILS(weir_dtype_parse("float", &dtype), WEIR_ERROR_INVALID, "ambiguous", "float32", "float64");
  FAILS(weir_dtype_parse("a_name_too_long_for_any", &dtype), WEIR_ERROR_INVALID, "too_long");
}
