/* The program's threads. They take steps in turn, or make calls at once whose order can't matter.
 * Lane 0 is the main thread. */
#include <pthread.h>
#include <semaphore.h>

#include "world.h"

enum { THREAD_ACTIONS = 5, ADDITIONS = 4 };

static struct runner {
  sem_t go, done;
  void (*job)(void);
  int count;
  action actions[THREAD_ACTIONS];
} runners[THREADS];

static _Thread_local struct runner *self;

static void await(sem_t *signal) {
  while (sem_wait(signal) != 0) continue;
}

static void *serve(void *runner) {
  for (self = runner;; sem_post(&self->done)) {
    await(&self->go);
    self->job();
  }
  return NULL;
}

void threads_start(void) {
  self = runners;
  for (struct runner *runner = runners + 1; runner < runners + THREADS; runner++) {
    pthread_t thread;
    sem_init(&runner->go, 0, 0);
    sem_init(&runner->done, 0, 0);
    REQUIRE(pthread_create(&thread, NULL, serve, runner) == 0, "can't start a thread");
    pthread_detach(thread);
  }
}

bool is_program_thread(void) { return self != NULL; }

static void run_on_threads(int first, int end, void (*job)(void)) {
  for (int i = first ? first : 1; i < end; i++) {
    runners[i].job = job;
    sem_post(&runners[i].go);
  }
  if (first == 0) job();
  for (int i = first ? first : 1; i < end; i++) await(&runners[i].done);
}

void run_on_thread(int index, void (*step)(void)) { run_on_threads(index, index + 1, step); }

/* Allocates and releases while the other threads do. */
static void copy_by_way_of_new_tensor(const action *call) {
  weir_place to = call->dst.buffer->place;
  weir_tensor *stop;
  MUST(weir_tensor_create(WEIR_DTYPE_NONE, &stop));
  MUST(weir_tensor_copy_from(stop, call->src.handle, to, call->ctx));
  MUST(weir_tensor_copy_from(call->dst.handle, stop, to, NULL));
  weir_tensor_release(stop);
}

/* Captures while the other threads work. */
static void copy_by_way_of_graph(action call) {
  weir_graph *recorded;
  weir_place to = call.dst.buffer->place;
  MUST(weir_context_create(on_gpu(to) ? to : call.src.buffer->place, &call.ctx));
  MUST(weir_graph_begin(call.ctx));
  MUST(action_issue(&call));
  MUST(weir_graph_end(call.ctx, &recorded));
  weir_context_release(call.ctx);
  MUST(weir_graph_replay(recorded));
  weir_graph_release(recorded);
}

/* A capture can't run beside a fence. */
static bool may_capture(const action *call) {
  for (const buffer *b = model_buffers(); b; b = b->next)
    if (b->was_shared && b->place.kind != WEIR_PLACE_CPU) return false;
  weir_place to = call->dst.buffer->place, from = call->src.buffer->place;
  if (on_gpu(to) == on_gpu(from)) return on_gpu(to) && to.device == from.device;
  return to.kind == WEIR_PLACE_PINNED || from.kind == WEIR_PLACE_PINNED;
}

static void issue_own_actions(void) {
  for (const action *call = self->actions; call < self->actions + self->count; call++)
    if (call->verb == COPY && call->seed % 3 == 0)
      copy_by_way_of_new_tensor(call);
    else if (call->verb == COPY && call->seed % 3 == 1 && may_capture(call))
      copy_by_way_of_graph(*call);
    else
      MUST(action_issue(call));
}

static void run_together(void) {
  run_on_threads(0, THREADS, issue_own_actions);
  for (struct runner *runner = runners; runner < runners + THREADS; runner++)
    while (runner->count > 0) action_drop(&runner->actions[--runner->count]);
}

static bool is_free(const tensor *t, int index, bool writes) {
  if (t->buffer && t->buffer->suspect) return false;
  for (int64_t i = 0; i < numel(t); i++) {
    const cell *c = cell_at(t, i);
    if ((c->writers | (writes ? c->readers : 0)) & ~(1 << index)) return false;
  }
  return true;
}

static void occupy(const tensor *t, int index, bool writes) {
  for (int64_t i = 0; i < numel(t); i++) {
    cell *c = cell_at(t, i);
    *(writes ? &c->writers : &c->readers) |= 1 << index;
  }
}

static void assign(int index, action *call) {
  NOTE("on thread %d, at once:", index);
  action_note("  ", call);
  model_apply(call);
  runners[index].actions[runners[index].count++] = *call;
}

/* No thread writes an element that another touches, though their views may interleave. */
void step_concurrent(void) {
  static const verb verbs[] = {COPY, COPY, COPY, WRITE, READ, READ, FILL, ADD, PASS};
  action call;
  for (int i = 0; i < THREADS * THREAD_ACTIONS; i++) {
    int index = i % THREADS;
    if (!action_draw(verbs[below(LENGTH(verbs))], &call)) continue;
    if (!is_free(&call.dst, index, true) || !is_free(&call.src, index, false) ||
        !is_free(&call.other, index, false)) {
      action_drop(&call);
      continue;
    }
    occupy(&call.dst, index, true);
    occupy(&call.src, index, false);
    occupy(&call.other, index, false);
    assign(index, &call);
  }
  run_together();
  for (buffer *b = model_buffers(); b; b = b->next)
    for (int64_t i = 0; i < b->count; i++) b->cells[i].readers = b->cells[i].writers = 0;
}

/* All threads double parts of one buffer. Any order gives one result, provided that they take
 * turns.
 */
void step_contend(void) {
  const tensor *base = any_tensor(true);
  if (!base || base->buffer->suspect || weir_dtype_size(base->buffer->dtype) < 4) return;
  for (int i = 0; i < THREADS * ADDITIONS; i++) {
    int64_t shape[2];
    draw_shape(base->buffer->count, shape);
    tensor part = view_of(base, shape, false, false);
    action call = {ADD, part, retained(&part), .other = retained(&part)};
    call.ctx = any_context(part.buffer->place, part.buffer->place, true);
    assign(i % THREADS, &call);
  }
  run_together();
}
