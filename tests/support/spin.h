#ifndef SUPPORT_SPIN_H
#define SUPPORT_SPIN_H

#include <cuda_runtime_api.h>

/* In pinned memory. */
typedef struct spin_flags {
  int released; /* set by the host */
  int ended;    /* set by the kernel */
} spin_flags;

/* Queues a kernel that spins until it is released or its time is up. `flags` may be NULL. */
#ifdef __cplusplus
extern "C"
#endif
    cudaError_t
    spin_launch(cudaStream_t stream, volatile spin_flags *flags, unsigned long long nanoseconds);

#endif
