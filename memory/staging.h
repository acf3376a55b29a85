/* The fixed set of pinned slots through which pageable memory reaches a GPU.
 *
 * A stream takes a slot only while it holds fewer than are left, so a stalled one never has more
 * than half. The last few go only to streams that have just run dry, and so come back at once. */
#ifndef WEIR_STAGING_H
#define WEIR_STAGING_H

#include "stream/stream.h"

#define WEIR_SLOT_BYTES (2 * WEIR_MIB)
#define WEIR_SLOTS 64

/* The sole use of some bytes of a slot, aligned to 256. */
typedef struct weir_lease {
  struct weir_slot *slot;
  char *data;
} weir_lease;

/* Lease up to WEIR_SLOT_BYTES for work on a CUDA stream. `try` never waits for a stream. `rested`
 * prefers a slot that has left the cores' caches to the one used last. */
bool weir_staging_try(weir_stream *stream, int64_t bytes, bool rested, weir_lease *out);
weir_status weir_staging_take(weir_stream *stream, int64_t bytes, weir_lease *out);

/* Ends a lease whose bytes are in use until a mark of the same stream, or the zero mark. */
void weir_staging_return(weir_lease lease, weir_mark until);

/* Needs the library's lock. */
size_t weir_staging_bytes(void);

/* Frees the idle slots. */
void weir_staging_trim(void);

#endif
