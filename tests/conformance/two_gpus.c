/* Copies between two GPUs, with and without peer access. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "layouts.h"
#include "sim.h"

TestSuite(two_gpus, .timeout = TIMEOUT);

static void check_route(const char *route) {
  weir_context *contexts[] = {new_context(weir_cuda(0)), new_context(weir_cuda(1))};
  for (int i = 0; i < 4; i++) {
    weir_place from = weir_cuda(i % 2), to = weir_cuda(1 - i % 2);
    weir_context *ctx = contexts[i / 2];
    describe_case("%s to %s on a context of GPU %d", NAME(from), NAME(to), i / 2);
    int64_t bytes = 5 * MIB + 1;
    weir_tensor *src = new_pattern(from, bytes, 1), *dst = new_pattern(to, bytes, 2);
    weir_tensor *earlier = new_pattern(from, bytes, 3), *later = new_pattern(from, bytes, 4);
    weir_copy_explanation told = {.size = sizeof told};
    OK(weir_tensor_copy_explain(dst, src, to, ctx, &told));
    CHECK(strcmp(told.route, route) == 0 && !told.blocks && told.link_bytes >= bytes, "%s",
          told.route);

    weir_context *writer = new_context(from);
    hold *held = hold_context(writer, HOLD_LONG_MS);
    OK(copy_in_place(src, earlier, writer));
    OK(copy_in_place(dst, src, ctx));
    OK(copy_in_place(src, later, writer));
    RELEASE(src, earlier, later);
    CHECK_HELD(held);
    hold_release(held);
    CHECK_PATTERN(dst, 3, NULL);
    RELEASE(dst);
    weir_context_release(writer);
  }
  weir_context_release(contexts[0]);
  weir_context_release(contexts[1]);
}

Test(two_gpus, with_peer_access) { check_route("peer"); }

Test(two_gpus, without_peer_access) {
  sim_set_peer_access(false);
  check_route("relay");
  weir_place gpus[] = {weir_cuda(0), weir_cuda(1)};
  check_random_copies(gpus, 2, 600000, 1000, 4096);
  check_random_copies(gpus, 2, 700000, 7, 3 * MIB);
  check_indexed_copies(gpus, 2, 800000, 400, 4096);
  check_indexed_copies(gpus, 2, 900000, 7, MIB);
}

/* The first batch finds the fault, and all of its pairs arrive all the same. */
static void check_change_to_relay(void) {
  weir_tensor *srcs[] = {new_pattern(weir_cuda(0), MIB, 1), new_pattern(weir_cuda(0), KIB, 2)};
  weir_tensor *dsts[] = {new_pattern(weir_cuda(1), MIB, 3), new_unallocated(WEIR_DTYPE_NONE)};
  weir_copy_pair pairs[] = {{dsts[0], srcs[0], weir_cuda(1)}, {dsts[1], srcs[1], weir_cuda(1)}};
  OK(weir_tensor_copy_many(pairs, 2, NULL));
  CHECK_PATTERN(dsts[0], 1, NULL);
  CHECK_PATTERN(dsts[1], 2, NULL);
  weir_copy_explanation told = {.size = sizeof told};
  OK(weir_tensor_copy_explain(dsts[0], srcs[0], weir_cuda(1), NULL, &told));
  CHECK(strcmp(told.route, "relay") == 0);
  RELEASE(srcs[0], srcs[1], dsts[0], dsts[1]);
}

Test(two_gpus, a_grant_that_fails_leads_to_the_relay) {
  sim_fail_call(SIM_CONNECT, 1);
  check_change_to_relay();
  CHECK(sim_count().calls[SIM_CONNECT] == 1);
}

Test(two_gpus, peer_access_that_loses_writes_is_not_used) {
  sim_break_peer_access(true, false);
  check_change_to_relay();
}

Test(two_gpus, peer_access_that_loses_reads_is_not_used) {
  sim_break_peer_access(false, true);
  check_change_to_relay();
}

Test(two_gpus, peer_access_can_be_turned_off) {
  weir_tensor *tensor = new_pattern(weir_cuda(0), KIB, 1);
  setenv("WEIR_PEER_ACCESS", "maybe", 1);
  FAILS(weir_tensor_copy_from(tensor, tensor, weir_cuda(1), NULL), WEIR_ERROR_INVALID,
        "WEIR_PEER_ACCESS", "maybe");
  RELEASE(tensor);
  setenv("WEIR_PEER_ACCESS", " Off", 1);
  check_route("relay");
  CHECK(sim_count().calls[SIM_CONNECT] == 0);
}

Test(two_gpus, a_relay_larger_than_the_slots) {
  sim_set_peer_access(false);
  weir_tensor *tensor = new_pattern(weir_cuda(0), 140 * MIB, 1);
  OK(weir_tensor_copy_from(tensor, tensor, weir_cuda(1), NULL));
  CHECK_PATTERN(tensor, 1, NULL);
  CHECK(stats_of(weir_pinned()).staging + stats_of(weir_pinned()).peak <= (size_t)(128 * MIB));
  RELEASE(tensor);
}

