/* How weir uses CUDA's pools beside a neighbour, and how it does without them, on the simulator. */
#include <pthread.h>

#include "alloc/heap.h"
#include "check.h"
#include "sim.h"

TestSuite(pools, .timeout = TIMEOUT);

#define LARGE (1200 * MIB) /* Two of these don't fit on a simulated GPU. */

static void *neighbour_gets_memory_soon(void) {
  void *theirs = NULL;
  for (int waited = 0; waited < HOLD_LONG_MS && !(theirs = sim_try_malloc(0, LARGE)); waited++)
    sleep_ms(1);
  CHECK(theirs != NULL);
  return theirs;
}

static void release_while_busy(weir_context *ctx) {
  weir_tensor *large = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(LARGE));
  weir_tensor *part = new_slice(large, 0, 0, 4, 1);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  write_pattern(part, 1, ctx);
  RELEASE(large, part);
  sleep_ms(20);
  CHECK(sim_try_malloc(0, LARGE) == NULL);
  CHECK_HELD(held);
  hold_release(held);
}

Test(pools, idle_memory_is_there_for_a_neighbour_without_a_call) {
  RELEASE(new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(LARGE)));
  CHECK(stats_of(weir_cuda(0)).cached == LARGE);
  gpu_free(0, gpu_malloc(0, LARGE));
  CHECK(stats_of(weir_cuda(0)).cached == 0);

  weir_context *ctx = new_context(weir_cuda(0));
  release_while_busy(ctx);
  neighbour_gets_memory_soon();
  weir_context_release(ctx);
}

Test(pools, memory_released_behind_a_fence_comes_free_after_it) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *large = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(LARGE)), *fenced = NULL;
  OK(weir_tensor_wrap(gpu_malloc(0, 4), WEIR_UINT8, SHAPE(4), NULL, weir_cuda(0), NULL, &fenced));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  write_pattern(fenced, 1, ctx);
  RELEASE(large, fenced);
  CHECK_HELD(held);
  hold_release(held);
  neighbour_gets_memory_soon();
  weir_context_release(ctx);
}

Test(pools, an_ended_export_comes_free_without_a_call) {
  weir_tensor *exported = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(1000 * MIB));
  struct DLManagedTensorVersioned *managed;
  weir_tensor *back;
  OK(weir_tensor_to_dlpack(exported, NULL, &managed));
  OK(weir_tensor_from_dlpack(managed, NULL, &back));
  RELEASE(exported, back);
  CHECK(sim_try_malloc(0, LARGE) == NULL);
  neighbour_gets_memory_soon();
}

Test(pools, memory_does_not_wait_behind_a_block_that_was_released_before_it) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *large = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(LARGE));
  weir_tensor *part = new_slice(large, 0, 0, 4, 1), *late = new_pattern(weir_cuda(0), 4, 0);
  void *stream = weir_stream_handle(weir_context_stream(ctx));
  gpu_hold *first = gpu_hold_stream(0, stream, HOLD_LONG_MS);
  write_pattern(part, 1, ctx);
  weir_event *written;
  OK(weir_event_create(weir_cuda(0), 0, &written));
  OK(weir_event_record(written, weir_context_stream(ctx)));
  gpu_hold *second = gpu_hold_stream(0, stream, 2 * HOLD_LONG_MS);
  write_pattern(late, 2, ctx);
  RELEASE(late, part, large);
  gpu_release(first);
  OK(weir_event_synchronize(written));
  weir_event_release(written);
  neighbour_gets_memory_soon();
  CHECK(gpu_is_held(second));
  gpu_release(second);
  weir_context_release(ctx);
}

Test(pools, a_loop_over_many_sizes_grows_no_pool) {
  weir_place places[] = {weir_cuda(0), weir_pinned()};
  int64_t growths = 0;
  for (int round = 0; round < 6; round++) {
    if (round == 3) growths = sim_count().growths;
    for (int64_t bytes = 250 * MIB; bytes > 10 * MIB; bytes -= bytes / 6)
      for (int i = 0; i < COUNT(places); i++)
        RELEASE(new_tensor(WEIR_UINT8, places[i], SHAPE(bytes)));
  }
  CHECK(sim_count().growths == growths && sim_count().stalls == 0);
}

static weir_place contested;
static pthread_t rival;
static int64_t rival_started, rival_asked;

static void *allocate_block(void *unused) {
  (void)unused;
  return new_tensor(WEIR_UINT8, contested, SHAPE(100 * MIB));
}

static void note_asking(void) { rival_asked = weir_now(); }

/* The sleep gives the rival time to do the wrong thing. */
static void start_rival(void) {
  sim_before_next(SIM_ALLOCATE, note_asking);
  rival_started = weir_now();
  CHECK(pthread_create(&rival, NULL, allocate_block, NULL) == 0);
  sleep_ms(2);
}

