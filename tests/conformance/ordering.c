/* The ordering guarantee: right data without synchronization, and no wait that isn't needed. */
#include "check.h"

#define BYTES (512 * KIB)

static weir_context *first, *second;

static void use_contexts(weir_place first_place, weir_place second_place) {
  first = new_context(first_place);
  second = new_context(second_place);
}

static void release_contexts(void) {
  weir_context_release(first);
  weir_context_release(second);
  first = second = NULL;
}

TestSuite(ordering, .fini = release_contexts, .timeout = TIMEOUT);

/* Gives work that wrongly isn't waiting the time to run first. */
static void release_late(hold *held) {
  sleep_ms(2);
  CHECK_HELD(held);
  hold_release(held);
}

static void overwrite_mapped(weir_tensor *tensor, uint64_t seed) {
  void *data = NULL;
  OK(weir_tensor_map(tensor, WEIR_MAP_WRITE, &data));
  pattern_fill(data, (size_t)weir_tensor_numel(tensor), seed);
  OK(weir_tensor_unmap(tensor));
}

static weir_place host_side(weir_place place) {
  return place.kind == WEIR_PLACE_CUDA ? weir_pinned() : weir_cpu();
}

TestOnCpuAndGpu(ordering, the_host_may_read_or_overwrite_at_once) {
  use_contexts(place, place);
  weir_tensor *far = new_pattern(place, BYTES, 0), *host = new_pattern(host_side(place), BYTES, 99);
  for (uint64_t round = 0; round < 10; round++) {
    hold *held = hold_context(first, 10);
    OK(copy_in_place(host, far, first));
    CHECK(maps_to_pattern(host, round), "a download was read too early");
    hold_release(held);

    overwrite_mapped(host, round + 1);
    held = hold_context(first, 10);
    OK(copy_in_place(far, host, first));
    overwrite_mapped(host, 99);
    CHECK_PATTERN(far, round + 1, first);
    hold_release(held);
  }
  RELEASE(far, host);
}

typedef enum hazard { READ_AFTER_WRITE, WRITE_AFTER_READ, WRITE_AFTER_WRITE, HAZARDS } hazard;

/* A held context copies between `shared` and `early`, then another between it and `late`. */
static void check_hazard(hazard kind, weir_place at, weir_place early_at, weir_place late_at,
                         bool may_block) {
  describe_case("hazard %d at %s, first with %s, then with %s", (int)kind, NAME(at), NAME(early_at),
                NAME(late_at));
  use_contexts(context_place_for(early_at, at), context_place_for(late_at, at));
  weir_tensor *shared = new_pattern(at, BYTES, 1), *early = new_pattern(early_at, BYTES, 2);
  weir_tensor *late = new_pattern(late_at, BYTES, 3);
  hold *held = hold_context(first, may_block ? 5 : HOLD_LONG_MS);
  OK(kind == WRITE_AFTER_READ ? copy_in_place(early, shared, first)
                              : copy_in_place(shared, early, first));
  OK(kind == READ_AFTER_WRITE ? copy_in_place(late, shared, second)
                              : copy_in_place(shared, late, second));
  (may_block ? hold_release : release_late)(held);
  OK(weir_context_synchronize(second));
  OK(weir_context_synchronize(first));
  CHECK_PATTERN(late, kind == READ_AFTER_WRITE ? 2 : 3, NULL);
  CHECK_PATTERN(shared, kind == READ_AFTER_WRITE ? 2 : 3, NULL);
  CHECK_PATTERN(early, kind == WRITE_AFTER_READ ? 1 : 2, NULL);
  RELEASE(shared, early, late);
  release_contexts();
}

static bool is_staged(weir_place a, weir_place b) {
  bool pageable = a.kind == WEIR_PLACE_CPU || b.kind == WEIR_PLACE_CPU;
  return pageable && context_place_for(a, b).kind == WEIR_PLACE_CUDA;
}