/* Peer access covers weir's pool only. */
Test(two_gpus, outside_memory_of_the_other_gpu) {
  void *data = gpu_malloc(1, MIB);
  weir_tensor *outside = NULL, *own = new_pattern(weir_cuda(0), MIB, 1);
  FAILS(weir_tensor_wrap(data, WEIR_UINT8, SHAPE(MIB), NULL, weir_cuda(0), NULL, &outside),
        WEIR_ERROR_INVALID, "cuda:0", "cuda:1");
  OK(weir_tensor_wrap((char *)data + MIB - 1, WEIR_UINT8, SHAPE(MIB), (int64_t[]){-1}, weir_cuda(1),
                      NULL, &outside));
  for (int device = 0; device < 2; device++) {
    weir_context *ctx = new_context(weir_cuda(device));
    weir_tensor *back = new_unallocated(WEIR_DTYPE_NONE);
    write_pattern(outside, 2, NULL);
    OK(copy_in_place(outside, own, ctx));
    OK(weir_tensor_copy_from(back, outside, weir_cuda(0), ctx));
    CHECK_PATTERN(back, 1, NULL);
    RELEASE(back);
    weir_context_release(ctx);
  }
  RELEASE(outside, own);
  gpu_free(1, data);
}

Test(two_gpus, things_of_the_wrong_gpu_are_refused) {
  weir_context *wrong = new_context(weir_cuda(1));
  weir_tensor *device = new_pattern(weir_cuda(0), 64, 1), *host = new_pattern(weir_cpu(), 64, 2);
  FAILS(copy_in_place(device, host, wrong), WEIR_ERROR_INVALID, "cuda:0", "cuda:1");
  FAILS(copy_in_place(host, device, wrong), WEIR_ERROR_INVALID, "cuda:0", "cuda:1");
  CHECK_PATTERN(device, 1, NULL);
  weir_event *event = NULL;
  weir_stream *stream = NULL;
  OK(weir_event_create(weir_cuda(0), 0, &event));
  FAILS(weir_event_record(event, weir_context_stream(wrong)), WEIR_ERROR_INVALID, "cuda:0",
        "cuda:1");
  FAILS(weir_stream_borrow(weir_cuda(0), raw_stream(wrong), &stream), WEIR_ERROR_INVALID, "cuda:1");
  weir_event_release(event);
  RELEASE(device, host);
  weir_context_release(wrong);
}

static weir_status note_device(const weir_op_call *call) {
  **(int *const *)call->args = gpu_current_device();
  return WEIR_OK;
}

Test(two_gpus, the_callers_current_device_is_kept) {
  static const weir_op op = {.size = sizeof op,
                             .name = "note",
                             .cuda = note_device,
                             .output_count = 1,
                             .args_size = sizeof(int *)};
  gpu_set_current_device(1);
  weir_tensor *tensor = new_pattern(weir_cuda(0), MIB, 1);
  int seen = -1, *slot = &seen;
  OK(weir_op_run(NULL, &op, NULL, &tensor, (const void *)&slot));
  RELEASE(tensor);
  OK(weir_memory_trim(weir_cuda(0)));
  CHECK(seen == 0 && gpu_current_device() == 1);
}

Test(two_gpus, a_relay_whose_hand_off_fails_leaves_no_write_behind) {
  sim_set_peer_access(false);
  weir_context *near = new_context(weir_cuda(0));
  weir_tensor *src = new_pattern(weir_cuda(0), KIB, 1), *dst = new_pattern(weir_cuda(1), KIB, 2);
  sim_fail_call(SIM_STREAM_WAIT, 2); /* the far GPU's write is queued by then */
  FAILS(copy_in_place(dst, src, near), WEIR_ERROR_CUDA, "injected");
  write_pattern(dst, 3, NULL);
  CHECK_PATTERN(dst, 3, NULL);
  sim_drain();
  CHECK_PATTERN(dst, 3, NULL);
  RELEASE(src, dst);
  weir_context_release(near);
}

Test(two_gpus, explain_grants_no_peer_access) {
  weir_tensor *src = new_pattern(weir_cuda(0), KIB, 1), *dst = new_pattern(weir_cuda(1), KIB, 2);
  weir_copy_explanation told = {.size = sizeof told};
  OK(weir_tensor_copy_explain(dst, src, weir_cuda(1), NULL, &told));
  CHECK(strcmp(told.route, "peer") == 0 && sim_count().calls[SIM_CONNECT] == 0);
  OK(copy_in_place(dst, src, NULL));
  CHECK(sim_count().calls[SIM_CONNECT] == 1);
  CHECK_PATTERN(dst, 1, NULL);
  RELEASE(src, dst);
}
