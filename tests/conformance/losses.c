/* Work that a dying GPU never finishes, on the simulator, which can lose one GPU of two. */
#include "check.h"
#include "sim.h"
#include "stream/stream.h"

TestSuite(losses, .timeout = TIMEOUT);

/* A whole block. A write to less leaves the allocation pending, and losing that would fail reads.
 */
enum { BYTES = 256 };

static void check_is_lost(const weir_tensor *tensor) {
  char bytes[BYTES];
  FAILS(weir_tensor_to_array(tensor, bytes, WEIR_UINT8, BYTES, NULL), WEIR_ERROR_DEVICE_LOST,
        "sticky");
}

static weir_tensor *lose_a_download(void) {
  weir_tensor *pinned = new_pattern(weir_pinned(), BYTES, 1);
  weir_tensor *device = new_pattern(weir_cuda(0), BYTES, 2);
  OK(copy_in_place(pinned, device, NULL));
  sim_lose_device(0);
  RELEASE(device);
  return pinned;
}

Test(losses, a_strided_write_leaves_the_rest_lost) {
  weir_tensor *pinned = lose_a_download(), *even = new_slice(pinned, 0, 0, BYTES, 2);
  weir_tensor *src = new_pattern(weir_cpu(), BYTES / 2, 3);
  for (int i = 0; i < 3; i++) {
    weir_status status = copy_in_place(even, src, NULL);
    CHECK(status == WEIR_OK || status == WEIR_ERROR_DEVICE_LOST);
  }
  void *data;
  FAILS(weir_tensor_map(pinned, WEIR_MAP_READ, &data), WEIR_ERROR_DEVICE_LOST, "failed write");
  RELEASE(pinned, even, src);
}

Test(losses, lost_data_can_be_overwritten_in_parts) {
  weir_tensor *pinned = lose_a_download(), *src = new_pattern(weir_cpu(), BYTES, 3);
  for (int64_t at = 0; at < BYTES; at += BYTES / 2) {
    weir_tensor *to = new_slice(pinned, 0, at, at + BYTES / 2, 1);
    weir_tensor *from = new_slice(src, 0, at, at + BYTES / 2, 1);
    OK(copy_in_place(to, from, NULL));
    RELEASE(to, from);
  }
  CHECK(maps_to_pattern(pinned, 3));
  RELEASE(pinned, src);
}

Test(losses, a_lost_write_does_not_hide_a_live_read) {
  weir_tensor *pinned = new_pattern(weir_pinned(), BYTES, 1),
              *later = new_pattern(weir_cpu(), BYTES, 2);
  weir_tensor *alive = new_pattern(weir_cuda(0), BYTES, 3),
              *dying = new_pattern(weir_cuda(1), BYTES, 4);
  weir_context *ctx = new_context(weir_cuda(0));
  hold *held = hold_context(ctx, HOLD_BRIEF_MS);
  OK(copy_in_place(alive, pinned, ctx));
  OK(copy_in_place(pinned, dying, NULL));
  sim_lose_device(1);
  OK(copy_in_place(pinned, later, NULL));
  CHECK(maps_to_pattern(pinned, 2));
  hold_release(held);
  CHECK_PATTERN(alive, 1, ctx);
  RELEASE(pinned, later, alive, dying);
  weir_context_release(ctx);
}

Test(losses, a_live_gpu_does_not_pass_on_lost_data) {
  weir_tensor *pinned = new_pattern(weir_pinned(), BYTES, 1);
  weir_tensor *alive = new_pattern(weir_cuda(0), BYTES, 2),
              *dying = new_pattern(weir_cuda(1), BYTES, 3);
  weir_tensor *further = new_unallocated(WEIR_UINT8);
  OK(copy_in_place(pinned, dying, NULL));
  OK(copy_in_place(alive, pinned, NULL));
  OK(weir_tensor_copy_from(further, alive, weir_cuda(0), NULL));
  sim_lose_device(1);
  check_is_lost(further);
  RELEASE(pinned, alive, dying, further);
}

