/* Copies through the device scratch: their results at any limit, and whom they keep waiting. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "layouts.h"

TestSuite(scratch, .timeout = TIMEOUT);

static weir_place host_place(int index) { return index % 2 ? weir_pinned() : weir_cpu(); }

static weir_tensor *new_flipped(const weir_tensor *tensor) {
  weir_tensor *view;
  OK(weir_tensor_flip(tensor, 0, &view));
  return view;
}

/* Each flip takes a kernel, and the second undoes the first. */
static void flip_up_and_down(weir_place host, int64_t bytes, weir_context *ctx) {
  weir_tensor *src = new_pattern(host, bytes, 1), *dst = new_pattern(host, bytes, 2);
  weir_tensor *device = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(bytes));
  weir_tensor *flipped = new_flipped(device);
  OK(copy_in_place(flipped, src, ctx));
  OK(copy_in_place(dst, flipped, ctx));
  CHECK(maps_to_pattern(dst, 1));
  RELEASE(src, dst, device, flipped);
}

TestOnGpu(scratch, random_copies_are_right_at_any_limit) {
  const int64_t limits[] = {0, 128 * KIB, 700001, 4 * MIB};
  for (int i = 0; i < COUNT(limits); i++) {
    OK(weir_memory_set_scratch_limit(weir_cuda(0), (size_t)limits[i]));
    for (int host = 0; host < 2; host++)
      check_random_copies((weir_place[]){weir_cuda(0), host_place(host)}, 2,
                          600000 + 100 * (uint64_t)(2 * (int64_t)i + host), 12, MIB + 4321);
    check_indexed_copies((weir_place[]){weir_cuda(0), host_place(i)}, 2, 700000 + 100 * (uint64_t)i,
                         12, MIB + 4321);
  }
}

/* Every third pair converts, and every fifth is flipped on the GPU. */
static void check_batch(weir_place host, int count, int64_t largest) {
  rng random = {(uint64_t)count};
  weir_copy_pair *up = checked_malloc(2 * (size_t)count * sizeof *up), *down = up + count;
  for (int i = 0; i < count; i++) {
    int64_t bytes = 1 + (rng_between(&random, 0, largest) >> rng_between(&random, 0, 5));
    weir_tensor *device = new_tensor(i % 3 ? WEIR_UINT8 : WEIR_FLOAT16, weir_cuda(0), SHAPE(bytes));
    weir_tensor *view = i % 5 ? weir_tensor_retain(device) : new_flipped(device);
    up[i] = (weir_copy_pair){view, new_pattern(host, bytes, (uint64_t)i), weir_cuda(0)};
    down[i] = (weir_copy_pair){new_tensor(WEIR_UINT8, host, SHAPE(bytes)), view, host};
    RELEASE(device);
  }
  OK(weir_tensor_copy_many(up, (size_t)count, NULL));
  OK(weir_tensor_copy_many(down, (size_t)count, NULL));
  for (int i = 0; i < count; i++) {
    CHECK(maps_to_pattern(down[i].dst, (uint64_t)i), "pair %d of %d at %s", i, count, NAME(host));
    RELEASE(up[i].dst, (weir_tensor *)up[i].src, down[i].dst);
  }
  free(up);
}

TestOnGpu(scratch, batches_of_mixed_pieces_are_right_at_any_limit) {
  const int64_t limits[] = {256 * MIB, MIB, 0};
  for (int i = 0; i < 2 * COUNT(limits); i++) {
    OK(weir_memory_set_scratch_limit(weir_cuda(0), (size_t)limits[i / 2]));
    check_batch(host_place(i), 1100, 8 * KIB);
    check_batch(host_place(i), 40, 3 * MIB);
  }
}

TestOnGpu(scratch, stays_within_its_limit_and_is_held_only_while_in_use) {
  OK(weir_memory_set_scratch_limit(weir_cuda(0), 2 * MIB));
  for (int host = 0; host < 2; host++) {
    OK(weir_memory_trim(weir_cuda(0)));
    flip_up_and_down(host_place(host), 16 * MIB, NULL);
    weir_memory_stats stats = stats_of(weir_cuda(0));
    CHECK(stats.peak > 16 * MIB && stats.peak <= 18 * MIB && stats.in_use == 0, "%zu", stats.peak);
  }
}

