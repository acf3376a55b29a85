/* Counts what ops ask of the driver, on the simulated GPU. */
#include "operand.h"
#include "sim.h"

TestSuite(steady_ops, .timeout = TIMEOUT);

enum { X, Y, REVERSED_X, LONG_VECTOR, TOTAL, TENSORS };

/* Every op, with scratch memory for the packed matrix and for the long sum. */
static void step(weir_tensor *const t[TENSORS], weir_context *ctx) {
  OK(weir_fill(t[X], &(float){2}, WEIR_FLOAT32, ctx));
  OK(weir_matmul(t[Y], t[REVERSED_X], t[X], 0, ctx));
  OK(weir_add(t[Y], t[Y], t[X], ctx));
  OK(weir_relu(t[Y], t[Y], ctx));
  OK(weir_sum(t[TOTAL], t[LONG_VECTOR], 0, NULL, ctx));
  OK(weir_mul(t[X], t[Y], t[TOTAL], ctx));
}

/* The simulated GPU runs nothing meanwhile, so scratch memory is reused with its work pending. */
Test(steady_ops, a_loop_makes_no_allocation_and_never_waits) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *t[TENSORS] = {
      [X] = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(8, 8)),
      [Y] = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(8, 8)),
      [LONG_VECTOR] = new_filled(WEIR_FLOAT32, 0x1p-16, ctx, SHAPE(1 << 17)),
      [TOTAL] = new_tensor(WEIR_FLOAT32, weir_cuda(0), 0, NULL),
  };
  t[REVERSED_X] = new_slice(t[X], 1, INT64_MAX, INT64_MIN, -1);
  step(t, ctx);
  sim_counters before = sim_count();
  for (int i = 0; i < 50; i++) step(t, ctx);
  sim_counters after = sim_count();
  const sim_entry costly[] = {SIM_ALLOCATE, SIM_FREE, SIM_PIN, SIM_STREAM_CREATE, SIM_SYNCHRONIZE};
  for (int i = 0; i < COUNT(costly); i++)
    CHECK(after.calls[costly[i]] == before.calls[costly[i]], "entry %d of the driver", costly[i]);
  CHECK(after.stalls == before.stalls);
  CHECK_ALL(t[X], 68, ctx);
  release_tensors(t, TENSORS);
  weir_context_release(ctx);
}

static void multiply_on_a_new_context(weir_tensor *out, const weir_tensor *a) {
  weir_context *ctx = new_context(weir_tensor_place(out));
  OK(weir_matmul(out, a, a, 0, ctx));
  OK(weir_context_synchronize(ctx));
  weir_context_release(ctx);
}

Test(steady_ops, cublas_workspaces_are_cached_until_a_trim) {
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

Test(steady_ops, a_trim_leaves_the_cublas_handle_of_work_in_flight) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *a = new_filled(WEIR_FLOAT32, 3, ctx, SHAPE(2, 2));
  weir_tensor *out = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(2, 2));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(weir_matmul(out, a, a, 0, ctx));
  weir_context_release(ctx);
  OK(weir_memory_trim(weir_cuda(0)));
  CHECK_HELD(held);
  hold_release(held);
  CHECK_ALL(out, 18, NULL);
  RELEASE(a, out);
}

Test(steady_ops, a_full_device_destroys_no_cublas_handle_during_a_capture) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *a = new_filled(WEIR_FLOAT32, 3, ctx, SHAPE(2, 2)), *refused = NULL;
  weir_tensor *out = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(2, 2));
  multiply_on_a_new_context(out, a);
  sim_set_device_bytes(64 * MIB);
  weir_graph *graph = NULL;
  OK(weir_graph_begin(ctx));
  FAILS(weir_tensor_empty(WEIR_UINT8, SHAPE(64 * MIB), weir_cuda(0), &refused),
        WEIR_ERROR_NO_MEMORY, "cuda:0");
  OK(weir_graph_end(ctx, &graph));
  weir_graph_release(graph);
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
