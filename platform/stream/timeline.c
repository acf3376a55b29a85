/* The set of timelines: opening, reuse, and failures that wait to be reported. */
#include "timeline.h"

#include <stdlib.h>

#include "blas/blas.h"

static weir_timeline *timelines;

/* For each device, the CPU first: a failure left unreported on a timeline that was then reused. */
static weir_failure orphans[1 + WEIR_MAX_DEVICES];

static bool is_spare(weir_timeline *timeline, int device) {
  return !timeline->open && timeline->device == device && timeline->generation == weir_generation &&
         weir_mark_poll(weir_timeline_end(timeline)) == WEIR_DONE;
}

static void return_blas(weir_timeline *timeline) {
  if (timeline->blas) weir_blas_release(timeline->blas);
  timeline->blas = NULL;
}

static weir_timeline *add(int device) {
  weir_timeline *timeline = calloc(1, sizeof *timeline);
  if (!timeline) return NULL;
  timeline->device = device;
  timeline->generation = weir_generation;
  pthread_mutex_init(&timeline->recording, NULL);
  pthread_mutex_init(&timeline->lock, NULL);
  pthread_cond_init(&timeline->advanced, NULL);
  timeline->next = timelines;
  return timelines = timeline;
}

weir_status weir_timeline_open(int device, weir_timeline **out) {
  weir_lock();
  weir_timeline *timeline = timelines;
  while (timeline && !is_spare(timeline, device)) timeline = timeline->next;
  if (!timeline) timeline = add(device);
  if (timeline) {
    timeline->open = true;
    weir_failure_keep(&orphans[1 + device], weir_timeline_report(timeline));
  }
  weir_unlock();
  if (!timeline) return WEIR_OUT_OF_MEMORY("a stream");
  return_blas(timeline);
  *out = timeline;
  return WEIR_OK;
}

void weir_timeline_close(weir_timeline *timeline) {
  weir_lock();
  timeline->open = false;
  weir_unlock();
}

void weir_timeline_note(weir_timeline *timeline, weir_status status) {
  pthread_mutex_lock(&timeline->lock);
  weir_failure_keep(&timeline->unreported, status);
  pthread_mutex_unlock(&timeline->lock);
}

/* The latest step that was followed on one other timeline, or 0 once its loss was reported. */
typedef struct weir_leader {
  weir_mark mark;
  struct weir_leader *next;
} weir_leader;

weir_status weir_timeline_follow(weir_timeline *timeline, weir_mark mark) {
  pthread_mutex_lock(&timeline->lock);
  weir_leader *leader = timeline->leaders;
  while (leader && leader->mark.timeline != mark.timeline) leader = leader->next;
  if (!leader && (leader = malloc(sizeof *leader))) {
    *leader = (weir_leader){mark, timeline->leaders};
    timeline->leaders = leader;
  }
  if (leader && mark.step > leader->mark.step) leader->mark = mark;
  pthread_mutex_unlock(&timeline->lock);
  return leader ? WEIR_OK : WEIR_OUT_OF_MEMORY("a wait for another GPU");
}

bool weir_timeline_is_led(weir_timeline *timeline) {
  bool pending = false;
  pthread_mutex_lock(&timeline->lock);
  for (weir_leader *leader = timeline->leaders; leader && !pending; leader = leader->next) {
    weir_mark mark = leader->mark;
    pthread_mutex_unlock(&timeline->lock);
    pending = weir_mark_poll(mark) == WEIR_PENDING;
    pthread_mutex_lock(&timeline->lock);
  }
  pthread_mutex_unlock(&timeline->lock);
  return pending;
}

weir_status weir_timeline_report(weir_timeline *timeline) {
  pthread_mutex_lock(&timeline->lock);
  for (weir_leader *leader = timeline->leaders; leader; leader = leader->next) {
    weir_mark mark = leader->mark;
    pthread_mutex_unlock(&timeline->lock);
    weir_status status = weir_mark_poll(mark) == WEIR_LOST ? weir_mark_wait(mark) : WEIR_OK;
    pthread_mutex_lock(&timeline->lock);
    weir_failure_keep(&timeline->unreported, status);
    if (status != WEIR_OK) leader->mark.step = 0;
  }
  weir_status status = weir_failure_raise(&timeline->unreported);
  timeline->unreported.status = WEIR_OK;
  pthread_mutex_unlock(&timeline->lock);
  return status;
}

weir_status weir_timelines_finish(int device) {
  weir_lock();
  weir_timeline *first = timelines; /* the list only grows at its head */
  weir_failure failure = orphans[1 + device];
  orphans[1 + device].status = WEIR_OK;
  weir_unlock();
  for (weir_timeline *timeline = first; timeline; timeline = timeline->next) {
    if (timeline->device != device || timeline->generation != weir_generation) continue;
    WEIR_TRY(weir_mark_wait(weir_timeline_end(timeline)));
    weir_failure_keep(&failure, weir_timeline_report(timeline));
  }
  return weir_failure_raise(&failure);
}

void weir_timelines_trim(int device) {
  weir_lock();
  for (weir_timeline *timeline = timelines; timeline; timeline = timeline->next)
    if (is_spare(timeline, device)) return_blas(timeline);
  weir_unlock();
  weir_blas_trim(device);
}