Test(losses, staging_goes_through_the_gpu_that_needs_it) {
  weir_tensor *first = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(BYTES));
  weir_tensor *dst = new_tensor(WEIR_UINT8, weir_cuda(1), SHAPE(BYTES));
  weir_tensor *src = new_pattern(weir_cpu(), BYTES, 1);
  sim_lose_device(0);
  OK(copy_in_place(dst, src, NULL));
  CHECK_PATTERN(dst, 1, NULL);
  RELEASE(first, dst, src);
}

/* The CPU work is queued before the loss, and a later write takes the download off the record. */
Test(losses, queued_cpu_work_learns_of_a_loss_and_the_memorys_next_user_does_not) {
  enum { DST, SRC, STRIDED, RELEASED, TENSORS };
  weir_tensor *device = new_pattern(weir_cuda(0), BYTES, 1), *host[TENSORS];
  weir_tensor *good = new_pattern(weir_cpu(), BYTES, 2), *pair = new_slice(good, 0, 0, 2, 1);
  for (int i = 0; i < TENSORS; i++) host[i] = new_pattern(weir_pinned(), BYTES, 3);
  weir_tensor *ends = new_slice(host[STRIDED], 0, 0, BYTES, BYTES - 1);
  weir_context *ctx = new_context(weir_cuda(0));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  for (int i = 0; i < TENSORS; i++) OK(copy_in_place(host[i], device, ctx));
  OK(copy_in_place(host[DST], host[SRC], NULL));
  OK(copy_in_place(host[SRC], good, NULL));
  OK(copy_in_place(ends, pair, NULL));
  sim_lose_device(0);
  FAILS(weir_device_synchronize(weir_cpu()), WEIR_ERROR_DEVICE_LOST, "sticky");
  OK(copy_in_place(ends, pair, NULL));

  void *data;
  FAILS(weir_tensor_map(host[DST], WEIR_MAP_READ, &data), WEIR_ERROR_DEVICE_LOST, "sticky");
  FAILS(weir_tensor_map(host[STRIDED], WEIR_MAP_READ, &data), WEIR_ERROR_DEVICE_LOST, "sticky");
  RELEASE(host[RELEASED]);
  host[RELEASED] = new_tensor(WEIR_UINT8, weir_pinned(), SHAPE(BYTES));
  OK(weir_tensor_map(host[RELEASED], WEIR_MAP_WRITE, &data));
  hold_release(held);
  release_tensors(host, TENSORS);
  RELEASE(device, good, pair, ends);
  weir_context_release(ctx);
}

Test(losses, a_copy_into_mapped_memory_reports_lost_data) {
  weir_tensor *pinned = new_pattern(weir_pinned(), BYTES, 1);
  weir_tensor *mapped = new_pattern(weir_pinned(), BYTES, 2);
  weir_tensor *alive = new_pattern(weir_cuda(0), BYTES, 3);
  weir_tensor *dying = new_pattern(weir_cuda(1), BYTES, 4);
  OK(weir_tensor_map(mapped, WEIR_MAP_READ, &(void *){NULL}));
  OK(copy_in_place(pinned, dying, NULL));
  OK(copy_in_place(alive, pinned, NULL));
  sim_lose_device(1);
  FAILS(copy_in_place(mapped, alive, NULL), WEIR_ERROR_DEVICE_LOST, "sticky");
  RELEASE(pinned, mapped, alive, dying);
}

static weir_tensor *downloaded;

static void lose_gpu_1_and_notice(void) {
  sim_lose_device(1);
  FAILS(weir_tensor_map(downloaded, WEIR_MAP_READ, &(void *){NULL}), WEIR_ERROR_DEVICE_LOST, "");
}

