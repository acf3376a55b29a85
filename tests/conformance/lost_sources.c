/* A copy to GPU 0 whose data rests on work of GPU 1, in each way that it can, on the simulator. */
#include "check.h"
#include "sim.h"
#include "tensor/dlpack_abi.h"

TestSuite(lost_sources, .timeout = TIMEOUT);

enum { BYTES = 256 }; /* a whole block, as in losses.c */

typedef enum way { PENDING_WRITE, RELAY, SHARED } way;

static weir_context *ctx;
static weir_tensor *dst, *src;
static weir_dl_versioned *exported;

/* Leaves pending on GPU 1 only what `how` names. `src` will hold pattern 2. */
static void set_up(way how) {
  sim_set_peer_access(how != RELAY);
  ctx = new_context(weir_cuda(0));
  dst = new_pattern(weir_cuda(0), BYTES, 1);
  src = new_pattern(weir_cuda(1), BYTES, 2);
  if (how == SHARED) {
    struct DLManagedTensorVersioned *managed = NULL;
    OK(weir_tensor_to_dlpack(src, NULL, &managed));
    exported = (weir_dl_versioned *)managed;
  }
  weir_context *far = new_context(weir_cuda(1));
  write_pattern(src, 2, far);
  if (how != PENDING_WRITE) OK(weir_context_synchronize(far));
  weir_context_release(far);
}

static void tear_down(void) {
  if (exported) exported->deleter(exported);
  RELEASE(dst, src);
  weir_context_release(ctx);
}

#define TestEachWay(name)                                                                          \
  static void name(void);                                                                          \
  Test(lost_sources, name##_after_a_write) { set_up(PENDING_WRITE), name(), tear_down(); }         \
  Test(lost_sources, name##_by_relay) { set_up(RELAY), name(), tear_down(); }                      \
  Test(lost_sources, name##_when_shared) { set_up(SHARED), name(), tear_down(); }                  \
  static void name(void)

static void check_is_lost(void) {
  FAILS(weir_tensor_to_array(dst, (char[BYTES]){0}, WEIR_UINT8, BYTES, ctx), WEIR_ERROR_DEVICE_LOST,
        "cuda:1");
}

TestEachWay(a_read_reports_the_loss) {
  OK(copy_in_place(dst, src, ctx));
  sim_lose_device(1);
  check_is_lost();
}

TestEachWay(an_export_does_not_hide_the_loss) {
  struct DLManagedTensorVersioned *managed = NULL;
  OK(copy_in_place(dst, src, ctx));
  OK(weir_tensor_to_dlpack(dst, NULL, &managed));
  ((weir_dl_versioned *)managed)->deleter((weir_dl_versioned *)managed);
  sim_lose_device(1);
  check_is_lost();
}

TestEachWay(a_synchronize_reports_the_loss_once) {
  OK(copy_in_place(dst, src, ctx));
  sim_lose_device(1);
  FAILS(weir_context_synchronize(ctx), WEIR_ERROR_DEVICE_LOST, "cuda:1");
  OK(weir_context_synchronize(ctx));
  check_is_lost();
}

Test(lost_sources, a_synchronize_reports_the_loss_of_a_later_copy) {
  set_up(RELAY);
  OK(copy_in_place(dst, src, ctx));
  OK(weir_context_synchronize(ctx));
  a_synchronize_reports_the_loss_once();
  tear_down();
}

TestEachWay(a_synchronized_copy_outlives_its_source) {
  OK(copy_in_place(dst, src, ctx));
  OK(weir_context_synchronize(ctx));
  sim_lose_device(1);
  CHECK_PATTERN(dst, 2, ctx);
}

TestEachWay(an_overwritten_copy_is_not_lost) {
  OK(copy_in_place(dst, src, ctx));
  write_pattern(dst, 3, ctx);
  sim_lose_device(1);
  CHECK_PATTERN(dst, 3, ctx);
}

TestEachWay(a_block_is_reused_in_its_stream_and_its_next_user_loses_nothing) {
  weir_tensor *near = new_pattern(weir_cuda(0), BYTES - 1, 3);
  weir_tensor *passing = new_unallocated(WEIR_UINT8), *next = new_unallocated(WEIR_UINT8);
  OK(weir_tensor_copy_from(passing, src, weir_cuda(0), ctx));
  RELEASE(passing);
  int64_t allocations = sim_count().calls[SIM_ALLOCATE];
  OK(weir_tensor_copy_from(next, near, weir_cuda(0), ctx));
  CHECK(sim_count().calls[SIM_ALLOCATE] == allocations);
  sim_lose_device(1);
  CHECK_PATTERN(next, 3, ctx);
  RELEASE(near, next);
}
