/* malloc keeps the pages of small blocks to itself, and a program may release millions of tensors.
 * So tensors, buffers and small CPU blocks report their bytes here, and malloc is asked to give
 * pages back once many more have been freed than allocated. */
#ifndef WEIR_BASE_TRIMMING_H
#define WEIR_BASE_TRIMMING_H

#include <stddef.h>

void weir_note_malloc(size_t bytes);
void weir_note_free(size_t bytes);

/* Asks at once, however few bytes have been freed. */
void weir_trim_malloc(void);

#endif