Test(losses, a_loss_that_is_noticed_during_a_call_reaches_its_output) {
  weir_tensor *alive = new_pattern(weir_cuda(0), BYTES, 1);
  weir_tensor *dying = new_pattern(weir_cuda(1), BYTES, 2);
  weir_tensor *other = new_pattern(weir_pinned(), BYTES, 3);
  downloaded = new_pattern(weir_pinned(), BYTES, 4);
  OK(copy_in_place(other, dying, NULL));
  OK(copy_in_place(downloaded, dying, NULL));
  sim_before_next(SIM_COPY, lose_gpu_1_and_notice);
  OK(copy_in_place(alive, other, NULL));
  check_is_lost(alive);
  RELEASE(alive, dying, other, downloaded);
}

Test(losses, a_download_that_a_synchronize_saw_end_outlives_its_gpu) {
  weir_tensor *pinned = new_pattern(weir_pinned(), BYTES, 1);
  weir_tensor *device = new_pattern(weir_cuda(0), BYTES, 2);
  OK(copy_in_place(pinned, device, NULL));
  OK(weir_device_synchronize(weir_cuda(0)));
  sim_lose_device(0);
  CHECK(maps_to_pattern(pinned, 2));
  RELEASE(pinned, device);
}

Test(losses, the_helpers_of_lost_relays_do_not_write_over_later_data) {
  sim_set_peer_access(false);
  weir_context *dying[] = {new_context(weir_cuda(1)), new_context(weir_cuda(1))};
  weir_tensor *good = new_pattern(weir_cuda(0), BYTES, 3); /* first, so that no slot keeps it */
  weir_tensor *src = new_pattern(weir_cuda(1), BYTES, 1),
              *dst = new_pattern(weir_cuda(0), BYTES, 2);
  weir_stream *helper = NULL;
  OK(weir_stream_helper(dying[0]->stream, 0, &helper));
  gpu_hold *held = gpu_hold_stream(0, helper->handle, HOLD_BRIEF_MS);
  for (int i = 0; i < COUNT(dying); i++) OK(copy_in_place(dst, src, dying[i]));
  sim_lose_device(1);
  check_is_lost(dst);
  OK(copy_in_place(dst, good, NULL));
  CHECK_PATTERN(dst, 3, NULL);
  gpu_release(held);
  sim_drain();
  CHECK_PATTERN(dst, 3, NULL);
  RELEASE(src, dst, good);
  for (int i = 0; i < COUNT(dying); i++) weir_context_release(dying[i]);
}

Test(losses, a_lost_reader_is_nothing_to_the_stream_that_overwrites_its_input) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *pinned = new_pattern(weir_pinned(), BYTES, 1);
  weir_tensor *dying = new_pattern(weir_cuda(1), BYTES, 2);
  weir_tensor *alive = new_pattern(weir_cuda(0), BYTES, 3);
  OK(copy_in_place(dying, pinned, NULL));
  OK(copy_in_place(pinned, alive, ctx));
  sim_lose_device(1);
  OK(weir_context_synchronize(ctx));
  CHECK(maps_to_pattern(pinned, 3));
  RELEASE(pinned, dying, alive);
  weir_context_release(ctx);
}

static void lose_the_first_gpu(void) { sim_lose_device(0); }

Test(losses, a_released_streams_failure_is_reported_though_the_wait_fails_too) {
  weir_context *failing = new_context(weir_cuda(0));
  weir_ignore(weir_fail(WEIR_ERROR_KERNEL, "the gears jammed"));
  weir_timeline_note(failing->stream->timeline, WEIR_ERROR_KERNEL);
  weir_context_release(failing);
  weir_context *next = new_context(weir_cuda(0));
  weir_mark mark;
  OK(weir_stream_mark(next->stream, &mark));
  sim_before_next(SIM_EVENT_SYNCHRONIZE, lose_the_first_gpu);
  FAILS(weir_device_synchronize(weir_cuda(0)), WEIR_ERROR_KERNEL, "the gears jammed");
  FAILS(weir_device_synchronize(weir_cuda(0)), WEIR_ERROR_DEVICE_LOST, "");
  weir_context_release(next);
}
