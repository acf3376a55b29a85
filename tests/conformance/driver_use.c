/* What only the simulator can show: how weir uses the driver, and copes when the driver fails. */
#include <inttypes.h>

#include "check.h"
#include "sim.h"

TestSuite(driver_use, .timeout = TIMEOUT);

static void use_the_cpu(void) {
  weir_tensor *tensor = new_pattern(weir_cpu(), 4 * MIB, 1), *copy = new_unallocated(WEIR_UINT8);
  OK(weir_tensor_copy_from(copy, tensor, weir_cpu(), NULL));
  CHECK_PATTERN(copy, 1, NULL);
  RELEASE(tensor, copy);
  OK(weir_memory_trim(weir_cpu()));
}

Test(driver_use, cpu_work_never_touches_the_driver) {
  use_the_cpu();
  CHECK(sim_count().calls[SIM_ANY] == 0);
}

Test(driver_use, without_a_driver_only_the_cpu_works) {
  sim_set_device_count(0);
  CHECK(weir_device_count() == 0);
  weir_tensor *tensor = new_pattern(weir_cpu(), 64, 1), *made = NULL;
  weir_place places[] = {weir_pinned(), weir_cuda(0)};
  for (int i = 0; i < COUNT(places); i++) {
    FAILS(weir_place_check(places[i]), WEIR_ERROR_NO_DEVICE, "driver");
    FAILS(weir_tensor_empty(WEIR_UINT8, SHAPE(1), places[i], &made), WEIR_ERROR_NO_DEVICE,
          "driver");
    FAILS(weir_tensor_copy_from(tensor, tensor, places[i], NULL), WEIR_ERROR_NO_DEVICE, "driver");
  }
  weir_context *ctx = NULL;
  FAILS(weir_context_default(weir_cuda(0), &ctx), WEIR_ERROR_NO_DEVICE, "driver");
  FAILS(weir_device_synchronize(weir_cuda(0)), WEIR_ERROR_NO_DEVICE, "driver");
  CHECK_PATTERN(tensor, 1, NULL);
  RELEASE(tensor);
  use_the_cpu();
}

static int64_t calls_since(const sim_counters *before, sim_entry entry) {
  return sim_count().calls[entry] - before->calls[entry];
}

static void loop_step(const weir_tensor *src, weir_context *up, weir_context *down) {
  weir_tensor *device = new_unallocated(WEIR_INT16), *pinned = new_unallocated(WEIR_UINT8);
  OK(weir_tensor_copy_from(device, src, weir_cuda(0), up));
  OK(weir_tensor_copy_from(pinned, device, weir_pinned(), down));
  CHECK_PATTERN(pinned, 1, NULL);
  RELEASE(device, pinned);
}

Test(driver_use, a_steady_loop_neither_allocates_nor_synchronizes_the_device) {
  weir_context *up = new_context(weir_cuda(0)), *down = new_context(weir_cuda(0));
  weir_tensor *src = new_pattern(weir_cpu(), 100 * KIB, 1);
  for (int i = 0; i < 200; i++) loop_step(src, up, down);
  sim_counters before = sim_count();
  for (int i = 0; i < 200; i++) loop_step(src, up, down);
  const sim_entry unwanted[] = {SIM_ALLOCATE, SIM_FREE,  SIM_PIN,           SIM_UNPIN,
                                SIM_TRIM,     SIM_FENCE, SIM_STREAM_CREATE, SIM_SYNCHRONIZE};
  for (int i = 0; i < COUNT(unwanted); i++)
    CHECK(calls_since(&before, unwanted[i]) == 0, "entry %d was called", (int)unwanted[i]);
  CHECK(sim_count().events <= before.events + 16);
  RELEASE(src);
  weir_context_release(up);
  weir_context_release(down);
}

Test(driver_use, finished_work_of_another_stream_is_not_waited_for_at_every_use) {
  weir_context *writer = new_context(weir_cuda(0)), *reader = new_context(weir_cuda(0));
  weir_tensor *src = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(10));
  weir_tensor *dst = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(10));
  write_pattern(src, 1, writer);
  sim_drain();
  for (int i = 0; i < 2; i++) OK(copy_in_place(dst, src, reader));
  sim_counters before = sim_count();
  for (int i = 0; i < 10; i++) OK(copy_in_place(dst, src, reader));
  CHECK(calls_since(&before, SIM_STREAM_WAIT) + calls_since(&before, SIM_EVENT_QUERY) == 0);
  CHECK_PATTERN(dst, 1, reader);
  RELEASE(src, dst);
  weir_context_release(writer);
  weir_context_release(reader);
}

