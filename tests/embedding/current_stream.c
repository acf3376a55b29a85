/* Memory of a library that tells its current stream, and pinned memory under outside GPU work. */
#include <string.h>

#include "outside.h"

TestSuite(current_stream, .timeout = TIMEOUT);

static _Thread_local void *current;
static int questions;

static weir_status tell_current(void *library, int device, void **stream) {
  questions++;
  *stream = current;
  return library == &questions && device >= 0
             ? WEIR_OK
             : weir_fail(WEIR_ERROR_INVALID, "the library is confused");
}

static weir_share_options terms = {sizeof terms, WEIR_SHARE_CURRENT_STREAM,
                                   .current_stream = tell_current, .library = &questions};

static weir_tensor *wrap(void *data, int64_t bytes, weir_place place,
                         const weir_share_options *options) {
  weir_tensor *tensor = NULL;
  OK(weir_tensor_wrap(data, WEIR_UINT8, SHAPE(bytes), NULL, place, options, &tensor));
  return tensor;
}

TestOnGpu(current_stream, a_call_is_one_more_op_on_it_and_waits_for_no_other) {
  void *unrelated = gpu_stream_create(0), *device = gpu_malloc(0, BYTES);
  char *first = new_raw_pinned(1), *seen = new_raw_pinned(0);
  current = gpu_stream_create(0);
  weir_context *contexts[] = {NULL, new_context(weir_cuda(0))};
  weir_tensor *theirs = wrap(device, BYTES, weir_cuda(0), &terms);
  weir_tensor *read = new_pattern(weir_cuda(0), BYTES, 0),
              *second = new_pattern(weir_cuda(0), BYTES, 2);
  gpu_hold *beside = gpu_hold_stream(0, unrelated, HOLD_LONG_MS);
  for (int i = 0; i < COUNT(contexts); i++) {
    gpu_hold *held = gpu_hold_stream(0, current, HOLD_LONG_MS);
    gpu_copy(0, current, device, first, BYTES);
    OK(copy_in_place(read, theirs, contexts[i]));
    OK(copy_in_place(theirs, second, contexts[i]));
    gpu_copy(0, current, seen, device, BYTES);
    let_go(held);
    gpu_stream_synchronize(0, current);
    CHECK_RAW(seen, 2);
    CHECK_PATTERN(read, 1, NULL);
    write_pattern(read, 0, NULL);
  }
  let_go(beside);
  RELEASE(theirs, read, second);
  weir_context_release(contexts[1]);
}

TestOnGpu(current_stream, a_call_also_waits_for_the_stream_of_the_call_before) {
  void *streams[] = {gpu_stream_create(0), gpu_stream_create(0)}, *device = gpu_malloc(0, BYTES);
  char *patterns[] = {new_raw_pinned(0), new_raw_pinned(1)};
  current = streams[0];
  weir_tensor *theirs = wrap(device, BYTES, weir_cuda(0), &terms),
              *read = new_pattern(weir_cuda(0), BYTES, 9);
  for (int i = 0; i < 4; i++) {
    gpu_hold *held = gpu_hold_stream(0, current, HOLD_LONG_MS);
    gpu_copy(0, current, device, patterns[i % 2], BYTES);
    current = streams[!(i % 2)];
    OK(copy_in_place(read, theirs, NULL));
    let_go(held);
    CHECK_PATTERN(read, i % 2, NULL);
  }
  RELEASE(theirs, read);
}

static weir_status do_nothing(const weir_op_call *call) {
  (void)call;
  return WEIR_OK;
}

TestOnGpu(current_stream, a_batch_asks_once_and_small_work_runs_on_that_stream) {
  enum { PAIRS = 20 };
  char *device = gpu_malloc(0, PAIRS * KIB);
  current = gpu_stream_create(0);
  weir_copy_pair pairs[PAIRS];
  for (int i = 0; i < PAIRS; i++)
    pairs[i] = (weir_copy_pair){wrap(device + i * KIB, KIB, weir_cuda(0), &terms),
                                new_pattern(weir_cpu(), KIB, (uint64_t)i), weir_cuda(0)};
  weir_context *usual = NULL;
  OK(weir_context_default(weir_cuda(0), &usual));
  hold *held = hold_context(usual, HOLD_LONG_MS);
  questions = 0;
  OK(weir_tensor_copy_many(pairs, PAIRS, NULL));
  CHECK(questions == 1);
  static const weir_op idle = {sizeof idle, "idle", .cuda = do_nothing, .output_count = 1,
                               .on_caller = true};
  OK(weir_op_run(NULL, &idle, NULL, &pairs[0].dst, NULL));
  for (int i = 0; i < PAIRS; i++) {
    CHECK_PATTERN(pairs[i].dst, (uint64_t)i, NULL);
    RELEASE(pairs[i].dst, (weir_tensor *)pairs[i].src);
  }
  CHECK_HELD(held);
  hold_release(held);
}