TestOnCpuAndGpu(ordering, conflicts_between_contexts_on_every_route) {
  weir_place places[MAX_PLACES];
  int count = places_up_to(place, places);
  for (int i = 0; i < count * count * count; i++) {
    weir_place at = places[i % count], early = places[i / count % count];
    weir_place late = places[i / count / count];
    bool gpu_after_cpu = context_place_for(early, at).kind == WEIR_PLACE_CPU &&
                         context_place_for(late, at).kind == WEIR_PLACE_CUDA;
    for (hazard kind = 0; kind < HAZARDS; kind++)
      check_hazard(kind, at, early, late,
                   gpu_after_cpu || is_staged(at, early) || is_staged(at, late));
  }
}

TestOnCpuAndGpu(ordering, released_memory_is_reused_only_after_its_work) {
  use_contexts(place, place);
  weir_tensor *noise = new_pattern(place, BYTES, 99), *fresh[8];
  for (uint64_t round = 0; round < 12; round++) {
    weir_place at = round % 2 ? place : host_side(place);
    bool reading = round % 4 < 2;
    weir_tensor *released = new_pattern(at, BYTES, round), *kept = new_pattern(place, BYTES, 98);
    hold *held = hold_context(first, HOLD_LONG_MS);
    OK(reading ? copy_in_place(kept, released, first) : copy_in_place(released, kept, first));
    RELEASE(released);
    for (int i = 0; i < COUNT(fresh); i++) {
      fresh[i] = new_tensor(WEIR_UINT8, at, SHAPE(BYTES));
      OK(copy_in_place(fresh[i], noise, second));
    }
    release_late(held);
    CHECK_PATTERN(kept, reading ? round : 98, first);
    for (int i = 0; i < COUNT(fresh); i++) CHECK_PATTERN(fresh[i], 99, second);
    release_tensors(fresh, COUNT(fresh));
    RELEASE(kept);
  }
  RELEASE(noise);
}

TestOnCpuAndGpu(ordering, anything_may_be_released_in_flight) {
  for (int order = 0; order < 4; order++) {
    weir_stream *stream = NULL;
    weir_context *ctx = NULL;
    weir_event *event = NULL;
    OK(weir_stream_create(place, WEIR_PRIORITY_NORMAL, &stream));
    OK(weir_context_create_on(stream, &ctx));
    OK(weir_event_create(place, 0, &event));
    weir_tensor *src = new_pattern(host_side(place), BYTES, 1), *dst = new_pattern(place, BYTES, 2);
    hold *held = hold_context(ctx, HOLD_LONG_MS);
    OK(copy_in_place(dst, src, ctx));
    OK(weir_event_record(event, stream));
    for (int step = order; step < order + 4; step++) {
      if (step % 4 == 0) weir_context_release(ctx);
      if (step % 4 == 1) RELEASE(src);
      if (step % 4 == 2) weir_stream_release(stream);
      if (step % 4 == 3) weir_event_release(event);
    }
    release_late(held);
    CHECK_PATTERN(dst, 1, NULL);
    RELEASE(dst);
  }
}

static weir_tensor *new_grid(weir_dtype dtype, weir_place place, bool by_columns) {
  weir_tensor *base = new_tensor(dtype, place, SHAPE(600, 1200)), *view = NULL;
  OK(weir_tensor_as_strided(base, SHAPE(600, 500),
                            by_columns ? (int64_t[]){2, 1200} : (int64_t[]){1200, 1}, 0, &view));
  RELEASE(base);
  return view;
}

TestOnGpu(ordering, pinned_and_device_copies_only_enqueue_in_any_layout) {
  use_contexts(weir_cuda(0), weir_cuda(0));
  weir_tensor *unrelated = new_pattern(weir_pinned(), BYTES, 7), *chain[9];
  for (int i = 0; i < COUNT(chain); i++)
    chain[i] = new_grid(i == 4 || i == 5 ? WEIR_INT64 : WEIR_INT32,
                        i % 3 == 0 ? weir_pinned() : weir_cuda(0), i > 2 && i % 2);
  write_pattern(chain[0], 1, NULL);
  weir_tensor *dense = new_unallocated(WEIR_DTYPE_NONE), *back = new_unallocated(WEIR_DTYPE_NONE);
  weir_tensor *flipped = NULL;

  hold *held = hold_context(first, HOLD_LONG_MS);
  for (int i = 1; i < COUNT(chain); i++) OK(copy_in_place(chain[i], chain[i - 1], first));
  OK(weir_tensor_copy_from(dense, chain[COUNT(chain) - 1], weir_cuda(0), first));
  OK(weir_tensor_flip(dense, 1, &flipped));
  for (int twice = 0; twice < 2; twice++) OK(copy_in_place(dense, flipped, first));
  OK(weir_tensor_copy_from(back, dense, weir_pinned(), first));
  overwrite_mapped(unrelated, 8);
  release_late(held);
  CHECK(maps_to_pattern(back, 1));
  release_tensors(chain, COUNT(chain));
  RELEASE(unrelated, dense, back, flipped);
}

