/* Picks the body for a run's route, and has those of the routes on which one processor reaches
 * both sides. */
#include "move.h"

#include <weir/threads.h>

/* A host copy of up to this size takes less time than waking a stream's thread. */
#define BRIEF_BYTES (256 * WEIR_KIB)

/* Queues loops on a GPU, and gathers small runs of bytes into one launch. */
typedef struct mover {
  weir_launch_target target;
  int remote, count;
  weir_segment segments[WEIR_MAX_SEGMENTS];
} mover;

static void begin(mover *self, const weir_stream *stream, int remote) {
  self->target = weir_stream_target(stream);
  self->remote = remote;
  self->count = 0;
}

static weir_status queue_dma(const mover *self, const weir_dma *dma) {
  return weir_driver.copy(self->target.device, self->target.stream, dma);
}

static weir_status flush(mover *self) {
  int count = self->count;
  const weir_segment *first = self->segments;
  self->count = 0;
  if (count == 1)
    return queue_dma(self, &(weir_dma){first->dst, first->src, first->bytes, 1, 0, 0});
  return count ? weir_cuda_copy_segments(&self->target, first, count) : WEIR_OK;
}

static weir_status add(mover *self, const weir_loop *loop) {
  weir_engine engine = weir_plan_engine(loop, self->remote);
  if (engine == WEIR_ENGINE_KERNEL) return weir_cuda_copy(&self->target, loop, self->remote);
  weir_dma dma = {loop->data[WEIR_DST], loop->data[WEIR_SRC], .rows = 1};
  dma.width = (size_t)(loop->axis[0].size * loop->axis[0].stride[WEIR_DST]);
  if (engine == WEIR_ENGINE_DMA_2D) {
    dma.rows = (size_t)loop->axis[1].size;
    dma.dst_pitch = (size_t)loop->axis[1].stride[WEIR_DST];
    dma.src_pitch = (size_t)loop->axis[1].stride[WEIR_SRC];
  }
  if (dma.rows > 1 || dma.width > WEIR_MAX_SEGMENT_BYTES) return queue_dma(self, &dma);
  self->segments[self->count++] = (weir_segment){dma.dst, dma.src, dma.width};
  return self->count == WEIR_MAX_SEGMENTS ? flush(self) : WEIR_OK;
}

static weir_outcome move_on_gpu(weir_work *work, void *plans) {
  const weir_plan *plan = plans;
  mover self;
  begin(&self, work->stream, plan->remote);
  weir_status status = WEIR_OK;
  for (size_t i = 0; i < weir_work_plans(work) && status == WEIR_OK; i++)
    status = add(&self, &plan[i].loop);
  return weir_ran(status == WEIR_OK ? flush(&self) : status);
}

weir_status weir_move_chunk(weir_stream *stream, const weir_chunk *chunk, int replaced, char *slot,
                            weir_mark *end) {
  mover self;
  begin(&self, stream, replaced);
  weir_status status = WEIR_OK;
  for (size_t i = 0; i < chunk->count && status == WEIR_OK; i++) {
    const weir_loop *piece = weir_chunk_piece(chunk, i);
    weir_loop leg;
    weir_plan_leg(piece, replaced, slot, chunk->plans[i].link_dtype, &leg);
    status = add(&self, &leg);
    slot += weir_piece_bytes(piece, chunk->plans[i].link_dtype);
  }
  return weir_stream_seal(stream, status == WEIR_OK ? flush(&self) : status, end);
}

static void copy_plans(void *plans, int64_t first, int64_t end) {
  for (int64_t i = first; i < end; i++) weir_cpu_copy_parallel(&((weir_plan *)plans)[i].loop);
}

static weir_outcome move_on_host(weir_work *work, void *plans) {
  int64_t count = (int64_t)weir_work_plans(work), elements = 0;
  for (int64_t i = 0; i < count; i++) elements += weir_loop_numel(&((weir_plan *)plans)[i].loop);
  /* Small copies are shared out whole; a large one spreads over the threads by itself. */
  int64_t shares = weir_max(1, elements / (128 * WEIR_KIB));
  weir_parallel_for(count, weir_ceil_div(count, shares), copy_plans, plans);
  return weir_ran(WEIR_OK);
}

static weir_work_body choose_body(const weir_plan *plans, size_t count) {
  bool is_small = count == 1 && weir_plan_link_bytes(plans) <= WEIR_PACKED_BYTES;
  switch (plans->route) {
  case WEIR_ROUTE_HOST: return move_on_host;
  case WEIR_ROUTE_STAGED_UP:
  case WEIR_ROUTE_STAGED_DOWN: return is_small ? weir_move_small : weir_move_staged;
  case WEIR_ROUTE_RELAY: return weir_move_relayed;
  default: return move_on_gpu;
  }
}

weir_work weir_move_work(weir_stream *stream, weir_plan *plans, weir_access *accesses,
                         size_t count) {
  weir_work work = {WEIR_WORK_COPY,
                    stream,
                    {accesses, 2 * count},
                    choose_body(plans, count),
                    plans,
                    .state_size = count * sizeof *plans};
  if (plans->route != WEIR_ROUTE_HOST) return work;
  if (weir_is_cuda_stream(stream)) work.stream = NULL; /* A GPU can't run it, so the caller does. */
  int64_t bytes = 0;
  for (const weir_plan *plan = plans; plan < plans + count && bytes <= BRIEF_BYTES; plan++)
    bytes += weir_loop_numel(&plan->loop) * weir_width(plan->loop.dtype[WEIR_DST]);
  work.brief = bytes <= BRIEF_BYTES;
  return work;
}
