/* Each device's timelines: opening and reusing them, and waiting for all of them. */
#include "timeline.h"

#include <stdlib.h>

/* A fork waits this long for a CPU stream that makes no progress. */
#define FORK_PATIENCE_NS ((int64_t)5 * 1000 * 1000 * 1000)

/* Each device has one of these, the CPU first. The library's lock guards them. */
static struct device_timelines {
  TAILQ_HEAD(, weir_timeline) active, closed;
  weir_failure orphan; /* A failure that was still unreported when its timeline was reused. */
} devices[1 + WEIR_MAX_DEVICES];

static uint64_t streams_opened, visits;

/* Looks at the oldest closed timeline alone, and sends it to the back if it is still busy. */
static weir_timeline *reuse(struct device_timelines *device) {
  weir_lock();
  weir_timeline *timeline = TAILQ_FIRST(&device->closed);
  if (timeline) TAILQ_REMOVE(&device->closed, timeline, closed_link);
  weir_unlock();
  if (!timeline || weir_mark_poll(weir_timeline_end(timeline)) == WEIR_DONE) return timeline;
  weir_timeline_close(timeline);
  return NULL;
}

weir_status weir_timeline_open(int device, weir_timeline **out) {
  weir_timeline *timeline = reuse(&devices[1 + device]);
  if (!timeline) {
    if (!(timeline = calloc(1, sizeof *timeline))) return WEIR_OUT_OF_MEMORY("a stream");
    timeline->device = device;
    timeline->generation = weir_generation;
    pthread_mutex_init(&timeline->recording, NULL);
    pthread_mutex_init(&timeline->lock, NULL);
    pthread_cond_init(&timeline->advanced, NULL);
  }
  weir_lock();
  timeline->stream_id = ++streams_opened;
  weir_failure_keep(&devices[1 + device].orphan, weir_timeline_report(timeline));
  weir_unlock();
  *out = timeline;
  return WEIR_OK;
}

void weir_timeline_close(weir_timeline *timeline) {
  if (timeline->generation != weir_generation) return;
  weir_lock();
  timeline->stream_id = 0;
  TAILQ_INSERT_TAIL(&devices[1 + timeline->device].closed, timeline, closed_link);
  weir_unlock();
}

static void activate(weir_timeline *timeline) {
  if (timeline->active) return;
  weir_lock();
  if (!atomic_exchange(&timeline->active, true)) {
    timeline->visited = visits;
    TAILQ_INSERT_TAIL(&devices[1 + timeline->device].active, timeline, active_link);
  }
  weir_unlock();
}

weir_mark weir_timeline_advance(weir_timeline *timeline) {
  weir_mark mark = {timeline, ++timeline->issued};
  activate(timeline);
  return mark;
}

void weir_timeline_note(weir_timeline *timeline, weir_status status) {
  if (status == WEIR_OK) return;
  pthread_mutex_lock(&timeline->lock);
  weir_failure_keep(&timeline->unreported, status);
  pthread_mutex_unlock(&timeline->lock);
  activate(timeline);
}

weir_status weir_timeline_report(weir_timeline *timeline) {
  pthread_mutex_lock(&timeline->lock);
  weir_status status = weir_failure_raise(&timeline->unreported);
  timeline->unreported.status = WEIR_OK;
  pthread_mutex_unlock(&timeline->lock);
  return status;
}

/* Returns an active timeline that no thread has waited for since this visit began, or NULL. */
static weir_timeline *unvisited(struct device_timelines *device, uint64_t visit) {
  weir_timeline *timeline;
  TAILQ_FOREACH (timeline, &device->active, active_link)
    if (timeline->visited < visit) break;
  return timeline;
}

/* The flag is cleared before the check, so a step that is added meanwhile is never missed. */
static void deactivate_if_done(weir_timeline *timeline) {
  if (!atomic_exchange(&timeline->active, false)) return;
  if (weir_mark_progress(weir_timeline_end(timeline)) == WEIR_PENDING)
    timeline->active = true;
  else
    TAILQ_REMOVE(&devices[1 + timeline->device].active, timeline, active_link);
}

weir_status weir_timelines_finish(int device) {
  struct device_timelines *self = &devices[1 + device];
  weir_lock();
  weir_failure failure = self->orphan;
  self->orphan.status = WEIR_OK;
  uint64_t visit = ++visits;
  for (weir_timeline *timeline; (timeline = unvisited(self, visit));) {
    weir_unlock();
    weir_failure_keep(&failure, weir_mark_wait(weir_timeline_end(timeline)));
    weir_lock();
    if (timeline->visited < visit) timeline->visited = visit;
    deactivate_if_done(timeline);
    weir_failure_keep(&failure, weir_timeline_report(timeline));
  }
  weir_unlock();
  return weir_failure_raise(&failure);
}

static void await_cpu_work(weir_timeline *timeline) {
  uint64_t end = timeline->issued, seen = timeline->completed;
  for (int64_t since = weir_now(); seen < end && timeline->stalled_step != seen + 1;
       weir_pause(since)) {
    if (timeline->completed != seen) {
      seen = timeline->completed;
      since = weir_now();
    }
    if (weir_now() - since > FORK_PATIENCE_NS) timeline->stalled_step = seen + 1;
  }
}

/* The child can't ask the driver, so this finds the last finished step for it. */
static void poll_gpu_work(weir_timeline *timeline) {
  for (uint64_t end = timeline->issued; end > timeline->completed;) {
    uint64_t middle = end - (end - timeline->completed) / 2;
    if (weir_mark_poll((weir_mark){timeline, middle}) != WEIR_DONE) end = middle - 1;
  }
}

static _Thread_local bool is_ready_to_fork;

void weir_timelines_before_fork(void) {
  if (is_ready_to_fork || weir_kernel_stream) return;
  is_ready_to_fork = true;
  weir_lock();
  for (struct device_timelines *device = devices; device <= devices + WEIR_MAX_DEVICES; device++) {
    /* A timeline that leaves the list meanwhile has nothing pending, and the walk starts again. */
    for (weir_timeline *timeline = TAILQ_FIRST(&device->active); timeline;) {
      weir_unlock();
      (device == devices ? await_cpu_work : poll_gpu_work)(timeline);
      weir_lock();
      timeline =
          timeline->active ? TAILQ_NEXT(timeline, active_link) : TAILQ_FIRST(&device->active);
    }
  }
  weir_unlock();
}

static void after_fork(void) { is_ready_to_fork = false; }

/* The parent's timelines are of no use in a child. */
static void forget_timelines(void) {
  for (int i = 0; i <= WEIR_MAX_DEVICES; i++) {
    TAILQ_INIT(&devices[i].active);
    TAILQ_INIT(&devices[i].closed);
  }
  after_fork();
}

/* Handlers that are added later prepare earlier, so this one runs before the lock is taken. */
__attribute__((constructor(102))) static void watch_forks(void) {
  forget_timelines();
  pthread_atfork(weir_timelines_before_fork, after_fork, forget_timelines);
}
