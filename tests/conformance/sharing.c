/* Memory that outside code can touch: wrapped memory and mapped ranges. */
#include <pthread.h>
#include <stdlib.h>

#include "check.h"

TestSuite(sharing, .timeout = TIMEOUT);

#define BYTES (512 * KIB)

static weir_tensor *wrap(void *data, weir_place place, weir_share_options options) {
  weir_tensor *tensor = NULL;
  options.size = sizeof options;
  OK(weir_tensor_wrap(data, WEIR_UINT8, SHAPE(BYTES), NULL, place, &options, &tensor));
  return tensor;
}

static void *outside_malloc(weir_place place) {
  if (place.kind == WEIR_PLACE_CPU) return checked_malloc(BYTES);
  return place.kind == WEIR_PLACE_PINNED ? gpu_malloc_pinned(BYTES) : gpu_malloc(0, BYTES);
}

static void outside_free(weir_place place, void *data) {
  if (place.kind == WEIR_PLACE_CUDA)
    gpu_free(0, data);
  else
    (place.kind == WEIR_PLACE_PINNED ? gpu_free_pinned : free)(data);
}

typedef struct owner {
  int deletions;
  pthread_t thread;
  weir_status nested;
} owner;

/* Calls weir, which would deadlock under one of its locks. */
static void count_deletion(void *argument) {
  owner *state = argument;
  weir_tensor *tensor = NULL;
  state->nested = weir_tensor_empty(WEIR_UINT8, SHAPE(1), weir_cpu(), &tensor);
  weir_tensor_release(tensor);
  state->thread = pthread_self();
  state->deletions++;
}

static bool deleted_once_here(const owner *state) {
  return state->deletions == 1 && state->nested == WEIR_OK &&
         pthread_equal(state->thread, pthread_self());
}

TestOnCpuAndGpu(sharing, the_deleter_runs_once_after_the_last_view_and_work) {
  void *data = outside_malloc(place);
  weir_context *ctx = new_context(place);
  weir_tensor *src = new_pattern(place, BYTES, 1);
  for (int pending = 0; pending < 2; pending++) {
    owner state = {0};
    weir_tensor *whole =
        wrap(data, place,
             (weir_share_options){
                 .sharing = WEIR_SHARE_EXCLUSIVE, .deleter = count_deletion, .owner = &state});
    weir_tensor *view = new_slice(whole, 0, 0, BYTES, 1);
    RELEASE(whole);
    hold *held = pending ? hold_context(ctx, HOLD_LONG_MS) : NULL;
    OK(copy_in_place(view, src, ctx));
    if (!pending) OK(weir_context_synchronize(ctx));
    CHECK(state.deletions == 0);
    RELEASE(view);
    if (pending) {
      RELEASE(new_pattern(place, 1, 1));
      CHECK_HELD(held);
      CHECK(state.deletions == 0 || (place.kind == WEIR_PLACE_CUDA && !gpu_can_hold()));
      hold_release(held);
      OK(weir_context_synchronize(ctx));
      RELEASE(new_pattern(place, 1, 1));
    }
    CHECK(deleted_once_here(&state), "%d deletions, pending %d", state.deletions, pending);
    OK(weir_memory_trim(place));
    CHECK(state.deletions == 1);
  }
  RELEASE(src);
  weir_context_release(ctx);
  outside_free(place, data);
}

/* The host may touch `data`, which lies behind `shared`, as soon as each call returns. */
static void check_finished_on_return(weir_tensor *shared, void *data, weir_place far_place) {
  describe_case("%s with %s", NAME(weir_tensor_place(shared)), NAME(far_place));
  weir_context *ctx = new_context(far_place), *other = new_context(far_place);
  weir_tensor *far = new_pattern(far_place, BYTES, 1), *next = new_pattern(far_place, BYTES, 2);
  hold *held = hold_context(other, 10);
  OK(copy_in_place(far, next, other));
  OK(copy_in_place(shared, far, ctx));
  CHECK(pattern_mismatch(data, BYTES, 2) < 0);
  hold_release(held);

  held = hold_context(ctx, 10);
  pattern_fill(data, BYTES, 3);
  OK(copy_in_place(far, shared, ctx));
  pattern_fill(data, BYTES, 4);
  CHECK_PATTERN(far, 3, ctx);
  hold_release(held);
  RELEASE(far, next);
  weir_context_release(ctx);
  weir_context_release(other);
}