static void count(void *calls) { ++*(int *)calls; }

TestOnGpu(current_stream, an_owner_that_waits_gets_its_memory_back_at_once) {
  void *device = gpu_malloc(0, BYTES);
  char *first = new_raw_pinned(1), *second = new_raw_pinned(2);
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *read = new_pattern(weir_cuda(0), BYTES, 0);
  int deletions = 0;
  weir_share_options options = terms;
  options.deleter = count;
  options.owner = &deletions;
  options.owner_waits = true;
  current = gpu_stream_create(0);
  gpu_copy(0, current, device, first, BYTES);
  weir_tensor *theirs = wrap(device, BYTES, weir_cuda(0), &options);
  gpu_hold *held = hold_long(ctx);
  OK(copy_in_place(read, theirs, ctx));
  RELEASE(theirs);
  CHECK(deletions == 1);
  gpu_copy(0, current, device, second, BYTES);
  let_go(held);
  CHECK_PATTERN(read, 1, NULL);
  RELEASE(read);
  weir_context_release(ctx);
}

TestOnGpu(current_stream, an_owner_waits_for_the_consumer_of_an_export_too) {
  void *side = gpu_stream_create(0), *device = gpu_malloc(0, BYTES);
  int deletions = 0;
  weir_share_options options = terms;
  options.deleter = count;
  options.owner = &deletions;
  options.owner_waits = true;
  current = gpu_stream_create(0);
  weir_tensor *theirs = wrap(device, BYTES, weir_cuda(0), &options);
  consumer lent;
  OK(export_to(theirs, VERSIONED, NULL, &lent));
  gpu_hold *held = gpu_hold_stream(0, side, HOLD_BRIEF_MS);
  gpu_copy(0, side, new_raw_pinned(0), lent.tensor->data, BYTES);
  end_export(lent);
  RELEASE(theirs);
  CHECK(deletions == 0);
  gpu_release(held);
  OK(weir_device_synchronize(weir_cuda(0)));
  CHECK(deletions == 1);
}

TestOnGpu(current_stream, each_export_of_one_tensor_is_followed_on_its_own_stream) {
  void *usual = gpu_stream_create(0), *side = gpu_stream_create(0), *device = gpu_malloc(0, BYTES);
  char *seen = new_raw_pinned(0);
  weir_tensor *pinned = new_pattern(weir_pinned(), BYTES, 0);
  consumer lent[3];
  for (int i = 0; i < COUNT(lent); i++) {
    weir_tensor *next = new_pattern(weir_cpu(), BYTES, i + 1);
    current = side;
    OK(export_to(pinned, VERSIONED, &terms, &lent[i]));
    gpu_hold *held = gpu_hold_stream(0, side, HOLD_BRIEF_MS);
    gpu_copy(0, side, device, lent[i].tensor->data, BYTES);
    gpu_copy(0, side, seen, device, BYTES);
    current = usual;
    OK(copy_in_place(pinned, next, NULL));
    gpu_release(held);
    gpu_stream_synchronize(0, side);
    CHECK_RAW(seen, i);
    RELEASE(next);
  }
  for (int i = 0; i < COUNT(lent); i++) end_export(lent[i]);
  RELEASE(pinned);
}

TestOnGpu(current_stream, pinned_memory_waits_for_outside_gpu_work) {
  outside_stream side = new_outside_stream();
  current = side.raw;
  void *device = gpu_malloc(0, BYTES);
  gpu_copy(0, current, device, new_raw_pinned(1), BYTES);
  weir_share_options ways[] = {terms, terms_for(WEIR_SHARE_FENCED, side),
                               terms_for(WEIR_SHARE_STREAM, side)};
  for (int i = 0; i < 2 * COUNT(ways); i++) {
    describe_case("way %d", i);
    char *pinned = new_raw_pinned(0);
    weir_tensor *theirs = wrap(pinned, BYTES, weir_pinned(), &ways[i / 2]),
                *read = new_unallocated(WEIR_UINT8);
    gpu_hold *held = gpu_hold_stream(0, current, HOLD_BRIEF_MS);
    gpu_copy(0, current, pinned, device, BYTES);
    OK(weir_tensor_copy_from(read, theirs, i % 2 ? weir_cpu() : weir_cuda(0), NULL));
    memset(pinned, 0, BYTES); /* The call has finished with it. */
    CHECK_PATTERN(read, 1, NULL);
    gpu_release(held);
    RELEASE(theirs, read);
  }
  free_outside_stream(side);
}

