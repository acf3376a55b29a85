/* Capturing and replaying weir's own graphs. */
#include "../ops/operand.h"
#include "outside.h"

TestSuite(graphs, .timeout = TIMEOUT);

static weir_tensor *on_gpu(uint64_t seed) { return new_pattern(weir_cuda(0), BYTES, seed); }

static weir_graph *end_capture(weir_context *ctx) {
  weir_graph *graph = NULL;
  OK(weir_graph_end(ctx, &graph));
  return graph;
}

static weir_graph *capture_copy(weir_tensor *dst, const weir_tensor *src, weir_context *ctx) {
  OK(weir_graph_begin(ctx));
  OK(copy_in_place(dst, src, ctx));
  return end_capture(ctx);
}

static weir_status through_scratch(const weir_op_call *call) {
  void *scratch, *stream = weir_stream_handle(call->inputs[0].stream);
  weir_status status = weir_op_scratch(call, BYTES, &scratch);
  if (status != WEIR_OK) return status;
  gpu_copy(0, stream, scratch, call->inputs[0].data, BYTES);
  gpu_copy(0, stream, call->outputs[0].data, scratch, BYTES);
  return WEIR_OK;
}

static weir_status break_down(const weir_op_call *call) {
  (void)call;
  return weir_fail(WEIR_ERROR_KERNEL, "broke down");
}

static const weir_op relay = {sizeof relay, "relay", NULL, through_scratch, 1, .output_count = 1};
static const weir_op failing = {sizeof failing, "failing", NULL, break_down, 0, .output_count = 1};

/* The pattern goes up, is reversed twice, passes an op, and comes down in two halves. */
static void copies_batches_and_ops_run_at_each_replay(weir_context *ctx) {
  weir_tensor *in = new_pattern(weir_pinned(), BYTES, 1),
              *out = new_pattern(weir_pinned(), BYTES, 2);
  weir_tensor *wide = new_unallocated(WEIR_FLOAT32), *narrow = on_gpu(3), *relayed = on_gpu(4);
  weir_tensor *backward = new_slice(narrow, 0, INT64_MAX, INT64_MIN, -1);
  weir_copy_pair halves[2];
  for (int i = 0; i < 2; i++)
    halves[i] = (weir_copy_pair){new_slice(out, 0, i * BYTES / 2, (i + 1) * BYTES / 2, 1),
                                 new_slice(relayed, 0, i * BYTES / 2, (i + 1) * BYTES / 2, 1),
                                 weir_pinned()};
  OK(weir_graph_begin(ctx));
  OK(weir_tensor_copy_from(wide, in, weir_cuda(0), ctx));
  OK(copy_in_place(backward, wide, ctx));
  OK(copy_in_place(narrow, backward, ctx)); /* through a temporary */
  OK(weir_op_run(ctx, &relay, (const weir_tensor *[]){narrow}, &relayed, NULL));
  OK(weir_tensor_copy_many(halves, 2, ctx));
  weir_graph *graph = end_capture(ctx);
  CHECK_PATTERN(out, 2, NULL);
  for (int i = 0; i < 2; i++) RELEASE(halves[i].dst, (weir_tensor *)halves[i].src);
  RELEASE(wide, narrow, backward, relayed);

  /* These would get the graph's buffers, its scratch memory too, if it had let them go. */
  weir_tensor *bystanders[8];
  for (int i = 0; i < COUNT(bystanders); i++) bystanders[i] = on_gpu(5);
  for (uint64_t seed = 10; seed < 13; seed++) {
    write_pattern(in, seed, NULL);
    OK(weir_graph_replay(graph));
    CHECK_PATTERN(out, seed, NULL);
  }
  for (int i = 0; i < COUNT(bystanders); i++) CHECK_PATTERN(bystanders[i], 5, NULL);
  release_tensors(bystanders, COUNT(bystanders));
  RELEASE(in, out);
  weir_graph_release(graph);
}

