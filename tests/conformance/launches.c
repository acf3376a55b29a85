/* How many kernels and transfers copies take, and what outside code waits for, on the simulator. */
#include <stdlib.h>

#include "check.h"
#include "sim.h"

TestSuite(launches, .timeout = TIMEOUT);

typedef struct cost {
  int64_t kernels, transfers;
} cost;

static cost cost_of(const weir_copy_pair *pairs, int count) {
  sim_counters before = sim_count();
  OK(weir_tensor_copy_many(pairs, (size_t)count, NULL));
  sim_counters after = sim_count();
  return (cost){after.calls[SIM_LAUNCH] - before.calls[SIM_LAUNCH],
                after.calls[SIM_COPY] - before.calls[SIM_COPY]};
}

/* Sends uint8 matrices to ones of `dtype` on the GPU and back, and checks what each way takes. */
static void check_cost(weir_place host, int count, int64_t rows, weir_dtype dtype, bool transposes,
                       cost most) {
  weir_copy_pair *up = checked_malloc(2 * (size_t)count * sizeof *up), *down = up + count;
  for (int i = 0; i < count; i++) {
    weir_tensor *device = new_tensor(dtype, weir_cuda(0), SHAPE(rows, rows)), *view;
    OK(weir_tensor_permute(device, 2, (int[]){transposes, !transposes}, &view));
    weir_tensor *src = new_tensor(WEIR_UINT8, host, SHAPE(rows, rows));
    write_pattern(src, (uint64_t)i, NULL);
    up[i] = (weir_copy_pair){view, src, weir_cuda(0)};
    down[i] = (weir_copy_pair){new_tensor(WEIR_UINT8, host, SHAPE(rows, rows)), view, host};
    RELEASE(device);
  }
  for (weir_copy_pair *pairs = up; pairs <= down; pairs += count) {
    cost took = cost_of(pairs, count);
    CHECK(took.kernels <= most.kernels && took.transfers <= most.transfers,
          "%d pairs at %s took %d kernels and %d transfers", count, NAME(host), (int)took.kernels,
          (int)took.transfers);
  }
  for (int i = 0; i < count; i++) {
    CHECK(maps_to_pattern(down[i].dst, (uint64_t)i));
    RELEASE(up[i].dst, (weir_tensor *)up[i].src, down[i].dst);
  }
  free(up);
}

Test(launches, a_few_small_arrays_take_one) {
  check_cost(weir_cpu(), 15, 60, WEIR_UINT8, false, (cost){1, 0});
  check_cost(weir_cpu(), 15, 60, WEIR_FLOAT32, true, (cost){1, 0});
}

Test(launches, many_small_tensors_take_one_kernel) {
  check_cost(weir_cpu(), 1000, 128, WEIR_UINT8, false, (cost){1, 16});
}

Test(launches, many_small_images_take_a_few_kernels) {
  check_cost(weir_cpu(), 1000, 60, WEIR_FLOAT16, true, (cost){1, 4});
}

Test(launches, a_short_list_of_indices_takes_no_launch_of_its_own) {
  weir_tensor *pool = new_tensor(WEIR_UINT8, weir_pinned(), SHAPE(1000, 512));
  int64_t values[1000];
  for (int i = 0; i < COUNT(values); i++) values[i] = i * 77 % COUNT(values);
  for (int64_t count = 384; count <= 385; count++) {
    weir_tensor *dst = new_unallocated(WEIR_UINT8), *indices, *rows;
    OK(weir_tensor_wrap(values, WEIR_INT64, SHAPE(count), NULL, weir_cpu(), NULL, &indices));
    OK(weir_tensor_take(pool, 0, indices, &rows));
    cost took = cost_of(&(weir_copy_pair){dst, rows, weir_cuda(0)}, 1);
    CHECK(took.kernels == 1 && took.transfers == (count > 384));
    RELEASE(dst, indices, rows);
  }
  RELEASE(pool);
}

Test(launches, many_images_take_a_few_kernels) {
  check_cost(weir_cpu(), 256, 384, WEIR_FLOAT16, true, (cost){4, 48});
  check_cost(weir_pinned(), 256, 384, WEIR_FLOAT16, true, (cost){8, 0});
}

Test(launches, a_large_permutation_takes_a_few_kernels) {
  check_cost(weir_cpu(), 1, 8192, WEIR_UINT8, true, (cost){4, 80});
  check_cost(weir_pinned(), 1, 8192, WEIR_UINT8, true, (cost){4, 4});
}

Test(launches, large_plain_tensors_take_no_kernel) {
  check_cost(weir_cpu(), 20, 1500, WEIR_UINT8, false, (cost){0, 80});
}

/* The simulator runs only what a wait depends on, so a transfer that has not run wasn't awaited. */
Test(launches, outside_code_goes_on_before_a_download_has_crossed) {
  enum { BYTES = 40 << 20 };
  weir_context *home = new_context(weir_cuda(0));
  char *device = gpu_malloc(0, BYTES), *pinned = gpu_malloc_pinned(BYTES);
  weir_share_options at_home = {sizeof at_home, WEIR_SHARE_STREAM,
                                .stream = weir_context_stream(home)};
  weir_tensor *src, *dst;
  OK(weir_tensor_wrap(device, WEIR_UINT8, SHAPE(BYTES), NULL, weir_cuda(0), &at_home, &src));
  OK(weir_tensor_wrap(pinned, WEIR_UINT8, SHAPE(BYTES), NULL, weir_pinned(),
                      &(weir_share_options){sizeof at_home, .sharing = WEIR_SHARE_EXCLUSIVE},
                      &dst));
  write_pattern(src, 1, NULL);
  pattern_fill(pinned, BYTES, 2);
  hold *held = hold_context(home, HOLD_BRIEF_MS);
  OK(copy_in_place(dst, src, NULL));
  gpu_stream_synchronize(0, raw_stream(home));
  CHECK(pattern_mismatch(pinned, BYTES, 2) < 0, "outside code waited for the link");
  CHECK(maps_to_pattern(dst, 1));
  hold_release(held);
  RELEASE(src, dst);
  weir_context_release(home);
}

/* The later steps are queued when the first transfer fails, and would write into the block. */
Test(launches, a_failed_download_keeps_its_scratch_until_its_steps_are_done) {
  weir_tensor *src = new_tensor(WEIR_INT16, weir_cuda(0), SHAPE(32 * MIB));
  weir_tensor *dst = new_tensor(WEIR_UINT8, weir_pinned(), SHAPE(32 * MIB));
  sim_fail_call(SIM_COPY, 1);
  FAILS(copy_in_place(dst, src, NULL), WEIR_ERROR_CUDA, "injected");
  weir_tensor *heir = new_unallocated(WEIR_UINT8),
              *pattern = new_pattern(weir_pinned(), 32 * MIB, 1);
  OK(weir_tensor_copy_from(heir, pattern, weir_cuda(0), NULL));
  CHECK(stats_of(weir_cuda(0)).peak == 96 * MIB, "the scratch's block wasn't reused");
  sim_drain();
  CHECK_PATTERN(heir, 1, NULL);
  RELEASE(src, dst, heir, pattern);
}
