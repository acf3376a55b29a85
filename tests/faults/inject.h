/* Faults and leak checks. The linker routes the library's allocations and threads through here. */
#ifndef FAULTS_INJECT_H
#define FAULTS_INJECT_H

#include "plain.h"

typedef enum fault_kind {
  FAULT_ALLOCATION,
  FAULT_EXHAUSTION, /* every allocation from the nth on, until fault_stop */
  FAULT_THREAD,
  FAULT_DRIVER,
  FAULT_LOSS, /* a sticky error on every GPU, at a driver call */
  FAULT_KINDS
} fault_kind;

/* Call this before anything else. */
void inject_start(void);

/* Fails the nth call of a kind from now, counting from 1. 0 fails none. */
void fault_arm(fault_kind kind, int64_t nth);
bool fault_fired(void);
void fault_stop(void);

/* Blocks of the library and the simulator to which no chain of pointers leads from static data. */
int unreachable_blocks(void);
int64_t mapped_bytes(void);

#endif
