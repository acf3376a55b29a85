/* The limits that a container, through its control groups, puts on this process. */
#ifndef WEIR_BASE_CGROUP_H
#define WEIR_BASE_CGROUP_H

#include "base.h"

typedef enum weir_resource { WEIR_CORES, WEIR_MEMORY_BYTES } weir_resource;

/* Returns the tightest limit of the process's groups and their ancestors, under cgroup v1 or v2, or
 * INT64_MAX if there is none. `root` is where /proc and /sys are found, normally "". */
int64_t weir_cgroup_limit(const char *root, weir_resource resource);

#endif