TestOnGpu(current_stream, exported_memory_is_reused_only_after_work_on_any_stream) {
  void *side = gpu_stream_create(0), *device = gpu_malloc(0, BYTES);
  char *seen = new_raw_pinned(0);
  current = gpu_stream_create(0);
  weir_place places[] = {weir_cuda(0), weir_pinned()};
  for (int i = 0; i < COUNT(places); i++) {
    OK(weir_memory_set_limit(places[i], BYTES));
    weir_tensor *tensor = new_pattern(places[i], BYTES, 1);
    consumer lent;
    OK(export_to(tensor, VERSIONED, &terms, &lent));
    gpu_hold *held = gpu_hold_stream(0, side, 10 * HOLD_BRIEF_MS);
    gpu_copy(0, side, device, lent.tensor->data, BYTES);
    gpu_copy(0, side, seen, device, BYTES);
    gpu_capture_begin(0, current);
    RELEASE(tensor);
    end_export(lent);
    CHECK(!gpu_can_hold() || gpu_is_held(held), "ending the export waited");
    tensor = new_pattern(places[i], BYTES, 2);
    CHECK(gpu_capture_end(0, current));
    gpu_stream_synchronize(0, side);
    CHECK_RAW(seen, 1);
    gpu_release(held);
    RELEASE(tensor);
  }
}

static weir_status take_scratch(const weir_op_call *call) {
  CHECK(weir_stream_handle(weir_context_stream(call->context)) == current);
  return weir_op_scratch(call, MIB, &(void *){NULL});
}

TestOnGpu(current_stream, its_capture_takes_work_on_its_own_memory_and_refuses_the_rest) {
  static const weir_op op = {sizeof op, "scratch", .cuda = take_scratch, .output_count = 1};
  current = gpu_stream_create(0);
  weir_tensor *a = wrap(gpu_malloc(0, BYTES), BYTES, weir_cuda(0), &terms),
              *own = new_pattern(weir_cuda(0), BYTES, 3);
  weir_tensor *pinned = wrap(new_raw_pinned(4), BYTES, weir_pinned(), &terms),
              *host = new_pattern(weir_cpu(), BYTES, 5);
  void *memory = gpu_malloc(0, BYTES);
  gpu_copy(0, current, memory, new_raw_pinned(2), BYTES);
  write_pattern(a, 1, NULL);
  size_t in_use = stats_of(weir_cuda(0)).in_use;

  gpu_capture_begin(0, current);
  weir_tensor *b = wrap(memory, BYTES, weir_cuda(0), &terms);
  OK(copy_in_place(b, a, NULL));
  OK(weir_op_run(NULL, &op, NULL, &b, NULL));
  CHECK(stats_of(weir_cuda(0)).in_use == in_use + MIB);
  FAILS(copy_in_place(own, a, NULL), WEIR_ERROR_STATE, "capturing");
  FAILS(copy_in_place(b, host, NULL), WEIR_ERROR_STATE, "capturing");
  FAILS(copy_in_place(host, pinned, NULL), WEIR_ERROR_STATE, "capturing");
  weir_copy_pair mixed[] = {{own, host, weir_cuda(0)}, {b, a, weir_cuda(0)}};
  FAILS(weir_tensor_copy_many(mixed, 2, NULL), WEIR_ERROR_STATE, "pair 0", "capturing");
  FAILS(export_to(own, VERSIONED, &terms, &(consumer){0}), WEIR_ERROR_STATE, "capture");
  CHECK(gpu_capture_end(0, current));

  CHECK_PATTERN(b, 2, NULL); /* The graph was thrown away without a launch. */
  CHECK_PATTERN(own, 3, NULL);
  for (int waited = 0; waited < HOLD_LONG_MS && stats_of(weir_cuda(0)).in_use > in_use; waited++)
    sleep_ms(1);
  CHECK(stats_of(weir_cuda(0)).in_use == in_use);
  RELEASE(a, b, own, pinned, host);
}