TestOnGpu(scratch, the_limit_covers_all_streams_and_holds_none_of_them_up) {
  enum { STREAMS = 5 };
  OK(weir_memory_set_scratch_limit(weir_cuda(0), 2 * MIB));
  weir_tensor *src = new_pattern(weir_pinned(), 4 * MIB, 1), *dsts[STREAMS];
  weir_context *contexts[STREAMS];
  hold *holds[STREAMS];
  for (int i = 0; i < STREAMS; i++) {
    weir_tensor *device = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(4 * MIB));
    dsts[i] = new_flipped(device);
    contexts[i] = new_context(weir_cuda(0));
    RELEASE(device);
  }
  for (int i = 0; i < STREAMS; i++) {
    holds[i] = hold_context(contexts[i], HOLD_LONG_MS);
    for (int again = 0; again < 3; again++) OK(copy_in_place(dsts[i], src, contexts[i]));
  }
  CHECK(stats_of(weir_cuda(0)).peak == (4 * STREAMS + 2) * MIB, "%zu", stats_of(weir_cuda(0)).peak);
  for (int i = 0; i < STREAMS; i++) CHECK_HELD(holds[i]);
  for (int i = 0; i < STREAMS; i++) hold_release(holds[i]);
  for (int i = 0; i < STREAMS; i++) {
    CHECK_PATTERN(dsts[i], 1, contexts[i]);
    weir_context_release(contexts[i]);
  }
  release_tensors(dsts, STREAMS);
  RELEASE(src);
}

TestOnGpu(scratch, a_full_device_copies_with_less_or_none) {
  for (int i = 0; i < 4; i++) {
    OK(weir_memory_trim(weir_cuda(0)));
    OK(weir_memory_set_limit(weir_cuda(0), (size_t)(i < 2 ? 16 * MIB : 21 * MIB)));
    flip_up_and_down(host_place(i), 16 * MIB, NULL);
    CHECK(stats_of(weir_cuda(0)).peak == (size_t)(i < 2 ? 16 * MIB : 20 * MIB));
  }
}

TestOnGpu(scratch, a_graph_keeps_none) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *src = new_pattern(weir_pinned(), 4 * MIB, 1);
  weir_tensor *dst = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(4 * MIB));
  weir_tensor *back = new_tensor(WEIR_UINT8, weir_pinned(), SHAPE(4 * MIB));
  weir_graph *graph;
  OK(weir_graph_begin(ctx));
  OK(copy_in_place(dst, src, ctx));
  OK(copy_in_place(back, dst, ctx));
  OK(weir_graph_end(ctx, &graph));
  CHECK(stats_of(weir_cuda(0)).peak == 16 * MIB);
  OK(weir_graph_replay(graph));
  CHECK(maps_to_pattern(back, 1));
  weir_graph_release(graph);
  RELEASE(src, dst, back);
  weir_context_release(ctx);
}

static weir_copy_explanation explain(const weir_tensor *dst, const weir_tensor *src) {
  weir_copy_explanation out = {.size = sizeof out};
  OK(weir_tensor_copy_explain(dst, src, weir_tensor_place(dst), NULL, &out));
  return out;
}

TestOnGpu(scratch, is_explained) {
  weir_tensor *plain = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(MIB));
  weir_tensor *wide = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(MIB));
  for (int i = 0; i < 2; i++) {
    weir_tensor *host = new_tensor(WEIR_UINT8, host_place(i), SHAPE(MIB));
    OK(weir_memory_set_scratch_limit(weir_cuda(0), 256 * MIB));
    CHECK(explain(plain, host).scratch_bytes == 0 && explain(host, plain).scratch_bytes == 0);
    CHECK(explain(wide, host).scratch_bytes == MIB && explain(host, wide).scratch_bytes == MIB);
    CHECK(strcmp(explain(wide, host).engine, "dma") == 0);
    OK(weir_memory_set_scratch_limit(weir_cuda(0), 0));
    CHECK(explain(wide, host).scratch_bytes == 0);
    CHECK(strcmp(explain(wide, host).engine, "kernel") == 0);
    RELEASE(host);
  }
  RELEASE(plain, wide);
  FAILS(weir_memory_set_scratch_limit(weir_pinned(), 0), WEIR_ERROR_INVALID, "pinned");
}

/* Device memory of outside code, which works on it on the stream of `home`. */
typedef struct outside {
  weir_context *home;
  void *data;
  weir_tensor *tensor;
} outside;

static outside outside_create(int64_t bytes) {
  outside made = {new_context(weir_cuda(0)), gpu_malloc(0, (size_t)bytes), NULL};
  weir_share_options options = {sizeof options, WEIR_SHARE_STREAM,
                                .stream = weir_context_stream(made.home)};
  OK(weir_tensor_wrap(made.data, WEIR_UINT8, SHAPE(bytes), NULL, weir_cuda(0), &options,
                      &made.tensor));
  return made;
}

static void outside_release(outside *used) {
  RELEASE(used->tensor);
  OK(weir_device_synchronize(weir_cuda(0)));
  gpu_free(0, used->data);
  weir_context_release(used->home);
}

/* Outside code swaps patterns with the tensor behind a hold, just before and after weir's copies.
 */
