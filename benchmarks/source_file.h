/* A temporary file of tensors, which stays in the page cache. */
#ifndef BENCH_SOURCE_FILE_H
#define BENCH_SOURCE_FILE_H

#include <stdio.h>

#include "values.h"

typedef struct source_file {
  FILE *file;
  int64_t bytes;
  char *mapping;
} source_file;

/* Adds `count` elements at the end. A zeroed struct is an empty file. */
WEIR_MUST_CHECK weir_status source_file_append(source_file *source, values data, int64_t count);

/* Replaces the mapping with a read-only one whose pages were never touched. */
WEIR_MUST_CHECK weir_status source_file_remap(source_file *source);

void source_file_release(source_file *source);

#endif
