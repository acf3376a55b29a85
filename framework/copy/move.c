/* Picks the body for a run's route, and queues the transfers and kernels that move a chunk. */
#include "move.h"

#include "rounds.h"
#include "threads/team.h"

/* Pieces of up to this many bytes are listed, and share one kernel. Larger ones do better with a
 * transfer or a kernel of their own. A pass lists more, since beside a model each kernel waits its
 * turn, and the link hides the list kernel's lower speed. */
#define LINK_LIST_BYTES (256 * WEIR_KIB)
#define DEVICE_LIST_BYTES WEIR_MIB
#define PASS_LIST_BYTES (8 * WEIR_MIB)

/* A leg takes each piece between its two operands, or between one of them and the packed chunk. */
typedef struct leg {
  const weir_plan *piece, *end;
  int replaced; /* The packed chunk stands in for this operand, or this is -1. */
  char *packed;
  int remote;       /* This operand lies across a link, or this is -1. */
  bool is_pinned;   /* That operand is in host memory. */
  bool spares_link; /* The passes of other rounds or copies run meanwhile. */
  int64_t list_bytes;
  weir_launch_target target;
  weir_status status;
} leg;

static weir_status queue_alone(const leg *self, const weir_loop *loop, weir_engine engine) {
  if (engine == WEIR_ENGINE_KERNEL) return weir_cuda_copy(&self->target, loop, self->remote);
  weir_dma dma = {loop->data[WEIR_DST], loop->data[WEIR_SRC], .rows = 1};
  dma.width = (size_t)(loop->axis[0].size * loop->axis[0].stride[WEIR_DST]);
  if (engine == WEIR_ENGINE_DMA_2D) {
    dma.rows = (size_t)loop->axis[1].size;
    dma.dst_pitch = (size_t)loop->axis[1].stride[WEIR_DST];
    dma.src_pitch = (size_t)loop->axis[1].stride[WEIR_SRC];
  }
  return weir_driver.copy(self->target.device, self->target.stream, &dma);
}

/* weir_cuda_copy_many calls this for each entry of its list. Pieces that don't belong in the list
 * are queued alone on the way. A large piece that a kernel must carry across the link is listed as
 * well, because the list kernel can be held to a few multiprocessors. */
static bool next_listed(void *state, weir_loop *loop) {
  leg *self = state;
  while (self->piece < self->end && self->status == WEIR_OK) {
    const weir_plan *piece = self->piece++;
    if (self->replaced < 0) {
      weir_loop_assign(loop, &piece->loop);
    } else {
      weir_plan_leg(&piece->loop, self->replaced, self->packed, piece->link_dtype, loop);
      self->packed += weir_piece_bytes(piece);
    }
    int64_t bytes = weir_loop_numel(loop) * weir_widest_size(loop);
    if (bytes <= self->list_bytes) return true;
    weir_engine engine = weir_plan_engine(loop, self->remote);
    if (engine == WEIR_ENGINE_KERNEL && self->is_pinned && bytes > WEIR_BRIEF_BYTES) return true;
    self->status = queue_alone(self, loop, engine);
  }
  return false;
}

static weir_status queue_leg(weir_stream *stream, const weir_plan *pieces, size_t count, leg self) {
  self.piece = pieces;
  self.end = pieces + count;
  self.target = weir_stream_target(stream);
  if (count == 1) self.list_bytes = 0;
  weir_status status = weir_cuda_copy_many(&self.target, next_listed, &self,
                                           self.is_pinned ? self.remote : -1, self.spares_link);
  return weir_first_error(self.status, status);
}

weir_status weir_move_slot(weir_stream *stream, const weir_chunk *chunk, int replaced, char *slot,
                           bool may_gather) {
  return queue_leg(stream, weir_chunk_pieces(chunk), chunk->count,
                   (leg){.replaced = replaced,
                         .packed = slot,
                         .remote = replaced,
                         .is_pinned = true,
                         .list_bytes = may_gather ? LINK_LIST_BYTES : 0});
}

weir_status weir_move_pass(weir_stream *stream, const weir_chunk *chunk, char *scratch) {
  const weir_plan *pieces = weir_chunk_pieces(chunk);
  return queue_leg(stream, pieces, chunk->count,
                   (leg){.replaced = pieces->remote,
                         .packed = scratch,
                         .remote = -1,
                         .list_bytes = PASS_LIST_BYTES});
}

