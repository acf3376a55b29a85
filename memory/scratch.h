/* The scratch is device memory in which data rests between the link and a tensor. Each GPU has a
 * limit on how much of it the unfinished copies have. */
#ifndef WEIR_SCRATCH_H
#define WEIR_SCRATCH_H

#include "buffer.h"

typedef struct weir_scratch {
  weir_buffer *buffer; /* This is NULL if there was none to be had. */
  struct weir_scratch_use *use;
} weir_scratch;

/* Gives up to about `bytes` for a copy on `stream`, and makes `first_user` wait for its last use.
 * That is the stream itself, or a helper that runs ahead of it and so gets idle memory if it can.
 * The call never waits, and gives less or none at the limit, on a full device, or after a failure.
 * Unless `is_urgent`, it leaves half of the limit to other streams. */
weir_scratch weir_scratch_take(weir_stream *stream, weir_stream *first_user, int64_t bytes,
                               bool is_urgent);

/* Gives back a scratch that is in use until a mark of the same stream. */
void weir_scratch_return(weir_scratch scratch, weir_mark until);

/* Returns the size that weir_scratch_take aims for, which may be 0. */
int64_t weir_scratch_size(int device, int64_t bytes, bool is_urgent);

#endif
