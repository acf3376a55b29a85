/* A host copy with streaming stores, which write memory without first reading it into a cache. */
#ifndef BENCH_STREAMING_H
#define BENCH_STREAMING_H

#include "support.h"

bool streaming_is_available(void);

/* Like memcpy, which it is where streaming stores are not available. */
void streaming_copy(char *dst, const char *src, int64_t bytes);

#endif
