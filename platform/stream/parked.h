/* Parks things until a step is over. Each timeline keeps its own in the order of their arrival,
 * except that one which ends sooner than the first goes ahead of it. Only the first is asked about,
 * so the cost doesn't grow with their number and a stalled stream holds back no other. These
 * functions need the library's lock. */
#ifndef WEIR_STREAM_PARKED_H
#define WEIR_STREAM_PARKED_H

#include "timeline.h"

typedef struct weir_parked {
  weir_mark until;
  TAILQ_ENTRY(weir_parked) link;
} weir_parked;

void weir_park(weir_parked *item, weir_mark until);
void weir_unpark(weir_parked *item);

/* Makes a timeline the next one to be asked about. */
void weir_parked_prefer(weir_timeline *timeline);

/* Unparks and returns an item whose step is over, or returns NULL. The timelines take turns, and
 * each that has nothing to give uses up one of the `turns`. The lock is dropped while the driver is
 * asked. */
weir_parked *weir_parked_take(int *turns);

#endif
