/* Memory that outside code can touch: wrapped, mapped or exported. */
#ifndef WEIR_SHARE_H
#define WEIR_SHARE_H

#include "buffer.h"

/* Reads a caller's options, and checks that they suit memory at `place`. */
weir_status weir_share_options_read(const weir_share_options *given, weir_place place,
                                    weir_share_options *out);

/* A buffer over outside memory. The deleter is taken over on success only. */
weir_status weir_buffer_wrap(char *data, size_t size, weir_place place,
                             const weir_share_options *options, weir_buffer **out);

/* Waits until the host may make `access`, and counts one more map of its range in `mapping`. */
weir_status weir_buffer_map(weir_access access, weir_mapping *mapping);

/* Ends one map, or with `all` every one. False if there was none. */
bool weir_buffer_unmap(weir_mapping *mapping, bool all);

/* Tells whether any of the buffer is mapped. */
bool weir_buffer_is_mapped(const weir_buffer *buffer);

typedef struct weir_export weir_export;

/* Hands a range to outside code, after its pending work, and retains the buffer. */
weir_status weir_export_begin(weir_access access, const weir_share_options *options,
                              weir_export **out);

/* Orders later use of the range after the outside work now queued. If that can't be done yet, as
 * during a capture, the memory stays shared until weir_exports_retry succeeds. */
void weir_export_end(weir_export *shared);
void weir_exports_retry(void);

#endif
