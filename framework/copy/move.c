/* The routes on which one processor reaches both sides. */
#include "move.h"

#include <weir/threads.h>

/* Queues loops on a GPU, and gathers small runs of bytes into one launch. */
typedef struct mover {
  weir_launch_target queue;
  int remote, count;
  weir_segment segments[WEIR_MAX_SEGMENTS];
} mover;

static void begin(mover *self, const weir_stream *stream, int remote) {
  self->queue = weir_stream_target(stream);
  self->remote = remote;
  self->count = 0;
}

static weir_status queue_dma(const mover *self, const weir_dma *dma) {
  return weir_driver.copy(self->queue.device, self->queue.stream, dma);
}

static weir_status flush(mover *self) {
  int count = self->count;
  const weir_segment *first = self->segments;
  self->count = 0;
  if (count == 1)
    return queue_dma(self, &(weir_dma){first->dst, first->src, first->bytes, 1, 0, 0});
  return count ? weir_cuda_copy_segments(&self->queue, first, count) : WEIR_OK;
}

static weir_status add(mover *self, const weir_loop *loop) {
  weir_engine engine = weir_plan_engine(loop, self->remote);
  if (engine == WEIR_ENGINE_KERNEL) return weir_cuda_copy(&self->queue, loop, self->remote);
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

weir_status weir_move_loop(const weir_stream *stream, const weir_loop *loop, int remote) {
  mover self;
  begin(&self, stream, remote);
  WEIR_TRY(add(&self, loop));
  return flush(&self);
}

weir_status weir_move_on_gpu(weir_work *work, void *plans) {
  const weir_plan *plan = plans;
  mover self;
  begin(&self, work->stream, plan->remote);
  for (size_t i = 0; i < weir_work_plans(work); i++) WEIR_TRY(add(&self, &plan[i].loop));
  return flush(&self);
}

weir_status weir_move_chunk(const weir_stream *stream, const weir_chunk *chunk, int replaced,
                            char *slot) {
  mover self;
  begin(&self, stream, replaced);
  for (size_t i = 0; i < chunk->count; i++) {
    const weir_loop *piece = weir_chunk_piece(chunk, i);
    weir_loop leg;
    weir_plan_leg(piece, replaced, slot, chunk->plans[i].link_dtype, &leg);
    WEIR_TRY(add(&self, &leg));
    slot += weir_piece_bytes(piece, chunk->plans[i].link_dtype);
  }
  return flush(&self);
}

static void copy_plans(void *plans, int64_t first, int64_t end) {
  for (int64_t i = first; i < end; i++) weir_cpu_copy_parallel(&((weir_plan *)plans)[i].loop);
}

weir_status weir_move_on_host(weir_work *work, void *plans) {
  int64_t count = (int64_t)weir_work_plans(work), elements = 0;
  for (int64_t i = 0; i < count; i++) elements += weir_loop_numel(&((weir_plan *)plans)[i].loop);
  /* Small copies are shared out whole; a large one spreads over the threads by itself. */
  int64_t shares = weir_max(1, elements / (128 * WEIR_KIB));
  weir_parallel_for(count, weir_ceil_div(count, shares), copy_plans, plans);
  return WEIR_OK;
}