/* Each op, and cuBLAS itself, is first used inside the capture. */
static void builtins_run_at_each_replay(weir_context *ctx) {
  weir_tensor *x = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(256, 16));
  weir_tensor *w = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(16, 256));
  weir_tensor *y = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(256, 256));
  weir_tensor *total = new_tensor(WEIR_FLOAT32, weir_cuda(0), 0, NULL);
  OK(weir_graph_begin(ctx));
  OK(weir_fill(w, &(float){0.5F}, WEIR_FLOAT32, ctx));
  OK(weir_matmul(y, x, w, 0, ctx));
  OK(weir_relu(y, y, ctx));
  OK(weir_mul(y, y, y, ctx));
  OK(weir_add(y, y, y, ctx));
  OK(weir_sum(total, y, 0, NULL, ctx));
  weir_graph *graph = end_capture(ctx);
  RELEASE(w, y);
  for (int value = -1; value <= 2; value++) {
    OK(weir_fill(x, &value, WEIR_INT32, NULL));
    OK(weir_graph_replay(graph));
    double product = value > 0 ? 8 * value : 0;
    CHECK(item_of(total, NULL) == 256 * 256 * 2 * product * product, "x is %d", value);
    OK(weir_memory_trim(weir_cuda(0))); /* must spare the workspace that the graph uses */
  }
  RELEASE(x, total);
  weir_graph_release(graph);
}

static void a_replay_is_ordered_with_other_contexts(weir_context *ctx) {
  weir_context *before = new_context(weir_cuda(0)), *after = new_context(weir_cuda(0));
  weir_tensor *src = on_gpu(1), *dst = on_gpu(2), *news = on_gpu(3), *junk = on_gpu(4);
  weir_tensor *old_dst = on_gpu(5), *new_dst = on_gpu(6);
  weir_graph *graph = capture_copy(dst, src, ctx);
  OK(weir_graph_replay(graph));
  weir_context *stalled[] = {before, ctx};
  for (int i = 0; i < COUNT(stalled); i++) {
    write_pattern(dst, 2, NULL);
    gpu_hold *held = hold_long(stalled[i]);
    OK(copy_in_place(old_dst, dst, before));
    OK(copy_in_place(src, news, before));
    OK(weir_graph_replay(graph));
    OK(copy_in_place(src, junk, after));
    OK(copy_in_place(new_dst, dst, after));
    let_go(held);
    CHECK_PATTERN(new_dst, 3, NULL);
    CHECK_PATTERN(old_dst, 2, NULL);
  }
  weir_graph_release(graph);
  RELEASE(src, dst, news, junk, old_dst, new_dst);
  weir_context_release(before);
  weir_context_release(after);
}

static void a_replay_is_ordered_with_outside_code(weir_context *ctx) {
  outside_stream stream = new_outside_stream();
  for (weir_sharing sharing = WEIR_SHARE_FENCED; sharing <= WEIR_SHARE_STREAM; sharing++) {
    producer *from = new_producer(weir_cuda(0), 1), *to = new_producer(weir_pinned(), 2);
    char *news = new_raw_pinned(3);
    weir_share_options terms = terms_for(sharing, stream);
    weir_tensor *src = NULL, *dst = NULL;
    OK(import_from(from, VERSIONED, &terms, &src));
    OK(import_from(to, VERSIONED, NULL, &dst));
    weir_graph *graph = capture_copy(dst, src, ctx);
    RELEASE(src, dst);
    gpu_hold *held = gpu_hold_stream(0, stream.raw, HOLD_BRIEF_MS);
    gpu_copy(0, stream.raw, from->memory, news, BYTES);
    OK(weir_graph_replay(graph));
    CHECK_RAW(to->memory, 3);
    gpu_release(held);
    CHECK(from->deletions == 0 && to->deletions == 0);
    weir_graph_release(graph);
    free_producer(from);
    free_producer(to);
    gpu_free_pinned(news);
  }
  free_outside_stream(stream);
}

static void everything_can_be_released_under_a_queued_replay(weir_context *unused) {
  (void)unused;
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *src = on_gpu(1), *dst = on_gpu(2), *junk = on_gpu(3);
  weir_graph *graph = capture_copy(dst, src, ctx);
  FAILS(weir_tensor_copy_from(dst, dst, weir_pinned(), ctx), WEIR_ERROR_INVALID, "graph");
  OK(weir_graph_replay(graph)); /* the first launch may wait */
  write_pattern(dst, 2, NULL);
  gpu_hold *held = hold_long(ctx);
  RELEASE(src);
  weir_context_release(ctx);
  OK(weir_graph_replay(graph));
  weir_graph_release(graph);
  weir_tensor *fresh[8];
  for (int i = 0; i < COUNT(fresh); i++) {
    fresh[i] = new_unallocated(WEIR_UINT8);
    OK(weir_tensor_copy_from(fresh[i], junk, weir_cuda(0), NULL));
  }
  let_go(held);
  CHECK_PATTERN(dst, 1, NULL);
  release_tensors(fresh, COUNT(fresh));
  RELEASE(dst, junk);
}

