/* Takes a run between the host and a GPU through the device scratch, in rounds. In each round,
 * plain bytes cross the link on the work's stream, and one device pass converts and permutes
 * between the scratch and the tensors. The passes run on a helper stream, so that the link doesn't
 * wait for them. If the wait for outside code was deferred, only they make it.
 *
 * The caller queues each round's transfers, in order, between `enter` and `leave`. A run that gets
 * no scratch has one round with no pass, whose transfers go to and from the tensors themselves. */
#ifndef WEIR_FRAMEWORK_COPY_ROUNDS_H
#define WEIR_FRAMEWORK_COPY_ROUNDS_H

#include "chunks.h"
#include "order/work.h"
#include "scratch.h"

typedef struct weir_round {
  weir_chunk chunk;
  char *scratch; /* The chunk is packed here, or this is NULL. */
  int reuses;    /* This is the last earlier round whose scratch it overwrites, or -1. */
  weir_mark crossed, passed;
} weir_round;

typedef struct weir_rounds {
  WEIR_ARRAY(weir_round, 4) list;
  weir_work *work;
  bool is_upload;
  bool is_direct;  /* The copy engines can reach the tensors, so no scratch was asked for. */
  bool runs_ahead; /* It begins on the helper stream. */
  weir_scratch scratch;
  weir_stream *pass_stream; /* The passes run on this stream. */
  int passes;               /* This counts those that have been begun. */
} weir_rounds;

/* Gives the stream on which a run begins. That is the helper for a download that outside code is
 * waiting for, so that it needn't wait for earlier copies to cross the link too. */
weir_status weir_rounds_first_stream(const weir_work *work, weir_stream **out);

/* Plans the rounds, and may reorder the axes of the plans. After a failure there is nothing to end.
 */
weir_status weir_rounds_begin(weir_rounds *self, weir_work *work, weir_plan *plans, size_t count);

weir_status weir_rounds_enter(weir_rounds *self, int index);
weir_status weir_rounds_leave(weir_rounds *self, int index);

/* Joins the helper stream to the work's, and gives the work's outcome, which `status` had so far.
 */
weir_outcome weir_rounds_end(weir_rounds *self, weir_status status);

#endif
