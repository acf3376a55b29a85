/* A header is the small struct behind a tensor or a buffer, of which a program may have millions.
 * malloc keeps the pages of many small blocks to itself, so these calls ask it for them. */
#ifndef WEIR_BASE_HEADERS_H
#define WEIR_BASE_HEADERS_H

#include <stddef.h>

/* Returns NULL if the host is out of memory. */
void *weir_header_allocate(size_t bytes);
void weir_header_free(void *header);

#endif
