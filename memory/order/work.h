/* The ordering guarantee. Every copy, op, map, export and replay is one piece of work, which
 *   1. claims its accesses, so that conflicting calls on other threads take turns;
 *   2. waits for the pending work that it conflicts with, and for outside code;
 *   3. runs its body, which does the work or queues it;
 *   4. enters itself in its buffers' pending lists, and gives up the claims. */
#ifndef WEIR_ORDER_WORK_H
#define WEIR_ORDER_WORK_H

#include <weir/context.h>

#include "share/share.h"

typedef enum weir_work_kind {
  WEIR_WORK_COPY,    /* Copies, or the replay of a graph. */
  WEIR_WORK_KERNEL,  /* An op. */
  WEIR_WORK_OBSERVE, /* A map or an export, which hands data over and changes none. */
} weir_work_kind;

typedef enum weir_effect {
  WEIR_REFUSED, /* It failed before it touched any output. */
  WEIR_RAN,     /* It wrote its outputs, or some of them, or queued work that will. */
  WEIR_SEALED,  /* It ran, and has already marked the end of what it queued. */
} weir_effect;

/* What a body, or a whole piece of work, did. */
typedef struct weir_outcome {
  weir_status status;
  weir_effect effect;
  weir_mark end;      /* This is set if the effect is WEIR_SEALED. */
  weir_mark released; /* If this is set, the work touches no shared memory after it. */
} weir_outcome;

static inline weir_outcome weir_refused(weir_status status) {
  return (weir_outcome){status, WEIR_REFUSED, {0}, {0}};
}
static inline weir_outcome weir_ran(weir_status status) {
  return (weir_outcome){status, WEIR_RAN, {0}, {0}};
}

typedef struct weir_work weir_work;
typedef weir_outcome (*weir_work_body)(weir_work *work, void *state);

struct weir_work {
  weir_work_kind kind;
  weir_stream *stream; /* If this is NULL, the work runs on the calling thread. */
  struct {
    weir_access *items;
    size_t count;
  } accesses;
  weir_work_body body;
  void *state;
  size_t state_size;     /* A CPU stream keeps a copy of this many bytes of the state. */
  weir_context *context; /* If this is set, it is kept alive for the body. */
  bool brief;            /* It takes less time than waking a CPU stream's thread. */
  bool stays_on_caller;  /* The call runs the body even on a CPU stream, and returns its failure. */
  /* The body can wait for outside code itself. See weir_outside_is_deferred. */
  bool can_defer_outside_wait;
  /* If this is set, the call has already asked one library for its stream. */
  const weir_owner *owner;

  struct weir_claim *claim; /* This is set while the work runs. */
  weir_buffer *workspace;   /* This lists the workspaces that the body has taken. */
};

/* A party is outside code whose GPU work must be kept in order with a piece of work. */
typedef struct weir_party {
  enum { WEIR_PARTY_FENCE, WEIR_PARTY_HOME, WEIR_PARTY_CURRENT, WEIR_PARTY_PREVIOUS } kind;
  int device;           /* This is -1 for pinned memory, until each GPU in use has its own party. */
  weir_library library; /* A current stream is this library's. */
  void *handle;
  bool is_live;      /* It still has the memory, and hasn't merely left work behind. */
  bool is_held;      /* Its later work must wait for this work. */
  weir_stream *home; /* This is retained. */
  weir_stream
      *stream; /* This is found after the claim, and stays NULL if there is nothing to wait for. */
  weir_mark mark; /* The work has waited for the stream up to here. */
} weir_party;

/* What the claim finds out about a piece of work. */
typedef struct weir_claim {
  weir_marks waits;   /* The pending work that conflicts with it. */
  weir_marks sources; /* The pending work that supplies its data. See failure/losses.h. */
  WEIR_ARRAY(weir_party, 4) parties;
  bool shares_pinned; /* Some party shares pinned memory with it. */
  bool settles;       /* Some party is there only for exports that have ended. */
  bool outside_is_deferred, has_met_outside;
  bool must_finish; /* Outside code can touch its host memory, so the call waits for the result. */
  /* The caller or outside code gets the result without asking weir again, so a failure can't be
   * left for a later call to report. */
  bool returns_failure;
} weir_claim;

static inline bool weir_work_changes_data(const weir_work *work) {
  return work->kind < WEIR_WORK_OBSERVE;
}

/* Takes the four steps. The work's stream has passed weir_stream_check. */
weir_outcome weir_work_run(weir_work *work);

/* Tells whether weir_work_run would keep the caller until the host's part of the work is done. */
bool weir_work_blocks(const weir_work *work);

/* Makes a helper stream wait for the pending work that conflicts with this work's device memory. */
weir_status weir_work_await_device_conflicts(const weir_work *work, weir_stream *stream);

/* Adds the marks of the pending work that conflicts with an access. Needs the library's lock. */
weir_status weir_access_find_conflicts(const weir_access *access, weir_marks *marks);

/* These are steps 1 and 4. Work that was refused passes NULL for `end`, and enters nothing. */
weir_status weir_work_claim(weir_work *work);
void weir_work_unclaim(weir_work *work, const weir_mark *end);

#endif
