/* A timeline numbers the steps of one stream's work, and a mark names one step. Timelines are never
 * freed, only reused once all their steps are done, so a mark is a plain value that stays
 * meaningful after its stream is gone. */
#ifndef WEIR_STREAM_TIMELINE_H
#define WEIR_STREAM_TIMELINE_H

#include <sys/queue.h>

#include "base/process.h"

/* The device number of the CPU's streams. */
#define WEIR_HOST (-1)

typedef struct weir_timeline {
  int device;
  unsigned generation;
  _Atomic uint64_t issued, completed;
  _Atomic uint64_t awaited;   /* The latest step that another stream was made to wait for. */
  _Atomic uint64_t stream_id; /* Identifies the stream that uses the timeline, or is 0. */
  atomic_bool lost;           /* The unfinished steps will never finish. */
  atomic_bool active;         /* A device's synchronize has something to wait for or report here. */

  pthread_mutex_t recording; /* Keeps a GPU's steps in the stream's order. */
  pthread_mutex_t lock; /* Guards the next five fields, and is never held across a driver call. */
  pthread_cond_t advanced;
  struct weir_step_event **ring; /* A GPU's events. That of a step is at step % capacity. */
  size_t capacity;
  weir_failure loss, unreported;

  /* These belong to timeline.c and parked.c. */
  uint64_t visited;
  _Atomic uint64_t stalled_step;
  TAILQ_HEAD(, weir_parked) parked;
  TAILQ_ENTRY(weir_timeline) active_link, closed_link, parked_link;
} weir_timeline;

/* The zero mark is always done. */
typedef struct weir_mark {
  weir_timeline *timeline;
  uint64_t step;
} weir_mark;

/* A step is lost if its GPU failed, or if it was pending when this process was forked. */
typedef enum weir_progress { WEIR_PENDING, WEIR_DONE, WEIR_LOST } weir_progress;

weir_status weir_timeline_open(int device, weir_timeline **out);
void weir_timeline_close(weir_timeline *timeline);

/* Adds a step and returns it. The caller keeps other threads from adding one meanwhile. */
weir_mark weir_timeline_advance(weir_timeline *timeline);

/* Adds a step to a GPU's timeline, by recording an event after what is queued on `stream`. */
weir_status weir_timeline_record(weir_timeline *timeline, void *stream, weir_mark *out);

static inline weir_mark weir_timeline_end(weir_timeline *timeline) {
  return (weir_mark){timeline, timeline->issued};
}

/* `note` keeps this thread's failure, unless one is kept already. `report` returns it, once. */
void weir_timeline_note(weir_timeline *timeline, weir_status status);
weir_status weir_timeline_report(weir_timeline *timeline);

/* Waits for the steps that a device's timelines have now, and reports their first failure. */
weir_status weir_timelines_finish(int device);

/* Lets queued CPU work finish before a fork. A fork does this itself, but a fork handler that would
 * hold that work up must do it first. */
void weir_timelines_before_fork(void);

/* Tells what is known of a mark without asking the driver. */
static inline weir_progress weir_mark_progress(weir_mark mark) {
  const weir_timeline *timeline = mark.timeline;
  if (!timeline || mark.step <= timeline->completed) return WEIR_DONE;
  return timeline->lost || timeline->generation != weir_generation ? WEIR_LOST : WEIR_PENDING;
}

/* Notes that a mark's step, and so every earlier one, is done. */
void weir_mark_complete(weir_mark mark);

/* Both ask the driver without waiting. */
weir_status weir_mark_query(weir_mark mark, bool *done);
weir_progress weir_mark_poll(weir_mark mark);

/* Blocks the host. Fails only if the mark is lost, or inside a kernel if it is a CPU stream's. */
weir_status weir_mark_wait(weir_mark mark);

/* Makes a CUDA stream wait for a GPU's mark, without blocking the host. */
weir_status weir_mark_wait_on_gpu(weir_mark mark, int device, void *stream);

#endif
