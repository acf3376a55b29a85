#include "hold.h"
#include "random.h"
#include "soak.h"

enum { STEPS = 400, CHUNK = 512 * 1024, LIMIT = 8 * CHUNK, FIRST_HOLD_MS = 1000, STEP_US = 2000 };
enum { MOST_BLOCKS = 1024 };

#define MOST_STAGING (128 * MIB)
#define POOL_SLACK (64 * MIB) /* the driver's pool takes memory in large pieces */

static void add_pattern(uint32_t *sums, uint64_t seed) {
  static uint32_t values[CHUNK / sizeof(uint32_t)];
  pattern_fill(values, sizeof values, seed);
  for (int i = 0; i < LENGTH(values); i++) sums[i] += values[i];
}

void soak_run_ahead(void) {
  static uint32_t expected[CHUNK / sizeof(uint32_t)], actual[LENGTH(expected)];
  const weir_place places[] = {weir_cpu(), weir_pinned(), weir_cuda(0)};
  size_t limits[LENGTH(places)];
  for (int i = 0; i < LENGTH(places); i++) {
    MUST(weir_memory_trim(places[i]));
    limits[i] = stats_at(places[i]).limit;
    MUST(weir_memory_set_limit(places[i], LIMIT));
  }
  weir_context *slow;
  MUST(weir_context_create(weir_cuda(0), &slow));
  weir_tensor *sums = moved(patterned(weir_cpu(), WEIR_INT32, CHUNK, 0), weir_cuda(0), slow);
  add_pattern(expected, 0);
  MUST(weir_add(sums, sums, sums, slow)); /* a kernel's first launch would wait for the hold */
  add_pattern(expected, 0);

  hold *held = hold_context(slow, FIRST_HOLD_MS);
  int64_t free_at_start = (int64_t)gpu_free_bytes(0);
  for (uint64_t step = 1; step <= STEPS; step++) {
    gpu_delay(0, weir_stream_handle(weir_context_stream(slow)), STEP_US);
    weir_tensor *batch =
        moved(patterned(places[step % 2], WEIR_INT32, CHUNK, step), places[2], slow);
    MUST(weir_add(sums, sums, batch, slow));
    weir_tensor_release(batch);
    add_pattern(expected, step);
    REQUIRE(stats_at(weir_pinned()).staging <= MOST_STAGING, "staging passed its budget");
    REQUIRE(free_at_start - (int64_t)gpu_free_bytes(0) <= LIMIT + POOL_SLACK, "the device filled");
  }
  hold_release(held);
  MUST(weir_tensor_to_array(sums, actual, WEIR_INT32, LENGTH(actual), slow));
  REQUIRE(memcmp(actual, expected, sizeof actual) == 0, "the sums are wrong");
  weir_tensor_release(sums);
  weir_context_release(slow);

  REQUIRE(!gpu_can_hold() || stats_at(weir_pinned()).peak == LIMIT, "the host never got ahead");
  printf("a host sent %.0f MiB to a slow stream, under limits of %.0f MiB; peaks:",
         in_mib((int64_t)STEPS * CHUNK), in_mib(LIMIT));
  for (int i = 0; i < LENGTH(places); i++) {
    size_t peak = stats_at(places[i]).peak;
    printf(" %s %.1f MiB,", weir_place_name(places[i]).text, in_mib((int64_t)peak));
    REQUIRE(peak <= LIMIT, "that passes the limit");
    MUST(weir_memory_set_limit(places[i], limits[i]));
  }
  printf(" staging %.0f MiB\n", in_mib((int64_t)stats_at(weir_pinned()).staging));
}

static void round_trip(int64_t bytes) {
  weir_tensor *tensor = patterned(weir_cpu(), WEIR_UINT8, bytes, 1);
  tensor = moved(moved(tensor, weir_cuda(0), NULL), weir_cpu(), NULL);
  verify(tensor, bytes, 1);
  weir_tensor_release(tensor);
}

void soak_fill_device(void) {
  static weir_tensor *blocks[MOST_BLOCKS];
  weir_place gpu = weir_cuda(0);
  MUST(weir_memory_trim(gpu));
  size_t limit = stats_at(gpu).limit;
  int64_t free_at_start = (int64_t)gpu_free_bytes(0);
  MUST(weir_memory_set_limit(gpu, SIZE_MAX)); /* so that it is the driver that refuses */
  int count = 0;
  for (int64_t bytes = free_at_start / 4; bytes >= MIB;) {
    REQUIRE(count < MOST_BLOCKS, "the device never filled");
    weir_status status = weir_tensor_empty(WEIR_UINT8, 1, &bytes, gpu, &blocks[count]);
    REQUIRE(status == WEIR_OK || status == WEIR_ERROR_NO_MEMORY, "%s", weir_last_error());
    if (status == WEIR_OK)
      count++;
    else
      bytes /= 2;
  }
  printf("the device is full: %s\n", weir_last_error());
  REQUIRE(strstr(weir_last_error(), "bytes"), "the message gives no sizes");
  REQUIRE(held_at(gpu) > free_at_start / 10 * 9, "only %.0f MiB could be had",
          in_mib(held_at(gpu)));

  weir_tensor_release(blocks[0]);
  round_trip(32 * MIB); /* another size, so the released block must go back to the driver first */
  for (int i = 1; i < count; i++) weir_tensor_release(blocks[i]);
  MUST(weir_memory_set_limit(gpu, limit));
  MUST(weir_memory_trim(gpu));
  int64_t kept = free_at_start - (int64_t)gpu_free_bytes(0);
  printf("work went on after a release; %.0f MiB stayed taken after a trim\n", in_mib(kept));
  REQUIRE(kept <= POOL_SLACK, "trim didn't give the memory back");
}