Test(driver_use, enqueueing_and_releasing_never_stall) {
  weir_tensor *pinned = new_pattern(weir_pinned(), MIB, 1), *device = new_unallocated(WEIR_FLOAT16);
  sim_counters before = sim_count();
  weir_context *ctx = new_context(weir_cuda(0));
  OK(weir_tensor_copy_from(device, pinned, weir_cuda(0), ctx));
  OK(copy_in_place(pinned, device, NULL));
  weir_context_release(ctx);
  RELEASE(pinned, device);
  CHECK(sim_count().stalls == before.stalls && calls_since(&before, SIM_UNPIN) == 0);

  OK(weir_memory_trim(weir_pinned()));
  OK(weir_memory_trim(weir_cuda(0)));
  CHECK(sim_count().pinned_bytes == 0 && sim_count().device_bytes == 0);
  CHECK(gpu_free_bytes(0) == SIM_MAX_DEVICE_BYTES, "a trim left its frees queued");
}

Test(driver_use, small_tensors_are_packed_into_few_transfers) {
  enum { PAIRS = 1000 };
  static weir_copy_pair up[PAIRS], down[PAIRS];
  for (int i = 0; i < PAIRS; i++) {
    weir_tensor *host = new_pattern(weir_cpu(), 4 * KIB, (uint64_t)i);
    up[i] =
        (weir_copy_pair){new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(4 * KIB)), host, weir_cuda(0)};
    down[i] = (weir_copy_pair){new_unallocated(WEIR_UINT8), up[i].dst, weir_cpu()};
  }
  sim_counters before = sim_count();
  OK(weir_tensor_copy_many(up, PAIRS, NULL));
  OK(weir_tensor_copy_many(down, PAIRS, NULL));
  int64_t transfers = calls_since(&before, SIM_COPY) + calls_since(&before, SIM_LAUNCH);
  CHECK(transfers <= PAIRS / 10, "%" PRId64 " transfers", transfers);
  for (int i = 0; i < PAIRS; i++) {
    CHECK(maps_to_pattern(down[i].dst, (uint64_t)i));
    RELEASE(up[i].dst, (weir_tensor *)up[i].src, down[i].dst);
  }
}

Test(driver_use, a_full_device_is_reclaimed_and_then_an_error) {
  sim_set_device_bytes(32 * MIB);
  OK(weir_memory_set_limit(weir_cuda(0), SIZE_MAX));
  RELEASE(new_pattern(weir_cuda(0), 20 * MIB, 1));
  weir_tensor *kept = new_pattern(weir_cuda(0), 28 * MIB, 2), *refused = NULL;
  FAILS(weir_tensor_empty(WEIR_UINT8, SHAPE(8 * MIB), weir_cuda(0), &refused), WEIR_ERROR_NO_MEMORY,
        "cuda:0");
  CHECK_PATTERN(kept, 2, NULL);
  RELEASE(kept);
  RELEASE(new_pattern(weir_cuda(0), 8 * MIB, 3));
}

Test(driver_use, a_transfer_that_fails_midway_marks_its_destination) {
  weir_tensor *src = new_pattern(weir_cpu(), 24 * MIB, 1);
  weir_tensor *dst = new_pattern(weir_cuda(0), 24 * MIB, 2), *part = new_slice(dst, 0, 0, 1, 1);
  sim_fail_call(SIM_COPY, 2);
  FAILS(copy_in_place(dst, src, NULL), WEIR_ERROR_CUDA, "injected");
  char byte;
  FAILS(weir_tensor_item(part, &byte, WEIR_UINT8, NULL), WEIR_ERROR_CUDA, "injected");
  OK(copy_in_place(dst, src, NULL));
  CHECK_PATTERN(dst, 1, NULL);
  RELEASE(src, dst, part);
}