/* A slow machine may hold the free up for so long that the rival rightly gives up on it. */
Test(pools, a_block_on_its_way_back_serves_another_thread_without_growth) {
  for (int i = 0; i < 6; i++) {
    contested = i % 2 ? weir_pinned() : weir_cuda(0);
    OK(weir_memory_trim(contested));
    void *block = allocate_block(NULL);
    int64_t growths = sim_count().growths;
    sim_before_next(SIM_FREE, start_rival);
    RELEASE(block);
    CHECK(pthread_join(rival, &block) == 0);
    CHECK(sim_count().growths == growths || rival_asked - rival_started >= WEIR_REFILL_NS);
    RELEASE(block);
  }
}

static void allocate_meanwhile(void) { RELEASE(allocate_block(NULL)); }

Test(pools, an_allocation_gives_up_on_a_free_that_does_not_return) {
  contested = weir_cuda(0);
  sim_before_next(SIM_FREE, allocate_meanwhile);
  RELEASE(allocate_block(NULL));
  CHECK(stats_of(contested).peak == 200 * MIB);
}

Test(pools, without_them_a_release_never_waits_and_the_bound_holds) {
  sim_set_memory_support(false, true);
  weir_context *ctx = new_context(weir_cuda(0));
  weir_place places[] = {weir_cuda(0), weir_pinned()};
  for (int i = 0; i < COUNT(places); i++) {
    int64_t frees = sim_count().calls[SIM_FREE];
    for (int step = 0; step < 5; step++)
      RELEASE(new_tensor(WEIR_UINT8, places[i], SHAPE(200 * MIB)));
    CHECK(sim_count().calls[SIM_FREE] == frees && held_bytes(places[i]) == 200 * MIB);
    for (int64_t bytes = 20 * MIB; bytes <= 200 * MIB; bytes += 2 * MIB)
      RELEASE(new_tensor(WEIR_UINT8, places[i], SHAPE(bytes)));
    CHECK(stats_of(places[i]).peak <= (2 * 200 + 1024) * MIB);
    OK(weir_memory_trim(places[i]));
  }
  release_while_busy(ctx);
  neighbour_gets_memory_soon();
  weir_context_release(ctx);
}

Test(pools, copies_work_without_them_and_without_pinned_pages) {
  sim_set_memory_support(false, false);
  weir_place places[MAX_PLACES];
  int count = all_places(places);
  for (int to = 0; to < count; to++)
    for (int from = 0; from < count; from++) {
      weir_tensor *src = new_pattern(places[from], 3 * MIB, 1), *dst = new_unallocated(WEIR_INT16);
      OK(weir_tensor_copy_from(dst, src, places[to], NULL));
      write_pattern(src, 2, NULL);
      OK(copy_in_place(src, dst, NULL));
      CHECK_PATTERN(src, 1, NULL);
      RELEASE(src, dst);
    }
}

static weir_status do_nothing(const weir_op_call *call) {
  return call ? WEIR_OK : WEIR_ERROR_KERNEL;
}
static void ignore(void *unused) { (void)unused; }

/* Counts the driver calls that one allocation, one copy and one new context make. */
static int64_t cost_of_calls(weir_tensor *src) {
  int64_t before = sim_count().calls[SIM_ANY];
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *dst = new_unallocated(WEIR_DTYPE_NONE);
  OK(weir_tensor_copy_from(dst, src, weir_cuda(0), ctx));
  RELEASE(dst);
  weir_context_release(ctx);
  return sim_count().calls[SIM_ANY] - before;
}

Test(pools, a_call_asks_about_a_few_busy_blocks_imports_and_contexts_at_most) {
  enum { CONTEXTS = 200 };
  static const weir_op op = {sizeof op, "use", .cuda = do_nothing, .output_count = 1};
  weir_share_options options = {sizeof options, WEIR_SHARE_EXCLUSIVE, .deleter = ignore};
  weir_tensor *src = new_pattern(weir_cuda(0), KIB, 1);
  void *memory = gpu_malloc(0, KIB);
  hold *holds[CONTEXTS];
  for (int i = 0; i < CONTEXTS; i++) {
    weir_context *ctx = new_context(weir_cuda(0));
    holds[i] = hold_context(ctx, HOLD_LONG_MS);
    for (int j = 0; j < 10; j++) {
      weir_tensor *tensors[2] = {new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(KIB)), NULL};
      OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(KIB), NULL, weir_cuda(0), &options,
                          &tensors[1]));
      for (int k = 0; k < 2; k++) OK(weir_op_run(ctx, &op, NULL, &tensors[k], NULL));
      release_tensors(tensors, 2);
    }
    weir_context_release(ctx);
  }
  CHECK(cost_of_calls(src) < 50);
  for (int i = 0; i < CONTEXTS; i++) hold_release(holds[i]);
  RELEASE(src);
}