static void check_order_with_outside(weir_place host, int64_t bytes) {
  outside other = outside_create(bytes);
  void *stream = raw_stream(other.home);
  char *before = gpu_malloc_pinned((size_t)(3 * bytes)), *old = before + bytes, *now = old + bytes;
  pattern_fill(before, (size_t)bytes, 1);
  weir_tensor *src = new_pattern(host, bytes, 2), *dst = new_pattern(host, bytes, 3);
  hold *held = hold_context(other.home, HOLD_BRIEF_MS);
  gpu_copy(0, stream, other.data, before, (size_t)bytes);
  gpu_copy(0, stream, old, other.data, (size_t)bytes);
  OK(copy_in_place(other.tensor, src, NULL));
  gpu_copy(0, stream, now, other.data, (size_t)bytes);
  gpu_stream_synchronize(0, stream);
  CHECK(pattern_mismatch(old, (size_t)bytes, 1) < 0 && pattern_mismatch(now, (size_t)bytes, 2) < 0);
  hold_release(held);

  held = hold_context(other.home, HOLD_BRIEF_MS);
  gpu_copy(0, stream, other.data, before, (size_t)bytes);
  OK(copy_in_place(dst, other.tensor, NULL));
  gpu_copy(0, stream, other.data, now, (size_t)bytes);
  gpu_stream_synchronize(0, stream);
  CHECK(maps_to_pattern(dst, 1));
  hold_release(held);
  RELEASE(src, dst);
  outside_release(&other);
  gpu_free_pinned(before);
}

TestOnGpu(scratch, keeps_order_with_busy_outside_code) {
  const int64_t limits[] = {256 * MIB, MIB, 0};
  for (int i = 0; i < 2 * COUNT(limits); i++) {
    OK(weir_memory_set_scratch_limit(weir_cuda(0), (size_t)limits[i / 2]));
    check_order_with_outside(host_place(i), 300 * KIB + 1);
    check_order_with_outside(host_place(i), 18 * MIB + 1);
  }
}

/* The upload is larger than the slots that a stream may have, so it returns only if they drain. */
TestOnGpu(scratch, an_upload_crosses_the_link_while_outside_code_is_busy) {
  outside other = outside_create(80 * MIB);
  weir_tensor *src = new_pattern(weir_cpu(), 80 * MIB, 1);
  flip_up_and_down(weir_cpu(), 4 * MIB, NULL); /* A real GPU may stall to make the helper stream. */
  hold *held = hold_context(other.home, HOLD_LONG_MS);
  OK(copy_in_place(other.tensor, src, NULL));
  CHECK_HELD(held);
  hold_release(held);
  CHECK_PATTERN(other.tensor, 1, NULL);
  RELEASE(src);
  outside_release(&other);
}

/* Downloads from busy outside code on a context that another one holds up, either through an
 * earlier copy or by the program's own wait. Tells whether outside code had to wait for that other
 * one. */
static bool download_waits_behind(bool is_told_to_wait, int hold_ms) {
  outside other = outside_create(MIB);
  weir_context *ctx = new_context(weir_cuda(0)), *slow = new_context(weir_cuda(0));
  weir_tensor *late = new_pattern(weir_cuda(0), MIB, 1), *host = new_pattern(weir_pinned(), MIB, 2);
  weir_tensor *dst = new_pattern(weir_pinned(), MIB, 4);
  write_pattern(other.tensor, 5, NULL);
  flip_up_and_down(weir_pinned(), 4 * MIB, ctx); /* A real GPU may stall to make the helper. */
  OK(weir_device_synchronize(weir_cuda(0)));

  hold *held = hold_context(slow, hold_ms), *busy = hold_context(other.home, HOLD_LONG_MS);
  OK(copy_in_place(late, host, slow));
  OK(is_told_to_wait ? weir_stream_wait_stream(weir_context_stream(ctx), weir_context_stream(slow))
                     : copy_in_place(dst, late, ctx));
  OK(copy_in_place(dst, other.tensor, ctx));
  hold_release(busy);
  gpu_stream_synchronize(0, raw_stream(other.home));
  bool waited = hold_expired(held);
  hold_release(held);
  CHECK(maps_to_pattern(dst, 5));
  RELEASE(late, host, dst);
  outside_release(&other);
  weir_context_release(ctx);
  weir_context_release(slow);
  return waited;
}

TestOnGpu(scratch, a_download_frees_outside_code_before_earlier_copies_have_crossed) {
  CHECK(!download_waits_behind(false, HOLD_LONG_MS));
}

TestOnGpu(scratch, a_download_never_passes_a_wait_that_the_program_asked_for) {
  CHECK(download_waits_behind(true, HOLD_BRIEF_MS) || !gpu_can_hold());
}
