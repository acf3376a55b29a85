/* A temporary file of tensors, which stays in the page cache. */
#ifndef BENCH_SOURCE_FILE_H
#define BENCH_SOURCE_FILE_H

#include <stdio.h>

#include "values.h"

typedef struct source_file {
  FILE *file;
  int64_t bytes;
  char *pages; /* the contents, through mmap */
} source_file;

/* Adds `count` elements at the end. A zeroed struct is an empty file. */
WEIR_MUST_CHECK weir_status source_file_append(source_file *source, values data, int64_t count);

/* Replaces `pages` with read-only ones that were never touched, as a new mmap gives them. */
WEIR_MUST_CHECK weir_status source_file_reopen(source_file *source);

void source_file_release(source_file *source);

#endif
