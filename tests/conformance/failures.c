/* A failed write never reads as a success. */
#include "check.h"

TestSuite(failures, .timeout = TIMEOUT);

#define BYTES (4 * KIB)

static weir_status jam(const weir_op_call *call) {
  (void)call;
  return weir_fail(WEIR_ERROR_KERNEL, "the gears jammed");
}

/* A launcher fails at once. On a held CPU context the failure is still to come. */
static void fail_write(weir_tensor *tensor, weir_context *ctx) {
  static const weir_op op = {
      .size = sizeof op, .name = "jam", .cpu = jam, .cuda = jam, .output_count = 1};
  weir_status status = weir_op_run(ctx, &op, NULL, &tensor, NULL);
  CHECK(status == (weir_context_place(ctx).kind == WEIR_PLACE_CUDA ? WEIR_ERROR_KERNEL : WEIR_OK));
}

static void check_failed_data(weir_tensor *tensor) {
  char bytes[BYTES];
  void *data = NULL;
  for (int again = 0; again < 2; again++) {
    FAILS(weir_tensor_to_array(tensor, bytes, WEIR_UINT8, weir_tensor_numel(tensor), NULL),
          WEIR_ERROR_KERNEL, "the gears jammed");
    if (weir_tensor_place(tensor).kind != WEIR_PLACE_CUDA)
      FAILS(weir_tensor_map(tensor, WEIR_MAP_READ, &data), WEIR_ERROR_KERNEL, "the gears jammed");
  }
}

static void overwrite(weir_tensor *tensor, uint64_t seed) {
  write_pattern(tensor, seed, NULL);
  CHECK_PATTERN(tensor, seed, NULL);
}

TestOnCpuAndGpu(failures, a_failed_write_marks_its_data_until_overwritten) {
  weir_context *ctx = new_context(place);
  weir_tensor *tensor = new_pattern(place, BYTES, 1), *bystander = new_pattern(place, BYTES, 2);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  fail_write(tensor, ctx);
  hold_release(held);
  FAILS(weir_context_synchronize(ctx), WEIR_ERROR_KERNEL, "the gears jammed");
  OK(weir_context_synchronize(ctx));
  check_failed_data(tensor);
  CHECK_PATTERN(bystander, 2, ctx);

  /* Neither a part nor every other byte is the whole. */
  weir_tensor *half = new_slice(tensor, 0, 0, BYTES / 2, 1);
  weir_tensor *comb = new_slice(tensor, 0, 0, BYTES, 3);
  write_pattern(half, 3, NULL);
  check_failed_data(tensor);
  write_pattern(comb, 3, NULL);
  check_failed_data(tensor);
  overwrite(tensor, 4);
  RELEASE(tensor, bystander, half, comb);
  weir_context_release(ctx);
}

TestOnCpuAndGpu(failures, a_failure_spreads_to_what_is_computed_from_it) {
  weir_place host = place.kind == WEIR_PLACE_CUDA ? weir_pinned() : weir_cpu();
  weir_context *ctx = new_context(place), *other = new_context(place);
  weir_tensor *root = new_pattern(place, BYTES, 1), *good = new_pattern(place, BYTES, 2);
  weir_tensor *child = new_pattern(place, BYTES, 3), *grandchild = new_pattern(host, BYTES, 4);
  weir_tensor *before = new_pattern(place, BYTES, 5), *after = new_pattern(place, BYTES, 6);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(copy_in_place(before, root, other));
  fail_write(root, ctx);
  OK(copy_in_place(child, root, other));
  OK(copy_in_place(grandchild, child, other));
  OK(copy_in_place(root, good, other));
  OK(copy_in_place(after, root, other));
  hold_release(held);
  check_failed_data(child);
  check_failed_data(grandchild);
  CHECK_PATTERN(before, 1, NULL);
  CHECK_PATTERN(after, 2, NULL);
  overwrite(grandchild, 7);
  FAILS(weir_device_synchronize(place), WEIR_ERROR_KERNEL, "the gears jammed");

  /* The mark goes with the tensor, not with its memory. */
  RELEASE(root, good, child, grandchild, before, after);
  weir_tensor *fresh[6];
  char bytes[BYTES];
  for (int i = 0; i < COUNT(fresh); i++) {
    fresh[i] = new_tensor(WEIR_UINT8, place, SHAPE(BYTES));
    OK(weir_tensor_to_array(fresh[i], bytes, WEIR_UINT8, BYTES, NULL));
  }
  release_tensors(fresh, COUNT(fresh));
  weir_context_release(ctx);
  weir_context_release(other);
}