TestOnCpuAndGpu(ordering, reads_and_disjoint_views_do_not_wait) {
  use_contexts(place, place);
  weir_tensor *src = new_pattern(host_side(place), BYTES, 1);
  weir_tensor *arena = new_tensor(WEIR_UINT8, place, SHAPE(2 * BYTES));
  weir_tensor *low = new_slice(arena, 0, 0, BYTES, 1);
  weir_tensor *high = new_slice(arena, 0, 2 * BYTES, BYTES - 1, -1);
  hold *held = hold_context(first, HOLD_LONG_MS);
  OK(copy_in_place(low, src, first));
  OK(copy_in_place(high, src, second));
  CHECK_PATTERN(high, 1, second);
  CHECK(maps_to_pattern(src, 1));
  release_late(held);

  /* One shared byte is a conflict. */
  weir_tensor *last = new_slice(arena, 0, BYTES - 1, BYTES, 1), *byte = new_pattern(place, 1, 5);
  held = hold_context(first, HOLD_LONG_MS);
  OK(copy_in_place(low, src, first));
  OK(copy_in_place(last, byte, second));
  release_late(held);
  OK(weir_context_synchronize(first));
  CHECK_PATTERN(last, 5, second);
  RELEASE(src, arena, low, high, last, byte);
}

TestOnCpuAndGpu(ordering, a_wait_is_for_that_work_and_not_what_follows_it) {
  use_contexts(place, place);
  weir_tensor *src = new_pattern(place, BYTES, 1), *middle = new_pattern(place, BYTES, 2);
  weir_tensor *host = new_pattern(host_side(place), BYTES, 3), *dst = new_pattern(place, BYTES, 4);
  weir_tensor *other = new_pattern(place, BYTES, 5);
  hold *before = hold_context(first, HOLD_LONG_MS);
  OK(copy_in_place(middle, src, first));
  OK(copy_in_place(host, src, first));
  hold *after = hold_context(first, HOLD_LONG_MS);
  for (int i = 0; i < 100; i++) OK(copy_in_place(other, src, first)); /* outgrows the events */
  OK(copy_in_place(dst, middle, second));
  release_late(before);
  CHECK_PATTERN(dst, 1, second);
  CHECK(maps_to_pattern(host, 1));
  release_late(after);
  CHECK_PATTERN(other, 1, second);
  RELEASE(src, middle, host, dst, other);
}

TestOnCpuAndGpu(ordering, more_pending_work_than_a_buffer_records) {
  enum { PARTS = 100, PART = 4096 };
  use_contexts(place, place);
  weir_context *third = new_context(place);
  for (int held_parity = 0; held_parity < 2; held_parity++) {
    weir_tensor *src = new_pattern(place, PARTS * PART, 1);
    weir_tensor *dst = new_pattern(place, PARTS * PART, 2), *copy = new_unallocated(WEIR_UINT8);
    weir_tensor *noise = new_pattern(place, PARTS * PART, 3);
    hold *held = hold_context(first, HOLD_LONG_MS);
    for (int64_t i = 0; i < PARTS; i++) {
      int64_t start = i * 37 % PARTS * PART;
      weir_tensor *to = new_slice(dst, 0, start, start + PART, 1);
      weir_tensor *from = new_slice(src, 0, start, start + PART, 1);
      OK(copy_in_place(to, from, i % 2 == held_parity && i < 40 ? first : second));
      RELEASE(to, from);
    }
    OK(held_parity ? copy_in_place(src, noise, third)
                   : weir_tensor_copy_from(copy, dst, place, third));
    release_late(held);
    CHECK_PATTERN(held_parity ? dst : copy, 1, third);
    RELEASE(src, dst, copy, noise);
  }
  weir_context_release(third);
}
