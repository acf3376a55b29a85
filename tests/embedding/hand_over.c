/* DLPack tensors pass between weir and outside streams with work still held up on either side. */
#include "outside.h"

TestSuite(hand_over, .timeout = TIMEOUT);

typedef struct scene {
  weir_sharing sharing;
  dl_version version;
  weir_context *ctx;
  outside_stream stream;
  weir_share_options terms;
  char *outside_data, *outside_copy;  /* pattern 1, and where outside code reads to */
  weir_tensor *weir_data, *weir_copy; /* pattern 2, and where weir reads to */
} scene;

/* A fence covers any stream, even one made after the hand-over and destroyed at once. */
static void copy_outside(const scene *s, void *dst, const void *src) {
  void *stream = s->sharing == WEIR_SHARE_FENCED ? gpu_stream_create(0) : s->stream.raw;
  gpu_copy(0, stream, dst, src, BYTES);
  if (stream != s->stream.raw) gpu_stream_destroy(0, stream);
}

static void check_both_copies(const scene *s) {
  CHECK_PATTERN(s->weir_copy, 1, NULL);
  OK(weir_device_synchronize(weir_cuda(0)));
  CHECK_RAW(s->outside_copy, 2);
}

static void import_from_a_busy_producer(const scene *s) {
  producer *from = new_producer(weir_cuda(0), 9);
  gpu_hold *held = gpu_hold_stream(0, s->stream.raw, HOLD_LONG_MS);
  gpu_copy(0, s->stream.raw, from->memory, s->outside_data, BYTES);
  weir_tensor *tensor = NULL;
  OK(import_from(from, s->version, &s->terms, &tensor));
  OK(copy_in_place(s->weir_copy, tensor, s->ctx));
  OK(copy_in_place(tensor, s->weir_data, s->ctx));
  if (s->sharing != WEIR_SHARE_EXCLUSIVE) copy_outside(s, s->outside_copy, from->memory);
  RELEASE(tensor);
  CHECK(from->deletions == 0 || !gpu_can_hold(), "deleted before weir's work on it");
  let_go(held);
  if (s->sharing == WEIR_SHARE_EXCLUSIVE)
    CHECK_PATTERN(s->weir_copy, 1, NULL);
  else
    check_both_copies(s);
  free_producer(from);
}

static void export_with_work_pending(const scene *s) {
  weir_tensor *tensor = new_pattern(weir_cuda(0), BYTES, 9);
  gpu_hold *held = hold_long(s->ctx);
  OK(copy_in_place(tensor, s->weir_data, s->ctx));
  consumer lent;
  OK(export_to(tensor, s->version, &s->terms, &lent));
  gpu_copy(0, s->stream.raw, s->outside_copy, lent.tensor->data, BYTES);
  gpu_copy(0, s->stream.raw, lent.tensor->data, s->outside_data, BYTES);
  OK(copy_in_place(s->weir_copy, tensor, NULL));
  let_go(held);
  check_both_copies(s);
  end_export(lent);
  RELEASE(tensor);
}

/* The consumer lets go while its read is still queued. */
static void overwrite_after_the_export(const scene *s, bool through_new_tensors) {
  weir_tensor *tensor = new_pattern(weir_cuda(0), BYTES, 2), *fresh[8] = {NULL};
  weir_tensor *junk = new_pattern(weir_cuda(0), BYTES, 9);
  consumer lent;
  OK(export_to(tensor, s->version, &s->terms, &lent));
  if (through_new_tensors) RELEASE(tensor);
  gpu_hold *held = gpu_hold_stream(0, s->stream.raw, HOLD_LONG_MS);
  gpu_copy(0, s->stream.raw, s->outside_copy, lent.tensor->data, BYTES);
  end_export(lent);
  for (int i = 0; i < COUNT(fresh); i++) {
    fresh[i] = through_new_tensors || i > 0 ? new_unallocated(WEIR_UINT8) : tensor;
    OK(weir_tensor_copy_from(fresh[i], junk, weir_cuda(0), s->ctx));
  }
  let_go(held);
  CHECK_PATTERN(fresh[0], 9, s->ctx);
  gpu_stream_synchronize(0, s->stream.raw);
  CHECK_RAW(s->outside_copy, 2);
  release_tensors(fresh, COUNT(fresh));
  RELEASE(junk);
}