Test(driver_use, work_lost_with_its_device_never_reads_as_done) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *src = new_pattern(weir_cuda(0), MIB, 1), *dst = new_pattern(weir_pinned(), MIB, 2);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(copy_in_place(dst, src, ctx));
  sim_lose_device(0);
  void *data = NULL;
  for (int again = 0; again < 2; again++) {
    FAILS(weir_tensor_map(dst, WEIR_MAP_READ, &data), WEIR_ERROR_DEVICE_LOST, "sticky");
    FAILS(weir_context_synchronize(ctx), WEIR_ERROR_DEVICE_LOST, "sticky");
  }
  hold_release(held);
  RELEASE(src, dst);
  weir_context_release(ctx);
  use_the_cpu();
}

Test(driver_use, a_refused_move_leaves_the_old_storage) {
  weir_tensor *tensor = new_pattern(weir_pinned(), KIB, 1);
  weir_context *writer = new_context(weir_cuda(0));
  weir_tensor *same = new_pattern(weir_cuda(0), KIB, 1);
  OK(copy_in_place(tensor, same, writer));
  sim_fail_call(SIM_STREAM_WAIT, 1); /* This is the wait for the writer. */
  FAILS(weir_tensor_copy_from(tensor, tensor, weir_cuda(0), NULL), WEIR_ERROR_CUDA, "injected");
  CHECK(maps_to_pattern(tensor, 1));
  RELEASE(tensor, same);
  weir_context_release(writer);
}

Test(driver_use, a_failed_download_keeps_its_slots_until_its_transfers_end) {
  weir_context *down = new_context(weir_cuda(0)), *up = new_context(weir_cuda(0));
  weir_tensor *src = new_pattern(weir_cuda(0), 16 * MIB, 1), *dst = new_unallocated(WEIR_UINT8);
  weir_tensor *bystander = new_pattern(weir_cuda(0), 16 * MIB, 2);
  weir_tensor *news = new_pattern(weir_cpu(), 16 * MIB, 3);
  hold *first = hold_context(down, 500), *second = hold_context(up, HOLD_LONG_MS);
  sim_fail_call(SIM_COPY, 2);
  FAILS(weir_tensor_copy_from(dst, src, weir_cpu(), down), WEIR_ERROR_CUDA, "injected");
  OK(copy_in_place(bystander, news, up));
  hold_release(first);
  FAILS(weir_context_synchronize(down), WEIR_ERROR_CUDA, "injected");
  hold_release(second);
  CHECK_PATTERN(bystander, 3, up);
  RELEASE(src, dst, bystander, news);
  weir_context_release(down);
  weir_context_release(up);
}

Test(driver_use, the_host_waits_in_place_of_a_fence_that_fails) {
  void *memory = gpu_malloc(0, KIB), *seen = gpu_malloc_pinned(KIB), *raw = gpu_stream_create(0);
  weir_tensor *src = new_pattern(weir_cuda(0), KIB, 1), *shared = NULL;
  OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(KIB), NULL, weir_cuda(0), NULL, &shared));
  sim_fail_call(SIM_STREAM_WAIT, 2); /* the first is the fence before the copy */
  OK(copy_in_place(shared, src, NULL));
  CHECK(!sim_failure_pending());
  gpu_copy(0, raw, seen, memory, KIB);
  gpu_stream_synchronize(0, raw);
  CHECK(pattern_mismatch(seen, KIB, 1) < 0);
  RELEASE(src, shared);
  gpu_stream_destroy(0, raw);
  gpu_free(0, memory);
  gpu_free_pinned(seen);
}

Test(driver_use, an_imported_event_follows_the_exported_one) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_event *event = NULL, *opened = NULL;
  weir_event_handle handle;
  OK(weir_event_create(weir_cuda(0), WEIR_EVENT_INTERPROCESS, &event));
  OK(weir_event_export(event, &handle));
  OK(weir_event_import(weir_cuda(0), &handle, &opened));
  weir_context *waiters[] = {NULL, new_context(weir_cpu()), new_context(weir_cuda(0))};
  for (int i = 0; i < COUNT(waiters); i++) {
    hold *held = hold_context(ctx, HOLD_BRIEF_MS);
    OK(weir_event_record(event, weir_context_stream(ctx)));
    if (waiters[i]) OK(weir_stream_wait_event(weir_context_stream(waiters[i]), opened));
    OK(waiters[i] ? weir_context_synchronize(waiters[i]) : weir_event_synchronize(opened));
    CHECK(hold_expired(held), "waiter %d", i);
    hold_release(held);
    weir_context_release(waiters[i]);
  }
  weir_event_release(opened);
  weir_event_release(event);
  weir_context_release(ctx);
}
