/* A timeline numbers the steps of one stream's work, and a mark names one step. Timelines are never
 * freed, only reused once all their steps are done, so a mark is a plain value that stays
 * meaningful after its stream is gone. */
#ifndef WEIR_TIMELINE_H
#define WEIR_TIMELINE_H

#include "base/process.h"

#define WEIR_HOST (-1)

typedef struct weir_timeline {
  int device; /* or WEIR_HOST */
  unsigned generation;
  _Atomic uint64_t issued, completed;
  _Atomic uint64_t awaited; /* a hint: the latest step that a stream was made to wait for */
  atomic_bool lost;         /* the unfinished steps will never finish */
  struct weir_blas *blas;

  pthread_mutex_t recording; /* keeps steps in the stream's order */
  pthread_mutex_t lock;      /* the fields below; never held across a driver call */
  pthread_cond_t advanced;
  struct weir_point **ring; /* a GPU's events, at step % capacity */
  size_t capacity;
  weir_failure loss, unreported;
  struct weir_leader *leaders; /* see weir_timeline_follow; only grows, at its head */

  bool open; /* these two are under the library's lock */
  struct weir_timeline *next;
} weir_timeline;

/* The zero mark is done. */
typedef struct weir_mark {
  weir_timeline *timeline;
  uint64_t step;
} weir_mark;

typedef enum weir_progress { WEIR_PENDING, WEIR_DONE, WEIR_LOST } weir_progress;

weir_status weir_timeline_open(int device, weir_timeline **out);
void weir_timeline_close(weir_timeline *timeline);

/* Adds a step to a GPU timeline, after what is queued on `stream`. */
weir_status weir_timeline_record(weir_timeline *timeline, void *stream, weir_mark *out);

/* The last step so far. */
static inline weir_mark weir_timeline_end(weir_timeline *timeline) {
  return (weir_mark){timeline, timeline->issued};
}

/* Notes that a mark's step, and so every earlier one, is done. */
void weir_mark_complete(weir_mark mark);

/* Notes that a GPU stream's work is fed by a mark of another GPU. Either GPU goes on if the other
 * is lost, so weir_timeline_report asks about the mark, and `is_led` tells if any is still pending.
 */
weir_status weir_timeline_follow(weir_timeline *timeline, weir_mark mark);
bool weir_timeline_is_led(weir_timeline *timeline);

/* Keeps this thread's failure for the next weir_timeline_report. */
void weir_timeline_note(weir_timeline *timeline, weir_status status);
weir_status weir_timeline_report(weir_timeline *timeline);

/* Waits for all of a device's timelines, or the CPU's for WEIR_HOST, and reports for them. */
weir_status weir_timelines_finish(int device);

/* Frees the BLAS handles of a GPU's finished, closed timelines. */
void weir_timelines_trim(int device);

/* What is known without asking the driver. */
static inline weir_progress weir_mark_progress(weir_mark mark) {
  const weir_timeline *timeline = mark.timeline;
  if (!timeline || mark.step <= timeline->completed) return WEIR_DONE;
  return timeline->lost || timeline->generation != weir_generation ? WEIR_LOST : WEIR_PENDING;
}

/* Asks the driver, without waiting. */
weir_status weir_mark_query(weir_mark mark, bool *done);
weir_progress weir_mark_poll(weir_mark mark);

/* Blocks the host. Fails only if the mark is lost, or inside a kernel if it is a CPU stream's. */
weir_status weir_mark_wait(weir_mark mark);

/* Makes a CUDA stream wait for a GPU's mark. */
weir_status weir_mark_wait_on_gpu(weir_mark mark, int device, void *stream);

#endif