static void overwrite_in_place(const scene *s) { overwrite_after_the_export(s, false); }
static void reuse_the_memory(const scene *s) { overwrite_after_the_export(s, true); }

static void a_home_stream_ignores_other_streams(const scene *s) {
  producer *from = new_producer(weir_cuda(0), 1);
  weir_tensor *tensor = NULL;
  CHECK_PATTERN(s->weir_data, 2, NULL); /* staging memory is made before the hold */
  gpu_hold *held = hold_long(s->ctx);
  OK(import_from(from, s->version, &s->terms, &tensor));
  CHECK_PATTERN(tensor, 1, NULL);
  let_go(held);

  outside_stream other = new_outside_stream();
  weir_share_options other_home = terms_for(WEIR_SHARE_STREAM, other);
  consumer lent;
  FAILS(export_to(tensor, s->version, &other_home, &lent), WEIR_ERROR_INVALID, "another home");
  OK(export_to(tensor, s->version, &s->terms, &lent));
  end_export(lent);
  RELEASE(tensor);
  free_outside_stream(other);
  free_producer(from);
}

#define PLAY(story, sharing) play(story, #story ", " #sharing, sharing)

static void play(void (*story)(const scene *), const char *name, weir_sharing sharing) {
  for (dl_version version = VERSIONED; version < VERSIONS; version++) {
    describe_case("%s, %s", name, version ? "legacy" : "versioned");
    scene s = {sharing, version, new_context(weir_cuda(0)), .stream = new_outside_stream()};
    s.terms = terms_for(sharing, s.stream);
    s.outside_data = new_raw_pinned(1);
    s.outside_copy = new_raw_pinned(7);
    s.weir_data = new_pattern(weir_cuda(0), BYTES, 2);
    s.weir_copy = new_pattern(weir_cuda(0), BYTES, 8);
    story(&s);
    OK(weir_device_synchronize(weir_cuda(0)));
    RELEASE(s.weir_data, s.weir_copy);
    gpu_free_pinned(s.outside_data);
    gpu_free_pinned(s.outside_copy);
    free_outside_stream(s.stream);
    weir_context_release(s.ctx);
  }
}

/* The host reads an export at once: after the export itself, and after each later call. */
static void host_memory_is_ready(weir_place place, weir_place source_place) {
  describe_case("%s", weir_place_name(place).text);
  weir_context *ctx = new_context(source_place);
  weir_tensor *tensor = new_pattern(place, BYTES, 9);
  weir_tensor *first = new_pattern(source_place, BYTES, 1);
  weir_tensor *second = new_pattern(source_place, BYTES, 2);
  hold *held = hold_context(ctx, HOLD_BRIEF_MS);
  OK(copy_in_place(tensor, first, ctx));
  consumer lent;
  OK(export_to(tensor, VERSIONED, NULL, &lent));
  CHECK_RAW(lent.tensor->data, 1);
  hold_release(held);
  held = hold_context(ctx, HOLD_BRIEF_MS);
  OK(copy_in_place(tensor, second, ctx));
  CHECK_RAW(lent.tensor->data, 2);
  hold_release(held);
  end_export(lent);
  RELEASE(tensor, first, second);
  weir_context_release(ctx);
}

Test(hand_over, exported_cpu_memory_is_ready) { host_memory_is_ready(weir_cpu(), weir_cpu()); }

Test(hand_over, outside_streams_stay_in_order_with_weir) {
  need_gpu();
  PLAY(a_home_stream_ignores_other_streams, WEIR_SHARE_STREAM);
  host_memory_is_ready(weir_pinned(), weir_cuda(0));
  PLAY(import_from_a_busy_producer, WEIR_SHARE_FENCED);
  PLAY(import_from_a_busy_producer, WEIR_SHARE_STREAM);
  PLAY(import_from_a_busy_producer, WEIR_SHARE_EXCLUSIVE);
  PLAY(export_with_work_pending, WEIR_SHARE_FENCED);
  PLAY(export_with_work_pending, WEIR_SHARE_STREAM);
  PLAY(overwrite_in_place, WEIR_SHARE_FENCED);
  PLAY(overwrite_in_place, WEIR_SHARE_STREAM);
  PLAY(reuse_the_memory, WEIR_SHARE_FENCED);
  PLAY(reuse_the_memory, WEIR_SHARE_STREAM);
}
