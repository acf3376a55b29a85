/* Pending lists and staging slots, driven directly into states that public calls reach only by a
 * race. */
#include "check.h"
#include "failure/losses.h"
#include "sim.h"
#include "staging.h"
#include "workspace.h"

TestSuite(bookkeeping, .timeout = TIMEOUT);

/* Whoever conflicts with `entry` will still wait for its step, or a later one. */
static bool answers_for(const weir_pending_list *list, weir_pending_entry entry) {
  WEIR_EACH (kept, list)
    if (weir_range_covers(kept->range, entry.range) && kept->writes >= entry.writes &&
        kept->mark.timeline == entry.mark.timeline && kept->mark.step >= entry.mark.step)
      return true;
  return false;
}

/* Threads that share a stream enter their work in any order, unless it conflicts. */
Test(bookkeeping, a_pending_list_forgets_no_work_that_is_entered_out_of_order) {
  enum { ENTRIES = 100, STREAMS = 3 };
  static weir_timeline timelines[STREAMS];
  for (int i = 0; i < STREAMS; i++) timelines[i].device = WEIR_HOST;
  for (uint64_t seed = 0; seed < 20; seed++) {
    rng random = {seed};
    weir_pending_entry entered[ENTRIES];
    weir_pending_list list;
    WEIR_ARRAY_INIT(&list);
    for (int i = 0; i < ENTRIES; i++) {
      bool writes = rng_chance(&random, 30);
      uintptr_t begin = (uintptr_t)(writes ? 100 + i : rng_between(&random, 0, 7));
      weir_mark mark = {&timelines[rng_between(&random, 0, STREAMS - 1)],
                        (uint64_t)rng_between(&random, 1, 1000)};
      entered[i] = (weir_pending_entry){{begin, begin + 1}, mark, writes, .overwrites = writes};
      if (!writes && rng_chance(&random, 30)) entered[i].writes = true;
      OK(WEIR_ARRAY_RESERVE(&list, 1));
      weir_pending_add(&list, entered[i]);
      for (int j = 0; j <= i; j++)
        CHECK(answers_for(&list, entered[j]), "seed %d: entry %d lost %d", (int)seed, i, j);
    }
    WEIR_ARRAY_FREE(&list);
  }
}

Test(bookkeeping, a_lost_streams_slot_stays_busy_while_another_gpu_may_use_it) {
  weir_context *dying = new_context(weir_cuda(0)), *helper = new_context(weir_cuda(1));
  weir_context *other = new_context(weir_cuda(1));
  hold *held = hold_context(helper, HOLD_LONG_MS);
  weir_mark helped, done;
  weir_lease relayed, next;
  OK(weir_staging_take(dying->stream, WEIR_SLOT_BYTES, &relayed));
  OK(weir_stream_mark(helper->stream, &helped));
  OK(weir_stream_mark(dying->stream, &done));
  weir_claim claim = {.sources = {.items = &helped, .count = 1}};
  OK(weir_losses_pass_on(&(weir_work){.stream = dying->stream, .claim = &claim}, done));
  weir_staging_return(relayed, done);
  sim_lose_device(0);
  FAILS(weir_mark_wait(done), WEIR_ERROR_DEVICE_LOST, "");
  OK(weir_staging_take(other->stream, WEIR_SLOT_BYTES, &next));
  CHECK(next.data != relayed.data);
  hold_release(held);
  OK(weir_context_synchronize(helper));
  OK(weir_staging_take(other->stream, WEIR_SLOT_BYTES, &next));
  CHECK(next.data == relayed.data);
  weir_context_release(dying);
  weir_context_release(helper);
  weir_context_release(other);
}

