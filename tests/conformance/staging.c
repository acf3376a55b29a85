/* Pageable transfers, and the bounded slots that they share. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "check.h"

TestSuite(staging, .timeout = TIMEOUT);

static void round_trip(int64_t bytes, weir_context *ctx) {
  weir_tensor *tensor = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(bytes));
  write_pattern(tensor, (uint64_t)bytes, ctx);
  CHECK_PATTERN(tensor, (uint64_t)bytes, ctx);
  RELEASE(tensor);
}

TestOnGpu(staging, is_bounded_with_any_number_of_threads) {
  for (int threads = 0; threads < 3; threads++) {
    OK(weir_set_num_threads(threads));
    round_trip((threads == 0 ? 150 : 20) * MIB + 1, NULL);
    weir_memory_stats stats = stats_of(weir_pinned());
    CHECK(stats.staging > 0 && stats.staging <= (size_t)(128 * MIB), "%zu", stats.staging);
    CHECK(stats.peak == 0, "%zu pinned bytes were taken outside the slots", stats.peak);
  }
  OK(weir_memory_trim(weir_pinned()));
  CHECK(stats_of(weir_pinned()).staging == 0);
  round_trip(MIB, NULL);
}

TestOnGpu(staging, many_small_uploads_behind_a_busy_stream) {
  enum { UPLOADS = 3000 };
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *all = new_tensor(WEIR_INT32, weir_cuda(0), SHAPE(UPLOADS));
  hold *held = hold_context(ctx, HOLD_BRIEF_MS);
  for (int32_t i = 0; i < UPLOADS; i++) {
    weir_tensor *one = new_slice(all, 0, i, i + 1, 1);
    OK(weir_tensor_from_array(one, &i, WEIR_INT32, SHAPE(1), weir_cuda(0), ctx));
    RELEASE(one);
  }
  int32_t values[UPLOADS];
  OK(weir_tensor_to_array(all, values, WEIR_INT32, UPLOADS, NULL));
  for (int i = 0; i < UPLOADS; i++) CHECK(values[i] == i, "value %d is %d", i, values[i]);
  hold_release(held);
  RELEASE(all);
  weir_context_release(ctx);
}

typedef struct stalled {
  weir_context *ctx;
  hold *held;
  weir_tensor *host, *device;
  pthread_t thread;
  weir_status status;
  bool uploads;
} stalled;

static void *transfer(void *argument) {
  stalled *work = argument;
  work->status = work->uploads ? copy_in_place(work->device, work->host, work->ctx)
                               : copy_in_place(work->host, work->device, work->ctx);
  return NULL;
}

static void wait_until_slots_settle(void) {
  size_t before;
  do {
    before = stats_of(weir_pinned()).staging;
    sleep_ms(150);
  } while (stats_of(weir_pinned()).staging != before);
}

/* Together the stalled transfers are larger than all the slots. */
static void check_no_starvation(int count, int64_t bytes) {
  stalled works[8];
  weir_context *free_context = new_context(weir_cuda(0));
  weir_tensor *on_host = new_pattern(weir_cpu(), bytes, 1);
  weir_tensor *on_device = count > 1 ? new_pattern(weir_cuda(0), bytes, 1) : NULL;
  for (int i = 0; i < count; i++) {
    bool uploads = i % 3 != 2;
    weir_tensor *dst = new_tensor(WEIR_UINT8, uploads ? weir_cuda(0) : weir_cpu(), SHAPE(bytes));
    works[i] = (stalled){.ctx = new_context(weir_cuda(0)),
                         .host = uploads ? on_host : dst,
                         .device = uploads ? dst : on_device,
                         .uploads = uploads};
  }
  for (int i = 0; i < count; i++) {
    works[i].held = hold_context(works[i].ctx, HOLD_LONG_MS);
    CHECK(pthread_create(&works[i].thread, NULL, transfer, &works[i]) == 0);
  }
  wait_until_slots_settle();
  round_trip(4, free_context);
  round_trip(12 * MIB, free_context);
  weir_tensor *host_copy = new_pattern(weir_cpu(), 12 * MIB, 2);
  CHECK(maps_to_pattern(host_copy, 2));
  CHECK(stats_of(weir_pinned()).staging <= (size_t)(128 * MIB));
  for (int i = 0; i < count; i++) CHECK_HELD(works[i].held);

  for (int i = 0; i < count; i++) hold_release(works[i].held);
  for (int i = 0; i < count; i++) {
    CHECK(pthread_join(works[i].thread, NULL) == 0 && works[i].status == WEIR_OK);
    weir_tensor *dst = works[i].uploads ? works[i].device : works[i].host;
    CHECK_PATTERN(dst, 1, NULL);
    RELEASE(dst);
    weir_context_release(works[i].ctx);
  }
  RELEASE(on_host, on_device, host_copy);
  weir_context_release(free_context);
}

TestOnGpu(staging, one_stalled_context_starves_no_other) { check_no_starvation(1, 136 * MIB); }
Test(staging, several_stalled_contexts_starve_no_other) {
  /* Streams share 8 hardware queues by default, where a held one would stall its neighbours. */
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  need_gpu();
  check_no_starvation(7, 36 * MIB);
}

/* Such a download is cut where the huge pages end, wherever the array starts. */
TestOnGpu(staging, downloads_into_untouched_memory) {
  enum { LENGTH = 9 * MIB + 3, SPARE = 4 * MIB };
  weir_tensor *src = new_pattern(weir_cuda(0), LENGTH, 1);
  uint8_t *expected = checked_malloc(LENGTH);
  pattern_fill(expected, LENGTH, 1);
  const int64_t offsets[] = {0, 64, MIB + 2, 2 * MIB - 2};
  for (int i = 0; i < 2 * COUNT(offsets); i++) {
    int width = 1 + i % 2;
    char *pages =
        mmap(NULL, 2 * LENGTH + SPARE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    uint8_t *array = (uint8_t *)pages + -(uintptr_t)pages % (2 * MIB) + offsets[i / 2];
    OK(weir_tensor_to_array(src, array, width == 1 ? WEIR_UINT8 : WEIR_UINT16, LENGTH, NULL));
    for (int64_t at = 0; at < LENGTH; at++) CHECK(array[at * width] == expected[at], "case %d", i);
    CHECK(munmap(pages, 2 * LENGTH + SPARE) == 0);
  }
  free(expected);
  RELEASE(src);
}