TestOnGpu(current_stream, its_capture_keeps_the_indices_of_a_copy) {
  current = gpu_stream_create(0);
  int64_t values[1000]; /* Fewer would travel in the kernel's arguments. */
  for (int i = 0; i < COUNT(values); i++) values[i] = i * 7 % COUNT(values);
  weir_tensor *a = wrap(gpu_malloc(0, BYTES), BYTES, weir_cuda(0), &terms), *indices, *chosen;
  weir_tensor *b = wrap(gpu_malloc(0, BYTES), COUNT(values), weir_cuda(0), &terms);
  OK(weir_tensor_wrap(values, WEIR_INT64, SHAPE(COUNT(values)), NULL, weir_cpu(), NULL, &indices));
  write_pattern(b, 1, NULL);
  size_t in_use = stats_of(weir_cuda(0)).in_use;

  gpu_capture_begin(0, current);
  OK(weir_tensor_take(a, 0, indices, &chosen));
  OK(copy_in_place(b, chosen, NULL));
  RELEASE(chosen, indices);
  CHECK(stats_of(weir_cuda(0)).in_use > in_use);
  CHECK(gpu_capture_end(0, current));

  CHECK_PATTERN(b, 1, NULL);
  for (int waited = 0; waited < HOLD_LONG_MS && stats_of(weir_cuda(0)).in_use > in_use; waited++)
    sleep_ms(1);
  CHECK(stats_of(weir_cuda(0)).in_use == in_use);
  RELEASE(a, b);
}

TestOnGpu(current_stream, a_stream_that_takes_a_destroyed_ones_handle_is_kept_in_order) {
  weir_tensor *ours = new_pattern(weir_cuda(0), BYTES, 0);
  void *device = gpu_malloc(0, BYTES), *other = gpu_malloc(0, BYTES);
  char *pattern = new_raw_pinned(1);
  current = gpu_stream_create(0);
  weir_tensor *theirs = wrap(device, BYTES, weir_cuda(0), &terms);
  gpu_hold *held = gpu_hold_stream(0, current, HOLD_BRIEF_MS);
  gpu_copy(0, current, device, pattern, BYTES);
  OK(copy_in_place(ours, theirs, NULL));
  RELEASE(theirs);
  gpu_stream_destroy(0, current);
  current = gpu_stream_create(0);
  theirs = wrap(other, BYTES, weir_cuda(0), &terms);
  OK(copy_in_place(theirs, ours, NULL));
  CHECK_PATTERN(theirs, 1, NULL);
  gpu_release(held);
  RELEASE(ours, theirs);
}

TestOnGpu(current_stream, bad_terms_and_a_failing_library_are_refused) {
  void *device = gpu_malloc(0, BYTES);
  weir_tensor *none = NULL;
  weir_share_options bad[] = {
      terms, terms, terms, {sizeof terms, WEIR_SHARE_EXCLUSIVE, .owner_waits = true}};
  bad[0].current_stream = NULL;
  bad[1].sharing = WEIR_SHARE_FENCED;
  bad[2].library = NULL;
  const char *causes[] = {"current_stream", "current_stream", "confused", "owner_waits"};
  for (int i = 0; i < COUNT(bad); i++)
    FAILS(weir_tensor_wrap(device, WEIR_UINT8, SHAPE(BYTES), NULL, weir_cuda(0), &bad[i], &none),
          WEIR_ERROR_INVALID, causes[i]);
}

TestOnGpu(current_stream, pinned_memory_that_was_registered_in_pieces_copies_like_any_other) {
  enum { PIECE = 1 << 20, ROW = 3000 };
  char *memory = aligned_alloc(PIECE, 4 * PIECE);
  CHECK(memory != NULL);
  pattern_fill(memory, 3 * PIECE, 1);
  for (int i = 0; i < 3; i++) gpu_register(memory + i * PIECE, PIECE);
  weir_place found;
  OK(weir_place_of(memory + 1, 3 * PIECE - 1, &found));
  CHECK(found.kind == WEIR_PLACE_PINNED);
  OK(weir_place_of(memory + 1, 3 * PIECE, &found));
  CHECK(found.kind == WEIR_PLACE_CPU);

  weir_tensor *pool = wrap(memory, 3 * PIECE, weir_pinned(), NULL),
              *device = new_unallocated(WEIR_UINT8), *rows = NULL;
  OK(weir_tensor_copy_from(device, pool, weir_cuda(0), NULL));
  CHECK_PATTERN(device, 1, NULL);
  OK(weir_tensor_as_strided(pool, SHAPE(1000, ROW), (int64_t[]){ROW + 100, 1}, 7, &rows));
  weir_tensor *other = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(1000, ROW));
  write_pattern(other, 2, NULL);
  OK(copy_in_place(rows, other, NULL));
  CHECK_PATTERN(rows, 2, NULL);
  RELEASE(pool, device, rows, other);
}