weir_status weir_move_join(weir_stream *stream, weir_mark mark) {
  weir_status status = weir_stream_wait_mark(stream, mark);
  if (status != WEIR_OK) weir_ignore(weir_mark_wait(mark));
  return status;
}

static weir_outcome move_among_gpus(weir_work *work, void *plans) {
  int remote = ((const weir_plan *)plans)->remote;
  leg whole = {.replaced = -1,
               .remote = remote,
               .list_bytes = remote < 0 ? DEVICE_LIST_BYTES : LINK_LIST_BYTES};
  return weir_ran(queue_leg(work->stream, plans, weir_plan_count(work), whole));
}

static weir_status cross_pinned(weir_stream *stream, const weir_round *round) {
  const weir_plan *pieces = weir_chunk_pieces(&round->chunk);
  return queue_leg(stream, pieces, round->chunk.count,
                   (leg){.replaced = round->scratch ? weir_plan_near(pieces) : -1,
                         .packed = round->scratch,
                         .remote = pieces->remote,
                         .is_pinned = true,
                         .spares_link = round->scratch != NULL,
                         .list_bytes = LINK_LIST_BYTES});
}

static weir_outcome move_pinned(weir_work *work, void *plans) {
  weir_rounds rounds;
  weir_status status = weir_rounds_begin(&rounds, work, plans, weir_plan_count(work));
  if (status != WEIR_OK) return weir_refused(status);
  for (int i = 0; i < rounds.list.count && status == WEIR_OK; i++) {
    status = weir_rounds_enter(&rounds, i);
    if (status == WEIR_OK) status = cross_pinned(work->stream, &rounds.list.items[i]);
    if (status == WEIR_OK) status = weir_rounds_leave(&rounds, i);
  }
  return weir_rounds_end(&rounds, status);
}

static void copy_plans(void *plans, int64_t first, int64_t end) {
  for (int64_t i = first; i < end; i++) weir_cpu_copy_parallel(&((weir_plan *)plans)[i].loop);
}

static int64_t host_bytes(const weir_plan *plans, size_t count) {
  int64_t bytes = 0;
  for (const weir_plan *plan = plans; plan < plans + count; plan++)
    bytes += weir_loop_numel(&plan->loop) * weir_widest_size(&plan->loop) +
             weir_cpu_index_cost(&plan->loop);
  return bytes;
}

/* Small copies are shared out whole, and a large one spreads over the threads by itself. */
static weir_outcome move_on_host(weir_work *work, void *plans) {
  size_t count = weir_plan_count(work);
  weir_team team;
  int threads = weir_team_begin(&team, count > 1 ? host_bytes(plans, count) : 0, WEIR_COPY_THREADS);
  weir_team_share(&team, threads, (int64_t)count, copy_plans, plans);
  return weir_ran(WEIR_OK);
}

weir_work weir_move_work(weir_stream *stream, weir_plan *plans, weir_access *accesses,
                         size_t count) {
  weir_work work = {WEIR_WORK_COPY,  stream, {accesses, 2 * count},
                    move_among_gpus, plans,  .state_size = count * sizeof *plans};
  int64_t bytes = 0;
  for (size_t i = 0; i < count && bytes <= WEIR_BRIEF_BYTES; i++) bytes += plans[i].link_bytes;
  switch (plans->route) {
  case WEIR_ROUTE_HOST:
    work.body = move_on_host;
    if (weir_is_cuda_stream(stream))
      work.stream = NULL; /* A GPU can't run it, so the caller does. */
    work.brief = host_bytes(plans, count) <= WEIR_BRIEF_BYTES;
    break;
  case WEIR_ROUTE_PINNED_UP:
  case WEIR_ROUTE_PINNED_DOWN:
    work.body = move_pinned;
    work.can_defer_outside_wait = bytes > WEIR_BRIEF_BYTES;
    break;
  case WEIR_ROUTE_STAGED_UP:
  case WEIR_ROUTE_STAGED_DOWN:
    work.body = bytes > WEIR_BRIEF_BYTES ? weir_move_staged : weir_move_small;
    work.can_defer_outside_wait = bytes > WEIR_BRIEF_BYTES;
    break;
  case WEIR_ROUTE_RELAY: work.body = weir_move_relayed; break;
  default: break;
  }
  return work;
}