TestOnCpuAndGpu(sharing, calls_finish_with_wrapped_or_mapped_host_memory) {
  weir_place places[MAX_PLACES];
  int count = places_up_to(place, places);
  for (int i = 0; i < count && places[i].kind != WEIR_PLACE_CUDA; i++) {
    void *data = outside_malloc(places[i]), *mapped_data = NULL;
    weir_tensor *wrapped = wrap(data, places[i], (weir_share_options){0});
    weir_tensor *mapped = new_tensor(WEIR_UINT8, places[i], SHAPE(BYTES));
    weir_tensor *alias = new_slice(mapped, 0, 0, BYTES, 1);
    OK(weir_tensor_map(mapped, WEIR_MAP_WRITE, &mapped_data));
    for (int j = 0; j < count; j++) {
      check_finished_on_return(wrapped, data, places[j]);
      check_finished_on_return(alias, mapped_data, places[j]);
    }
    RELEASE(wrapped, mapped, alias);
    outside_free(places[i], data);
  }
}

TestOnCpuAndGpu(sharing, unmapped_and_exclusive_memory_stays_asynchronous) {
  weir_place host = place.kind == WEIR_PLACE_CUDA ? weir_pinned() : weir_cpu();
  weir_context *ctx = new_context(place);
  void *outside = outside_malloc(host), *data = NULL;
  weir_tensor *exclusive =
      wrap(outside, host, (weir_share_options){.sharing = WEIR_SHARE_EXCLUSIVE});
  weir_tensor *src = new_pattern(place, BYTES, 1), *both = new_pattern(host, 2 * BYTES, 2);
  weir_tensor *low = new_slice(both, 0, 0, BYTES, 1),
              *high = new_slice(both, 0, BYTES, INT64_MAX, 1);
  weir_tensor *dropped = new_slice(both, 0, 0, INT64_MAX, 1);
  OK(weir_tensor_map(dropped, WEIR_MAP_WRITE, &data));
  RELEASE(dropped);
  for (int nested = 0; nested < 2; nested++) OK(weir_tensor_map(low, WEIR_MAP_WRITE, &data));

  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(copy_in_place(exclusive, src, ctx));
  OK(copy_in_place(high, src, ctx));
  for (int nested = 0; nested < 2; nested++) OK(weir_tensor_unmap(low));
  FAILS(weir_tensor_unmap(low), WEIR_ERROR_INVALID, "map");
  OK(copy_in_place(low, src, ctx));
  CHECK_HELD(held);
  hold_release(held);
  CHECK(maps_to_pattern(exclusive, 1) && maps_to_pattern(high, 1) && maps_to_pattern(low, 1));
  RELEASE(exclusive, src, both, low, high);
  weir_context_release(ctx);
  outside_free(host, outside);
}

typedef struct outside {
  void *device, *pinned;
  weir_context *ctx;
  weir_tensor *own;
} outside;

static outside outside_begin(void) {
  outside made = {gpu_malloc(0, BYTES), gpu_malloc_pinned(BYTES), new_context(weir_cuda(0)),
                  new_pattern(weir_cuda(0), BYTES, 0)};
  return made;
}

static void outside_end(outside *state) {
  RELEASE(state->own);
  weir_context_release(state->ctx);
  gpu_free(0, state->device);
  gpu_free_pinned(state->pinned);
}

static gpu_hold *outside_writes_late(const outside *state, void *stream, uint64_t seed) {
  pattern_fill(state->pinned, BYTES, seed);
  gpu_hold *held = gpu_hold_stream(0, stream, HOLD_LONG_MS);
  gpu_copy(0, stream, state->device, state->pinned, BYTES);
  return held;
}

static void release_late(gpu_hold *held) {
  sleep_ms(2);
  CHECK(gpu_is_held(held) || !gpu_can_hold(), "the host waited for the outside stream");
  gpu_release(held);
}

/* Without a home stream, each outside step takes a new stream and destroys it. */
static void check_both_directions(const outside *state, weir_tensor *shared, void *home) {
  for (uint64_t seed = 1; seed < 20; seed += 2) {
    void *stream = home ? home : gpu_stream_create(0);
    gpu_hold *held = outside_writes_late(state, stream, seed);
    if (!home) gpu_stream_destroy(0, stream);
    OK(copy_in_place(state->own, shared, state->ctx));
    release_late(held);
    CHECK_PATTERN(state->own, seed, state->ctx);

    write_pattern(state->own, seed + 1, state->ctx);
    held = gpu_hold_stream(0, raw_stream(state->ctx), HOLD_LONG_MS);
    OK(copy_in_place(shared, state->own, state->ctx));
    stream = home ? home : gpu_stream_create(0);
    gpu_copy(0, stream, state->pinned, state->device, BYTES);
    release_late(held);
    gpu_stream_synchronize(0, stream);
    CHECK(pattern_mismatch(state->pinned, BYTES, seed + 1) < 0);
    if (!home) gpu_stream_destroy(0, stream);
  }
}

TestOnGpu(sharing, device_memory_is_fenced_against_any_stream) {
  outside state = outside_begin();
  weir_tensor *shared = wrap(state.device, weir_cuda(0), (weir_share_options){0});
  check_both_directions(&state, shared, NULL);
  RELEASE(shared);
  outside_end(&state);
}

