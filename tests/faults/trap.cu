/* A kernel that kills its device. */
#include "trap.h"

static __global__ void store(int *target, bool armed) {
  if (armed) *target = 1;
}

extern "C" bool trap_launch(void *stream, bool armed) {
  int *target = nullptr;
  void *arguments[] = {&target, &armed};
  return cudaLaunchKernel((const void *)store, 1, 1, arguments, 0, (cudaStream_t)stream) ==
         cudaSuccess;
}
