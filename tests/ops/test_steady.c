/* What ops ask of the driver, counted on the simulated GPU. */
#include "operand.h"
#include "sim.h"

TestSuite(steady_ops, .timeout = TIMEOUT);

/* Every op, with scratch memory for the packed matrix and for the long sum. */
static void step(weir_tensor *x, weir_tensor *long_vector, weir_context *ctx) {
  weir_tensor *y = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(8, 8));
  weir_tensor *total = new_tensor(WEIR_FLOAT32, weir_cuda(0), 0, NULL);
  weir_tensor *reversed = new_slice(x, 1, INT64_MAX, INT64_MIN, -1);
  OK(weir_fill(x, &(float){2}, WEIR_FLOAT32, ctx));
  OK(weir_matmul(y, reversed, x, 0, ctx));
  OK(weir_add(y, y, x, ctx));
  OK(weir_relu(y, y, ctx));
  OK(weir_sum(total, long_vector, 0, NULL, ctx));
  OK(weir_mul(x, y, total, ctx));
  RELEASE(y, total, reversed);
}

Test(steady_ops, a_loop_makes_no_allocation_and_never_waits) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *x = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(8, 8));
  weir_tensor *long_vector = new_filled(WEIR_FLOAT32, 0x1p-18, ctx, SHAPE(1 << 18));
  for (int i = 0; i < 4; i++) step(x, long_vector, ctx);
  sim_counters before = sim_count();
  for (int i = 0; i < 50; i++) step(x, long_vector, ctx);
  sim_counters after = sim_count();
  const sim_entry costly[] = {SIM_ALLOCATE, SIM_FREE, SIM_PIN, SIM_STREAM_CREATE, SIM_SYNCHRONIZE};
  for (int i = 0; i < COUNT(costly); i++)
    CHECK(after.calls[costly[i]] == before.calls[costly[i]], "entry %d of the driver", costly[i]);
  CHECK(after.stalls == before.stalls);
  CHECK_ALL(x, 34, ctx);
  RELEASE(x, long_vector);
  weir_context_release(ctx);
}

static void multiply_on_a_new_context(weir_tensor *out, const weir_tensor *a) {
  weir_context *ctx = new_context(weir_tensor_place(out));
  OK(weir_matmul(out, a, a, 0, ctx));
  OK(weir_context_synchronize(ctx));
  weir_context_release(ctx);
}

Test(steady_ops, cublas_handles_are_cached_until_a_trim) {
  weir_context *ctx = new_context(weir_cuda(1));
  weir_tensor *a = new_filled(WEIR_FLOAT32, 3, ctx, SHAPE(2, 2));
  weir_tensor *out = new_tensor(WEIR_FLOAT32, weir_cuda(1), SHAPE(2, 2));
  for (int i = 0; i < 10; i++) multiply_on_a_new_context(out, a);
  CHECK(sim_count().device_bytes >= 32 * MIB && sim_count().device_bytes < 96 * MIB);
  CHECK(sim_count().calls[SIM_SYNCHRONIZE] == 0);
  OK(weir_memory_trim(weir_cuda(1)));
  CHECK(sim_count().device_bytes < 32 * MIB);
  CHECK_ALL(out, 18, ctx);
  RELEASE(a, out);
  weir_context_release(ctx);
}

Test(steady_ops, a_first_matmul_survives_the_failure_of_any_driver_call) {
  weir_context *reader = new_context(weir_cuda(0));
  weir_tensor *a = new_filled(WEIR_FLOAT32, 3, reader, SHAPE(2, 2));
  weir_tensor *out = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(2, 2));
  int failures = 0;
  bool reached = true;
  for (int nth = 1; reached; nth++) {
    describe_case("call %d", nth);
    weir_context *ctx = new_context(weir_cuda(0));
    OK(weir_memory_trim(weir_cuda(0)));
    sim_fail_call(SIM_ANY, nth);
    failures += weir_matmul(out, a, a, 0, ctx) != WEIR_OK;
    reached = !sim_failure_pending();
    sim_fail_call(SIM_ANY, 0);
    OK(weir_matmul(out, a, a, 0, ctx));
    CHECK_ALL(out, 18, reader);
    weir_context_release(ctx);
  }
  CHECK(failures >= 4);
  OK(weir_memory_trim(weir_cuda(0)));
  CHECK(sim_count().device_bytes < 32 * MIB, "a workspace leaked");
  RELEASE(a, out);
  weir_context_release(reader);
}
