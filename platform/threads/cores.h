/* How many threads weir may use. */
#ifndef WEIR_CORES_H
#define WEIR_CORES_H

#include <weir/threads.h>

/* Fails, naming the value, if WEIR_NUM_THREADS is set to anything but a count. */
weir_status weir_cores_check(void);

/* Gives the calling worker the process's affinity mask, in place of its creator's. */
void weir_cores_spread(void);

#endif