static void a_failed_write_passes_through_a_replay(weir_context *ctx) {
  weir_tensor *src = on_gpu(1), *middle = on_gpu(2), *dst = on_gpu(3), *other = on_gpu(4);
  weir_tensor *sound = on_gpu(5), *host = new_unallocated(WEIR_UINT8);
  weir_context *breaker = new_context(weir_cuda(0));
  OK(weir_graph_begin(ctx));
  OK(copy_in_place(middle, src, ctx));
  OK(weir_op_run(ctx, &relay, (const weir_tensor *[]){middle}, &dst, NULL));
  OK(copy_in_place(other, sound, ctx));
  weir_graph *graph = end_capture(ctx);
  FAILS(weir_op_run(breaker, &failing, NULL, &src, NULL), WEIR_ERROR_KERNEL, "broke down");
  FAILS(weir_op_run(breaker, &failing, NULL, &other, NULL), WEIR_ERROR_KERNEL, "broke down");
  OK(weir_graph_replay(graph));
  FAILS(weir_context_synchronize(ctx), WEIR_ERROR_KERNEL, "broke down");
  FAILS(weir_tensor_copy_from(host, dst, weir_cpu(), breaker), WEIR_ERROR_KERNEL, "broke down");
  FAILS(weir_context_synchronize(breaker), WEIR_ERROR_KERNEL, "broke down");
  CHECK_PATTERN(other, 5, NULL);
  write_pattern(src, 6, NULL);
  OK(weir_graph_replay(graph));
  CHECK_PATTERN(dst, 6, NULL);
  RELEASE(src, middle, dst, other, sound, host);
  weir_graph_release(graph);
  weir_context_release(breaker);
}

static void refusals_leave_the_capture_valid(weir_context *ctx) {
  weir_tensor *src = on_gpu(1), *dst = on_gpu(2), *spared = on_gpu(3);
  weir_tensor *pageable = new_pattern(weir_cpu(), BYTES, 4);
  weir_tensor *pinned = new_pattern(weir_pinned(), BYTES, 5), *none = new_unallocated(WEIR_UINT8);
  weir_copy_pair batch[] = {{spared, src, weir_cuda(0)}, {none, src, weir_cpu()}};
  weir_graph *earlier = capture_copy(spared, src, ctx);
  weir_stream *stream = weir_context_stream(ctx);
  weir_event *event = NULL;
  OK(weir_event_create(weir_cuda(0), 0, &event));
  consumer lent;

  OK(weir_graph_begin(ctx));
  FAILS(copy_in_place(spared, pageable, ctx), WEIR_ERROR_STATE, "captur", "pageable");
  FAILS(copy_in_place(pageable, src, ctx), WEIR_ERROR_STATE, "captur", "pageable");
  FAILS(copy_in_place(pinned, pageable, ctx), WEIR_ERROR_STATE, "captur");
  FAILS(weir_tensor_copy_many(batch, 2, ctx), WEIR_ERROR_STATE, "captur", "pair 1");
  FAILS(weir_tensor_map(pinned, WEIR_MAP_READ, &(void *){NULL}), WEIR_ERROR_STATE, "captur", "map");
  FAILS(export_to(src, VERSIONED, NULL, &lent), WEIR_ERROR_STATE, "captur", "export");
  FAILS(weir_context_synchronize(ctx), WEIR_ERROR_STATE, "captur");
  FAILS(weir_stream_query(stream, &(bool){false}), WEIR_ERROR_STATE, "captur");
  FAILS(weir_event_record(event, stream), WEIR_ERROR_STATE, "captur");
  FAILS(weir_stream_wait_event(stream, event), WEIR_ERROR_STATE, "captur");
  FAILS(weir_device_synchronize(weir_cuda(0)), WEIR_ERROR_STATE, "captur");
  FAILS(weir_graph_replay(earlier), WEIR_ERROR_STATE, "captur");
  FAILS(weir_graph_begin(ctx), WEIR_ERROR_STATE, "another capture");
  FAILS(weir_add(dst, pageable, src, ctx), WEIR_ERROR_UNSUPPORTED, "uint8");
  OK(copy_in_place(dst, src, ctx));
  weir_graph *graph = end_capture(ctx);

  OK(weir_graph_replay(graph));
  CHECK_PATTERN(dst, 1, NULL);
  CHECK_PATTERN(spared, 3, NULL);
  CHECK(!weir_tensor_has_storage(none));
  RELEASE(src, dst, spared, pageable, pinned, none);
  weir_graph_release(graph);
  weir_graph_release(earlier);
  weir_event_release(event);
}

