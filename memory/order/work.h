/* The ordering guarantee. Every copy, op, map, export and replay is one piece of work, which
 *   1. claims its accesses, so that conflicting calls on other threads take turns;
 *   2. waits for the pending work that it conflicts with, and for outside code;
 *   3. runs its body, which does the work or queues it;
 *   4. enters itself in its buffers' records, and gives up the claims. */
#ifndef WEIR_WORK_H
#define WEIR_WORK_H

#include <weir/context.h>

#include "buffer.h"

typedef enum weir_work_kind {
  WEIR_WORK_COPY,    /* copies, or a graph: runs even on damaged input, and passes the damage on */
  WEIR_WORK_KERNEL,  /* skipped if an input is damaged */
  WEIR_WORK_OBSERVE, /* changes no data; refused if any of it is damaged */
  WEIR_WORK_ORDER,   /* changes no data, ignores damage, and is refused rather than wait its turn */
} weir_work_kind;

/* The latest step to wait for on each timeline. */
typedef struct weir_waits {
  struct weir_wait {
    weir_mark mark;
    bool feeds; /* the work uses its result, so it can't go on if the mark is lost */
  } * items, first_items[8];
  int count, capacity;
} weir_waits;

typedef struct weir_work weir_work;
typedef weir_status (*weir_work_body)(weir_work *work, void *state);

struct weir_work {
  weir_work_kind kind;
  weir_stream *stream;   /* NULL runs on the calling thread */
  weir_context *context; /* optional; kept alive for the body */
  weir_access *accesses;
  size_t count;
  weir_work_body body; /* optional */
  void *state;
  size_t state_size; /* a CPU stream keeps a copy of these bytes */
  bool brief;        /* not worth waking a CPU stream's worker for */
  bool reports;      /* the call returns damage that it inherits, though it may not wait */
  bool blocks;       /* set by the claim: host memory is shared, so the call waits for the result */

  weir_waits *waits; /* found by the claim */

  /* The body may change these. */
  bool started; /* clear it after a failure that wrote nothing */
  bool marked;  /* `mark` follows all that the body queued */
  weir_mark mark;
  weir_buffer *scratch; /* see weir_work_scratch */
};

static inline bool weir_work_changes_data(const weir_work *work) {
  return work->kind < WEIR_WORK_OBSERVE;
}

/* Does the four steps. The stream has passed weir_stream_check. On failure, `started` tells whether
 * the outputs were marked as damaged or left alone. */
weir_status weir_work_run(weir_work *work);

/* Marks the outputs of refused work as damaged after all. Allocates nothing, so it can't fail. */
void weir_work_abandon(const weir_work *work, weir_status status);

/* Gives the body memory at its stream's place that lasts as long as the work. */
weir_status weir_work_scratch(weir_work *work, size_t bytes, void **out);

/* Notes that a GPU work's results are lost if `mark` is, though no record said so. */
weir_status weir_work_depend(weir_work *work, weir_mark mark);

/* Steps 1 and 4, in claim.c. A refused work passes NULL for `mark`, and enters nothing. */
weir_status weir_work_claim(weir_work *work);
void weir_work_unclaim(weir_work *work, const weir_mark *mark);

/* Tells whether outside code can touch an access's host memory. Needs the library's lock. */
bool weir_access_is_exposed(const weir_access *access);

#endif
