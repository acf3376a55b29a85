/* One small copy between pageable memory and a GPU, where the fixed costs are all that count. */
#include "copy/move.h"
#include "staging.h"

static void copy_on_host(const weir_plan *plan, int slot_is, void *slot) {
  weir_loop leg;
  weir_plan_leg(&plan->loop, slot_is, slot, plan->link_dtype, &leg);
  weir_cpu_copy(&leg, WEIR_STORES_CACHED);
}

static weir_status send_word(const weir_stream *stream, const weir_plan *plan) {
  uint32_t word = 0;
  copy_on_host(plan, WEIR_DST, &word);
  return weir_driver.put(stream->place.device, stream->handle, plan->loop.data[WEIR_DST], word,
                         (size_t)weir_plan_link_bytes(plan));
}

static weir_status send(weir_work *work, const weir_loop *leg, int slot_is) {
  weir_status status = weir_move_loop(work->stream, leg, slot_is);
  weir_status sealed = weir_stream_seal(work->stream, &work->mark);
  return status != WEIR_OK ? status : sealed;
}

static weir_status upload(weir_work *work, const weir_plan *plan, char *slot) {
  copy_on_host(plan, WEIR_DST, slot);
  weir_loop leg;
  weir_plan_leg(&plan->loop, WEIR_SRC, slot, plan->link_dtype, &leg);
  return send(work, &leg, WEIR_SRC);
}

/* A word that a transfer writes shows in host memory about a microsecond before the stream's event
 * does. So the slot starts as a value that data seldom has, and the host watches for a change. */
#define UNWRITTEN 0x7fd5a3c9u

static bool can_be_watched(const weir_plan *plan, const weir_loop *leg) {
  return weir_plan_link_bytes(plan) == sizeof(uint32_t) &&
         (uintptr_t)leg->data[WEIR_SRC] % sizeof(uint32_t) == 0 &&
         weir_plan_engine(leg, plan->remote) == WEIR_ENGINE_DMA;
}

static bool sees_change(const _Atomic uint32_t *word) {
  enum { WATCH_NS = 20000 };
  for (int64_t since = weir_now(); *word == UNWRITTEN;)
    if (weir_now() - since > WATCH_NS) return false;
  return true;
}

static weir_status download(weir_work *work, const weir_plan *plan, char *slot) {
  weir_loop leg;
  weir_plan_leg(&plan->loop, WEIR_DST, slot, plan->link_dtype, &leg);
  _Atomic uint32_t *word = can_be_watched(plan, &leg) ? (void *)slot : NULL;
  if (word) atomic_store_explicit(word, UNWRITTEN, memory_order_relaxed);
  WEIR_TRY(send(work, &leg, WEIR_DST));
  if (word && sees_change(word))
    work->mark = (weir_mark){0};
  else
    WEIR_TRY(weir_mark_wait(work->mark));
  copy_on_host(plan, WEIR_SRC, slot);
  return WEIR_OK;
}

weir_status weir_move_small(weir_work *work, void *plans) {
  const weir_plan *plan = plans;
  if (weir_plan_is_word(plan)) return send_word(work->stream, plan);
  weir_lease lease;
  work->started = false;
  WEIR_TRY(weir_staging_take(work->stream, weir_plan_link_bytes(plan), &lease));
  work->started = work->marked = true;
  weir_status status = (plan->remote == WEIR_SRC ? upload : download)(work, plan, lease.data);
  weir_staging_return(lease, work->mark);
  return status;
}