static void a_failed_launcher_gives_no_graph_and_no_damage(weir_context *ctx) {
  weir_tensor *tensor = on_gpu(1);
  weir_graph *graph = NULL;
  FAILS(weir_graph_end(ctx, &graph), WEIR_ERROR_STATE, "not capturing");
  OK(weir_graph_begin(ctx));
  FAILS(weir_op_run(ctx, &failing, NULL, &tensor, NULL), WEIR_ERROR_KERNEL, "broke down");
  FAILS(weir_graph_end(ctx, &graph), WEIR_ERROR_KERNEL, "broke down");
  CHECK(!graph);
  CHECK_PATTERN(tensor, 1, ctx);
  OK(weir_graph_begin(ctx));
  graph = end_capture(ctx);
  OK(weir_graph_replay(graph));
  weir_graph_release(graph);
  RELEASE(tensor);
}

/* Its fence would break the capture, so it comes afterwards, still before any reuse. */
static void an_export_can_end_during_a_capture(weir_context *ctx) {
  weir_tensor *exported = on_gpu(1), *src = on_gpu(2), *dst = on_gpu(3), *fresh[8];
  char *seen = new_raw_pinned(4);
  void *stream = gpu_stream_create(0);
  consumer lent;
  OK(export_to(exported, VERSIONED, NULL, &lent));
  RELEASE(exported);
  gpu_hold *held = gpu_hold_stream(0, stream, HOLD_BRIEF_MS);
  gpu_copy(0, stream, seen, lent.tensor->data, BYTES);
  OK(weir_graph_begin(ctx));
  end_export(lent);
  OK(copy_in_place(dst, src, ctx));
  weir_graph *graph = end_capture(ctx);
  OK(weir_graph_replay(graph));
  for (int i = 0; i < COUNT(fresh); i++) fresh[i] = on_gpu(5);
  gpu_release(held);
  gpu_stream_synchronize(0, stream);
  CHECK_RAW(seen, 1);
  CHECK_PATTERN(dst, 2, NULL);
  release_tensors(fresh, COUNT(fresh));
  RELEASE(src, dst);
  weir_graph_release(graph);
  gpu_stream_destroy(0, stream);
  gpu_free_pinned(seen);
}

#define RUN(story) run(story, #story)

static void run(void (*story)(weir_context *), const char *name) {
  need_gpu();
  describe_case("%s", name);
  weir_context *ctx = new_context(weir_cuda(0));
  story(ctx);
  OK(weir_context_synchronize(ctx));
  weir_context_release(ctx);
  CHECK(stats_of(weir_cuda(0)).in_use == 0 && stats_of(weir_pinned()).in_use == 0);
}

Test(graphs, replays_act_like_the_calls_they_hold) {
  RUN(copies_batches_and_ops_run_at_each_replay);
  RUN(a_replay_is_ordered_with_other_contexts);
  RUN(a_replay_is_ordered_with_outside_code);
  RUN(a_failed_write_passes_through_a_replay);
  RUN(everything_can_be_released_under_a_queued_replay);
}

Test(graphs, builtins_and_matmul_can_be_captured) { RUN(builtins_run_at_each_replay); }

Test(graphs, a_capture_survives_what_it_cannot_hold) {
  RUN(refusals_leave_the_capture_valid);
  RUN(a_failed_launcher_gives_no_graph_and_no_damage);
  RUN(an_export_can_end_during_a_capture);
}

Test(graphs, bad_arguments_are_refused) {
  weir_context *ctx = new_context(weir_cpu());
  weir_graph *graph = NULL;
  FAILS(weir_graph_begin(ctx), WEIR_ERROR_UNSUPPORTED, "CUDA context");
  FAILS(weir_graph_end(ctx, &graph), WEIR_ERROR_STATE, "not capturing");
  FAILS(weir_graph_begin(NULL), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_graph_end(NULL, &graph), WEIR_ERROR_INVALID, "NULL");
  FAILS(weir_graph_replay(NULL), WEIR_ERROR_INVALID, "NULL");
  weir_graph_release(NULL);
  weir_context_release(ctx);
}
