/* Readies host memory that is about to be written for the first time. */
#ifndef WEIR_BASE_PAGES_H
#define WEIR_BASE_PAGES_H

#include <stdbool.h>
#include <stddef.h>

/* Takes memory that is about to be overwritten whole, and tells whether it has no pages yet. If so,
 * it asks for huge pages there, which come several times faster and here waste nothing. */
bool weir_pages_prepare(char *data, size_t bytes);

#endif