TestOnGpu(failures, a_cpu_failure_reaches_the_gpu) {
  weir_context *cpu = new_context(weir_cpu());
  for (int pinned = 0; pinned < 2; pinned++) {
    weir_tensor *host = new_pattern(pinned ? weir_pinned() : weir_cpu(), BYTES, 1);
    weir_tensor *device = new_tensor(WEIR_UINT8, weir_cuda(0), SHAPE(BYTES));
    hold *held = hold_context(cpu, HOLD_LONG_MS);
    fail_write(host, cpu);
    hold_release(held);
    if (pinned)
      OK(copy_in_place(device, host, NULL));
    else
      FAILS(copy_in_place(device, host, NULL), WEIR_ERROR_KERNEL, "the gears jammed");
    check_failed_data(device);
    RELEASE(host, device);
  }
  weir_context_release(cpu);
}

Test(failures, more_failed_ranges_than_a_buffer_records) {
  weir_context *ctx = new_context(weir_cpu());
  weir_tensor *tensor = new_pattern(weir_cpu(), BYTES, 1), *parts[20];
  for (int64_t i = 0; i < COUNT(parts); i++) {
    parts[i] = new_slice(tensor, 0, 2 * i, 2 * i + 1, 1);
    fail_write(parts[i], ctx);
  }
  for (int i = 0; i < COUNT(parts); i++) check_failed_data(parts[i]);
  release_tensors(parts, COUNT(parts));
  RELEASE(tensor);
  weir_context_release(ctx);
}

static weir_status must_not_run(const weir_op_call *call) {
  CHECK(!call, "a kernel was given failed data");
  return WEIR_OK;
}

Test(failures, queued_work_inherits_a_failure_after_its_context_is_gone) {
  static const weir_op op = {sizeof op, "reader", must_not_run, NULL, 1, .output_count = 1};
  weir_context *ctx = new_context(weir_cpu());
  weir_tensor *chain[3];
  for (int i = 0; i < COUNT(chain); i++) chain[i] = new_pattern(weir_cpu(), BYTES, 1);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  fail_write(chain[0], ctx);
  OK(weir_op_run(ctx, &op, (const weir_tensor *[]){chain[0]}, &chain[1], NULL));
  OK(copy_in_place(chain[2], chain[1], ctx));
  weir_context_release(ctx);
  hold_release(held);
  check_failed_data(chain[2]);
  release_tensors(chain, COUNT(chain));
}

TestOnCpuAndGpu(failures, a_strided_write_heals_what_is_left_of_its_own_failure) {
  for (int row = 0; row < 8; row++) {
    describe_case("row %d", row);
    weir_context *ctx = new_context(place);
    weir_tensor *matrix = new_tensor(WEIR_UINT8, place, SHAPE(8, 8));
    weir_tensor *columns = new_slice(matrix, 1, 0, 4, 1),
                *one = new_slice(matrix, 0, row, row + 1, 1);
    fail_write(columns, ctx);
    FAILS(weir_context_synchronize(ctx), WEIR_ERROR_KERNEL, "the gears jammed");
    overwrite(one, 1);
    check_failed_data(columns);
    overwrite(columns, 2);
    RELEASE(matrix, columns, one);
    weir_context_release(ctx);
  }
}
