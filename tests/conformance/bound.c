/* weir holds at most twice the peak of live memory, plus 1 GiB. The tensors are not filled, so they
 * cost little. */
#include <stdatomic.h>

#include "check.h"

TestSuite(bound, .timeout = TIMEOUT);

static size_t most_in_use;

static weir_tensor *new_block(weir_place place, int64_t bytes) {
  size_t before = stats_of(place).in_use;
  weir_tensor *tensor = new_tensor(WEIR_UINT8, place, SHAPE(bytes));
  weir_memory_stats stats = stats_of(place);
  size_t taken = stats.in_use - before;
  CHECK(taken >= (size_t)bytes && taken <= (size_t)(bytes + bytes / 8), "%zu bytes taken", taken);
  if (stats.in_use > most_in_use) most_in_use = stats.in_use;
  CHECK(stats.peak <= 2 * most_in_use + 1024 * MIB, "%zu MiB held", stats.peak >> 20);
  return tensor;
}

/* Each size is made while the one before it lives, as when a tensor is appended to. */
static void creep(weir_place place, int64_t from, int64_t to) {
  weir_tensor *old = NULL;
  for (int64_t bytes = from; bytes != to; bytes += from < to ? 2 * MIB : -2 * MIB) {
    weir_tensor *tensor = new_block(place, bytes);
    RELEASE(old);
    old = tensor;
  }
  RELEASE(old);
}

TestOnCpuAndGpu(bound, holds_while_a_size_keeps_changing) {
  weir_place places[] = {place, weir_pinned()};
  for (int i = 0; i < (place.kind == WEIR_PLACE_CUDA ? 2 : 1); i++) {
    RELEASE(new_block(places[i], 1024 * MIB)); /* This raises the bound until the trim. */
    OK(weir_memory_trim(places[i]));
    most_in_use = 0;
    creep(places[i], 32 * MIB, 160 * MIB);
    creep(places[i], 160 * MIB, 32 * MIB);
    rng random = {1};
    for (int step = 0; step < 100; step++)
      RELEASE(new_block(places[i], rng_between(&random, MIB, 256 * MIB)));
  }
}

static weir_status do_nothing(const weir_op_call *call) {
  return call ? WEIR_OK : WEIR_ERROR_KERNEL;
}

static void use(weir_tensor *tensor, weir_context *ctx) {
  static const weir_op op = {sizeof op, "use", do_nothing, do_nothing, .output_count = 1};
  OK(weir_op_run(ctx, &op, NULL, &tensor, NULL));
}

TestOnCpuAndGpu(bound, a_host_that_runs_ahead_waits_there_and_not_before) {
  weir_context *ctx = new_context(place);
  for (int pass = 0; pass < 2; pass++) {
    hold *held = hold_context(ctx, pass == 0 ? HOLD_LONG_MS : 10 * HOLD_BRIEF_MS);
    for (int i = 0; i < (pass == 0 ? 8 : 40); i++) {
      weir_tensor *tensor = new_block(place, (100 + i) * MIB);
      use(tensor, ctx);
      RELEASE(tensor);
    }
    if (pass == 0) CHECK_HELD(held);
    hold_release(held);
  }
  weir_context_release(ctx);
}

static atomic_int deletions;

static void count_deletion(void *unused) { deletions += !unused; }

TestOnCpuAndGpu(bound, counts_the_imports_that_wait_for_their_deleter) {
  enum { BYTES = 128 << 20, IMPORTS = 40, MOST_HELD = 2 + 1024 / 128 };
  void *memory = place.kind == WEIR_PLACE_CUDA ? gpu_malloc(0, BYTES) : checked_malloc(BYTES);
  weir_context *ctx = new_context(place);
  hold *held = hold_context(ctx, 10 * HOLD_BRIEF_MS);
  weir_share_options options = {sizeof options, WEIR_SHARE_EXCLUSIVE, .deleter = count_deletion};
  for (int i = 1; i <= IMPORTS; i++) {
    weir_tensor *tensor = NULL;
    OK(weir_tensor_wrap(memory, WEIR_UINT8, SHAPE(BYTES), NULL, place, &options, &tensor));
    CHECK(i - deletions <= MOST_HELD, "%d imports are held", i - deletions);
    use(tensor, ctx);
    RELEASE(tensor);
  }
  hold_release(held);
  OK(weir_context_synchronize(ctx));
  CHECK(deletions == IMPORTS);
  weir_context_release(ctx);
  if (place.kind == WEIR_PLACE_CUDA)
    gpu_free(0, memory);
  else
    free(memory);
}

Test(bound, a_block_in_steady_use_outlasts_those_that_a_growing_tensor_leaves) {
  weir_tensor *growing = NULL;
  void *first = NULL, *data;
  for (int64_t bytes = 32 * MIB; bytes < 400 * MIB; bytes += 2 * MIB) {
    weir_tensor *steady = new_block(weir_cpu(), 500 * MIB);
    OK(weir_tensor_map(steady, WEIR_MAP_WRITE, &data));
    if (!first) *(char *)(first = data) = 1;
    CHECK(*(char *)data == 1, "the block was freed");
    OK(weir_tensor_unmap(steady));
    RELEASE(steady, growing);
    growing = new_block(weir_cpu(), bytes);
  }
  RELEASE(growing);
}

TestOnGpu(bound, pinned_memory_is_given_back_without_waiting_for_the_device) {
  weir_context *ctx = new_context(weir_cuda(0));
  RELEASE(new_block(weir_pinned(), MIB));
  OK(weir_memory_set_limit(weir_pinned(), 100 * MIB));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  for (int64_t bytes = 8 * MIB; bytes < 72 * MIB; bytes += bytes / 7)
    RELEASE(new_block(weir_pinned(), bytes));
  CHECK(stats_of(weir_pinned()).peak <= 100 * MIB);
  CHECK_HELD(held);
  hold_release(held);
  weir_context_release(ctx);
}

TestOnCpuAndGpu(bound, rounding_takes_nothing_from_a_lowered_limit) {
  OK(weir_memory_set_limit(place, 66 * MIB * 3));
  RELEASE(new_block(place, 64 * MIB));
  RELEASE(new_block(place, 66 * MIB), new_block(place, 66 * MIB), new_block(place, 66 * MIB));
}

Test(bound, random_sizes_never_fill_the_ram) {
  int64_t ram = (int64_t)stats_of(weir_cpu()).limit, largest = ram / 3;
  rng random = {1};
  for (int i = 0; i < 300; i++) RELEASE(new_block(weir_cpu(), rng_between(&random, MIB, largest)));
  CHECK((int64_t)stats_of(weir_cpu()).peak <= largest + largest / 8 + ram / 4);
}

TestOnCpuAndGpu(bound, many_tiny_tensors_are_given_back) {
  enum { TENSORS = 40000 };
  static weir_tensor *tensors[TENSORS];
  for (int i = 0; i < TENSORS; i++) tensors[i] = new_tensor(WEIR_UINT8, place, SHAPE(8));
  size_t in_use = stats_of(place).in_use;
  release_tensors(tensors, TENSORS);
  if (place.kind == WEIR_PLACE_CPU) CHECK(stats_of(place).cached < in_use / 2);
  OK(weir_memory_trim(place));
  CHECK(held_bytes(place) == 0);
}