TestOnGpu(sharing, a_home_stream_or_a_producer_narrows_the_fence) {
  outside state = outside_begin();
  void *raw = gpu_stream_create(0), *unrelated = gpu_stream_create(0);
  weir_share_options options = {.sharing = WEIR_SHARE_STREAM};
  OK(weir_stream_borrow(weir_cuda(0), raw, &options.stream));
  gpu_hold *bystander = gpu_hold_stream(0, unrelated, HOLD_LONG_MS);
  weir_tensor *shared = wrap(state.device, weir_cuda(0), options);
  check_both_directions(&state, shared, raw);
  RELEASE(shared);

  options.sharing = WEIR_SHARE_EXCLUSIVE;
  gpu_hold *producing = outside_writes_late(&state, raw, 50);
  shared = wrap(state.device, weir_cuda(0), options);
  weir_stream_release(options.stream);
  OK(copy_in_place(state.own, shared, state.ctx));
  release_late(producing);
  CHECK_PATTERN(state.own, 50, state.ctx);
  release_late(bystander);
  RELEASE(shared);
  gpu_stream_destroy(0, raw);
  gpu_stream_destroy(0, unrelated);
  outside_end(&state);
}

TestOnCpuAndGpu(sharing, overlap_is_judged_by_address) {
  char *data = outside_malloc(place);
  weir_tensor *low = NULL, *high = NULL;
  OK(weir_tensor_wrap(data, WEIR_UINT8, SHAPE(BYTES - 3), NULL, place, NULL, &low));
  OK(weir_tensor_wrap(data + 3, WEIR_UINT8, SHAPE(BYTES - 3), NULL, place, NULL, &high));
  write_pattern(low, 1, NULL);
  OK(copy_in_place(high, low, NULL));
  CHECK_PATTERN(high, 1, NULL);
  OK(copy_in_place(low, high, NULL));
  CHECK_PATTERN(low, 1, NULL);
  RELEASE(low, high);
  outside_free(place, data);
}

Test(sharing, read_only_memory_is_never_written) {
  void *data = checked_malloc(BYTES), *mapped = NULL;
  pattern_fill(data, BYTES, 1);
  weir_tensor *fixed = wrap(data, weir_cpu(), (weir_share_options){.read_only = true});
  weir_tensor *view = new_slice(fixed, 0, 0, BYTES, 1), *src = new_pattern(weir_cpu(), BYTES, 2);
  CHECK(weir_tensor_is_read_only(view) && !weir_tensor_is_read_only(src));
  FAILS(copy_in_place(view, src, NULL), WEIR_ERROR_INVALID, "read-only");
  FAILS(weir_tensor_map(view, WEIR_MAP_WRITE, &mapped), WEIR_ERROR_INVALID, "read-only");
  CHECK(maps_to_pattern(view, 1));
  RELEASE(fixed, view, src);
  free(data);
}

TestOnCpuAndGpu(sharing, bad_input_leaves_the_memory_with_its_owner) {
  char data[16];
  owner state = {0};
  weir_tensor *tensor = NULL;
  weir_share_options options = {.size = sizeof options, .deleter = count_deletion, .owner = &state};
#define WRAP(data, size, strides, at)                                                              \
  weir_tensor_wrap(data, WEIR_INT32, SHAPE(size), strides, at, &options, &tensor)
  FAILS(WRAP(NULL, 4, NULL, place), WEIR_ERROR_INVALID, "NULL");
  FAILS(WRAP(data, -4, NULL, weir_cpu()), WEIR_ERROR_INVALID, "-4");
  FAILS(WRAP(data, 4, (int64_t[]){INT64_MAX / 2}, weir_cpu()), WEIR_ERROR_INVALID, "");
  if (place.kind == WEIR_PLACE_CUDA) {
    FAILS(WRAP(data, 4, NULL, place), WEIR_ERROR_INVALID, "cuda:0");
    FAILS(WRAP(data, 4, NULL, weir_pinned()), WEIR_ERROR_INVALID, "pinned");
    weir_tensor *on_device = new_pattern(place, 4, 1);
    void *mapped = NULL;
    FAILS(weir_tensor_map(on_device, WEIR_MAP_READ, &mapped), WEIR_ERROR_INVALID, "copy");
    RELEASE(on_device);
  }
  options.sharing = WEIR_SHARE_STREAM;
  FAILS(WRAP(data, 4, NULL, weir_cpu()), WEIR_ERROR_INVALID, "stream");
  options.sharing = (weir_sharing)9;
  FAILS(WRAP(data, 4, NULL, weir_cpu()), WEIR_ERROR_INVALID, "9");
  options.size = 0;
  FAILS(WRAP(data, 4, NULL, weir_cpu()), WEIR_ERROR_INVALID, "size");
  CHECK(!tensor && state.deletions == 0);
}
