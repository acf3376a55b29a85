/* When queued work runs: as late as possible, and out of order wherever that changes a result. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "state.h"

enum {
  LOOKAHEAD = 64,     /* how deep into other streams to look for conflicting work */
  QUEUE_DEPTH = 2048, /* a stream that isn't held makes progress beyond this */
};

static uint64_t tickets;

sim_stream *sim_stream_new(int device) {
  sim_stream *stream = sim.streams;
  while (stream && (stream->alive || stream->queue.head)) stream = stream->next;
  if (!stream) {
    stream = sim_zeroed(sizeof *stream);
    stream->next = sim.streams;
    sim.streams = stream;
  }
  stream->device = device;
  stream->alive = true;
  stream->id = ++tickets;
  stream->barrier_seen = 0;
  return stream;
}

static void *arguments(sim_work *work) { return work->accesses + work->access_count; }

sim_work *sim_work_new(sim_kernel run, const void *args, size_t args_size, int access_count) {
  size_t size = sizeof(sim_work) + (size_t)access_count * sizeof(sim_access) + args_size;
  sim_work *work = sim_zeroed(size);
  work->size = size;
  work->run = run;
  work->access_count = access_count;
  if (args_size > 0) memcpy(arguments(work), args, args_size);
  return work;
}

void sim_queue_append(sim_queue *queue, sim_work *work) {
  work->next = NULL;
  *(queue->head ? &queue->tail->next : &queue->head) = work;
  queue->tail = work;
}

static bool reached(sim_point point) { return !point.stream || point.stream->done >= point.index; }

static bool is_held(const sim_work *work) {
  return work->held_until != 0 && weir_now() < work->held_until;
}

static bool ranges_conflict(sim_range a, sim_range b) {
  uintptr_t a_start = (uintptr_t)a.start, b_start = (uintptr_t)b.start;
  return (a.written || b.written) && a_start < b_start + b.bytes && b_start < a_start + a.bytes;
}

static bool conflict(const sim_work *a, const sim_work *b) {
  for (int i = 0; i < a->access_count; i++)
    for (int j = 0; j < b->access_count; j++)
      if (ranges_conflict(a->accesses[i].range, b->accesses[j].range)) return true;
  return false;
}

/* The first work on `other` that was queued after `work` and conflicts with it, unless it is
 * plainly stuck behind a hold or behind the streams that are now being run. */
static sim_point find_rival(const sim_work *work, sim_stream *other) {
  sim_point point = {other, other->done + 1};
  const sim_work *rival = other->queue.head;
  for (int depth = 0; rival && depth < LOOKAHEAD; depth++, point.index++, rival = rival->next) {
    if (is_held(rival) || (!reached(rival->after) && rival->after.stream->running)) break;
    if (rival->ticket > work->ticket && conflict(work, rival)) return point;
  }
  return (sim_point){0};
}

static bool advance(sim_point point, bool host_waits);

/* These two recurse no deeper than the number of streams. */
static bool run_next(sim_stream *stream, bool host_waits) {
  sim_work *work = stream->queue.head;
  if (!sim.devices[stream->device].lost) {
    if (!advance(work->after, host_waits)) return false;
    if (is_held(work) && !(work->yields && host_waits)) return false;
    for (sim_stream *other = sim.streams; other && work->access_count > 0; other = other->next)
      if (!other->running) advance(find_rival(work, other), false);
    for (int i = 0; i < work->access_count; i++) sim_access_check(&work->accesses[i]);
    if (work->run) work->run(arguments(work));
  }
  stream->queue.head = work->next;
  stream->done++;
  free(work);
  return true;
}

static bool advance(sim_point point, bool host_waits) {
  if (reached(point)) return true;
  if (point.stream->running) return false;
  point.stream->running = true;
  while (!reached(point) && run_next(point.stream, host_waits)) continue;
  point.stream->running = false;
  return reached(point);
}

bool sim_advance(sim_point point) { return advance(point, false); }

sim_point sim_stream_end(sim_stream *stream) {
  return (sim_point){stream, stream ? stream->queued : 0};
}

int sim_patience(void) { return 3 + sim_random(8); }

static sim_point append(sim_stream *stream, sim_work *work) {
  if (!stream->queue.head) stream->patience = sim_patience();
  work->ticket = ++tickets;
  sim_queue_append(&stream->queue, work);
  return (sim_point){stream, ++stream->queued};
}

void sim_push_wait(sim_stream *stream, sim_point point) {
  if (reached(point) || point.stream == stream) return;
  sim_work *work = sim_work_new(NULL, NULL, 0, 0);
  work->after = point;
  append(stream, work);
}

sim_point sim_push(sim_stream *stream, sim_work *work) {
  sim_point barrier = sim_stream_end(sim.devices[stream->device].barrier);
  if (stream->barrier_seen != barrier.index) sim_push_wait(stream, barrier);
  stream->barrier_seen = barrier.index;
  sim_point point = append(stream, work);
  if (sim.eager_percent > 0 && sim_random(100) < sim.eager_percent) sim_advance(point);
  if (point.index > QUEUE_DEPTH) sim_advance((sim_point){stream, point.index - QUEUE_DEPTH});
  return point;
}

sim_point sim_device_end(int device) {
  sim_device *state = &sim.devices[device];
  if (!state->everything) state->everything = sim_stream_new(device);
  for (sim_stream *stream = sim.streams; stream; stream = stream->next)
    if (stream->device == device) sim_push_wait(state->everything, sim_stream_end(stream));
  return sim_stream_end(state->everything);
}

bool sim_poll(sim_point point, int *patience) {
  if (reached(point)) return true;
  if (*patience == 0) return sim_advance(point);
  --*patience;
  return false;
}

void sim_wait(sim_point point) {
  if (!reached(point)) sim.counters.stalls++;
  while (!advance(point, true)) {
    pthread_mutex_unlock(&sim.lock);
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    pthread_mutex_lock(&sim.lock);
  }
}

void sim_drain(void) {
  SIM_LOCK;
  for (sim_stream *stream = sim.streams; stream; stream = stream->next)
    sim_advance(sim_stream_end(stream));
}

sim_point sim_hold(int device, void *stream, int64_t nanoseconds, bool yields) {
  SIM_LOCK;
  sim_work *work = sim_work_new(NULL, NULL, 0, 0);
  work->held_until = weir_now() + nanoseconds;
  work->yields = yields;
  return sim_push(sim_stream_of(device, stream), work);
}

static sim_work *work_at(sim_point point) {
  if (reached(point)) return NULL;
  sim_work *work = point.stream->queue.head;
  for (uint64_t index = point.stream->done + 1; index < point.index; index++) work = work->next;
  return work;
}

bool sim_is_held(sim_point hold) {
  SIM_LOCK;
  const sim_work *work = work_at(hold);
  return work && is_held(work);
}

void sim_release(sim_point hold) {
  SIM_LOCK;
  sim_work *work = work_at(hold);
  if (work) work->held_until = 0;
}
