/* Memory that outside code can touch, because it is wrapped, mapped or exported. */
#ifndef WEIR_SHARE_SHARE_H
#define WEIR_SHARE_SHARE_H

#include "buffer.h"

/* A library that can tell its current stream. */
typedef struct weir_library {
  weir_status (*current_stream)(void *state, int device, void **cuda_stream);
  void *state;
} weir_library;

static inline bool weir_library_equal(const weir_library *a, const weir_library *b) {
  return a->current_stream == b->current_stream && a->state == b->state;
}

/* One way in which outside code has a buffer. Exports on the same terms have one share. A share
 * whose exports have ended stays until a call has waited for the outside work that they left
 * behind. */
typedef struct weir_share {
  weir_sharing sharing;
  int count;
  weir_stream *home;
  weir_library library;
  void *last_stream; /* The library's stream at the last call, on `last_device`. */
  int last_device;
  const void *settler; /* This is the work that is waiting for the ended exports. */
  LIST_ENTRY(weir_share) link;
} weir_share;

/* share.c */

/* Reads a caller's options, and checks that they suit memory at `place`. */
weir_status weir_share_options_read(const weir_share_options *given, weir_place place,
                                    weir_share_options *out);

/* Makes a share on these terms, with a count of 1, that no buffer has yet. */
weir_status weir_share_create(const weir_share_options *options, weir_place place,
                              weir_share **out);
void weir_share_free(weir_share *share);
void weir_shares_free(struct weir_share_list *shares);

/* Makes a buffer over outside memory. The deleter is taken over on success only. */
weir_status weir_buffer_wrap(char *data, size_t size, weir_place place,
                             const weir_share_options *options, weir_buffer **out);

/* Waits until the host may make `access`, and counts one more map of its range in `mapping`. */
weir_status weir_buffer_map(weir_access access, weir_mapping *mapping);

/* Ends one map, or with `all` every one. Returns false if there was none. */
bool weir_buffer_unmap(weir_mapping *mapping, bool all);
bool weir_buffer_is_mapped(const weir_buffer *buffer);

/* export.c */

typedef struct weir_export {
  weir_buffer *buffer;
  weir_share *share;
} weir_export;

/* Hands a range to outside code, after its pending work, and retains the buffer. */
weir_status weir_export_begin(weir_access access, const weir_share_options *options,
                              weir_export *out);

/* Takes the range back. This never waits, fails or touches a capture. */
void weir_export_end(weir_export exported);

/* The consumer of an export may leave work on any stream behind. That work is known to be over once
 * the whole GPU has been waited for. These need the library's lock. */
extern uint64_t weir_exports_ended;
bool weir_exports_may_linger(const weir_buffer *buffer);
void weir_exports_settle(int device, uint64_t ended);

/* Returns the set of GPUs that may have such work on memory at a place, one bit for each. */
uint64_t weir_exports_gpus(weir_place place);

/* owner.c */

/* The current stream of the library that owns some wrapped device memory, as one call found it. */
typedef struct weir_owner {
  weir_library library;
  weir_context *context; /* This is NULL until the call has met such memory. */
  bool is_capturing;
} weir_owner;

/* Finds the owner's stream, if this is the first such buffer of the call. */
weir_status weir_owner_meet(weir_owner *owner, const weir_buffer *buffer);

/* Fails unless the buffer, which may be NULL, can take part in the capture on the owner's stream.
 */
weir_status weir_owner_check_capture(const weir_owner *owner, const weir_buffer *buffer);

#endif
