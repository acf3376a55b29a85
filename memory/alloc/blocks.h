/* Raw memory from the system, for each kind of place. */
#ifndef WEIR_BLOCKS_H
#define WEIR_BLOCKS_H

#include "stream/timeline.h"

/* What to allocate for `size` bytes: at most an eighth more, once past a page. */
size_t weir_block_capacity(weir_place place, size_t size);

/* Gives memory aligned to 256. Device memory may be used after the mark `ready`. */
weir_status weir_block_obtain(weir_place place, size_t capacity, char **data, weir_mark *ready);

/* The same for pinned memory, through a device of the caller's choice. */
weir_status weir_block_pin(int device, size_t capacity, char **data);

/* Frees idle memory. For pinned memory this waits for the device. */
void weir_block_discard(weir_place place, char *data, size_t capacity);

/* Tells whether the first write to this host address would fault a page in. */
bool weir_page_is_absent(char *address);

/* Hands what a GPU's pool holds unused back to the driver. */
weir_status weir_blocks_trim(int device);

#endif
