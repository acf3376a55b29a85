#ifndef FAULTS_TRAP_H
#define FAULTS_TRAP_H

#include <stdbool.h>

/* Queues a kernel that writes to NULL if it is armed. False if the launch fails. */
#ifdef __cplusplus
extern "C"
#endif
    bool
    trap_launch(void *stream, bool armed);

#endif
