/* Keeps the timelines on which something is parked, and asks about them in turn. */
#include "parked.h"

static TAILQ_HEAD(, weir_timeline) timelines = TAILQ_HEAD_INITIALIZER(timelines);
static int timeline_count;

void weir_park(weir_parked *item, weir_mark until) {
  weir_timeline *timeline = until.timeline;
  if (TAILQ_EMPTY(&timeline->parked)) {
    TAILQ_INIT(&timeline->parked);
    TAILQ_INSERT_TAIL(&timelines, timeline, parked_link);
    timeline_count++;
  }
  item->until = until;
  weir_parked *first = TAILQ_FIRST(&timeline->parked);
  if (first && until.step <= first->until.step)
    TAILQ_INSERT_HEAD(&timeline->parked, item, link);
  else
    TAILQ_INSERT_TAIL(&timeline->parked, item, link);
}

void weir_unpark(weir_parked *item) {
  weir_timeline *timeline = item->until.timeline;
  TAILQ_REMOVE(&timeline->parked, item, link);
  if (!TAILQ_EMPTY(&timeline->parked)) return;
  TAILQ_REMOVE(&timelines, timeline, parked_link);
  timeline_count--;
}

void weir_parked_prefer(weir_timeline *timeline) {
  if (TAILQ_EMPTY(&timeline->parked)) return;
  TAILQ_REMOVE(&timelines, timeline, parked_link);
  TAILQ_INSERT_HEAD(&timelines, timeline, parked_link);
}

weir_parked *weir_parked_take(int *turns) {
  while ((*turns = (int)weir_min(*turns, timeline_count)) > 0) {
    weir_timeline *timeline = TAILQ_FIRST(&timelines);
    weir_parked *item = TAILQ_FIRST(&timeline->parked);
    weir_mark until = item->until;
    if (weir_mark_progress(until) != WEIR_PENDING) {
      weir_unpark(item);
      return item;
    }
    TAILQ_REMOVE(&timelines, timeline, parked_link);
    TAILQ_INSERT_TAIL(&timelines, timeline, parked_link);
    weir_unlock();
    bool is_over = weir_mark_poll(until) != WEIR_PENDING;
    weir_lock();
    if (is_over)
      weir_parked_prefer(timeline);
    else
      --*turns;
  }
  return NULL;
}