/* The work's end can't fail, and its mark may supersede none of the entries. */
Test(bookkeeping, scratch_has_room_for_its_mark_in_a_full_pending_list) {
  weir_context *ctx = new_context(weir_cuda(0));
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  weir_buffer *buffer = NULL;
  weir_mark mark;
  OK(weir_buffer_allocate(weir_cuda(0), KIB, NULL, &buffer));
  OK(weir_stream_mark(ctx->stream, &mark));
  weir_pending_list *list = &buffer->pending;
  for (list->count = 0; list->count < list->capacity; list->count++)
    list->items[list->count] =
        (weir_pending_entry){weir_buffer_range(buffer), mark, .writes = false};
  weir_buffer_release(buffer);
  weir_work work = {.stream = ctx->stream};
  OK(weir_workspace_take(&work, work.stream, KIB, &(void *){NULL}));
  CHECK(work.workspace == buffer && list->count < list->capacity);
  weir_buffer_release(buffer);
  hold_release(held);
  weir_context_release(ctx);
}

/* Leases bytes for all that is now queued on the stream. */
static char *occupy(weir_stream *stream, int64_t bytes) {
  weir_lease lease;
  weir_mark mark;
  OK(weir_staging_take(stream, bytes, &lease));
  OK(weir_stream_mark(stream, &mark));
  weir_staging_return(lease, mark);
  return lease.data;
}

Test(bookkeeping, a_shared_slot_stays_busy_for_its_first_user) {
  weir_context *stalled = new_context(weir_cuda(0)), *other = new_context(weir_cuda(0));
  hold *held = hold_context(stalled, HOLD_LONG_MS);
  const char *busy = occupy(stalled->stream, KIB);
  weir_lease unused;
  OK(weir_staging_take(stalled->stream, KIB, &unused));
  weir_staging_return(unused, (weir_mark){0});
  for (int i = 0; i < 2; i++) {
    CHECK(occupy(other->stream, KIB) != busy);
    OK(weir_context_synchronize(other));
  }
  hold_release(held);
  weir_context_release(stalled);
  weir_context_release(other);
}

Test(bookkeeping, a_trim_leaves_a_leased_slot) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_lease lease;
  OK(weir_staging_take(ctx->stream, KIB, &lease));
  OK(weir_memory_trim(weir_pinned()));
  CHECK(sim_count().pinned_bytes == WEIR_SLOT_BYTES);
  weir_staging_return(lease, (weir_mark){0});
  weir_context_release(ctx);
}

/* The hold ends as soon as the host waits for it, which polling doesn't do. */
static void check_that_a_slot_is_waited_for(weir_stream *stream, int slots) {
  sim_hold(0, stream->handle, (int64_t)HOLD_LONG_MS * 1000000, true);
  int64_t stalls = sim_count().stalls;
  for (int i = 0; i < slots; i++) occupy(stream, WEIR_SLOT_BYTES);
  CHECK(sim_count().stalls > stalls);
}

Test(bookkeeping, a_busy_stream_waits_for_its_own_slots_and_before_it_takes_the_last_ones) {
  weir_context *late = new_context(weir_cuda(0)), *stalled[WEIR_SLOTS];
  check_that_a_slot_is_waited_for(late->stream, WEIR_SLOTS / 2 + 1);
  OK(weir_context_synchronize(late));

  hold *holds[WEIR_SLOTS];
  int count = 0;
  for (bool leased = true; leased; count++) {
    CHECK(count < WEIR_SLOTS, "stalled streams took every slot");
    stalled[count] = new_context(weir_cuda(0));
    holds[count] = hold_context(stalled[count], HOLD_LONG_MS);
    weir_lease lease;
    weir_mark mark;
    OK(weir_stream_mark(stalled[count]->stream, &mark));
    leased = weir_staging_try(stalled[count]->stream, WEIR_SLOT_BYTES, false, &lease);
    if (leased) weir_staging_return(lease, mark);
  }
  check_that_a_slot_is_waited_for(late->stream, 1);
  for (int i = 0; i < count; i++) {
    hold_release(holds[i]);
    weir_context_release(stalled[i]);
  }
  weir_context_release(late);
}
