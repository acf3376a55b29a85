/* The kernel that keeps a real stream busy. */
#include "spin.h"

static __device__ unsigned long long now() {
  unsigned long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

static __global__ void spin(volatile spin_flags *flags, unsigned long long nanoseconds) {
  for (unsigned long long start = now(); now() - start < nanoseconds; __nanosleep(2000))
    if (flags && flags->released) break;
  if (flags) flags->ended = 1;
}

extern "C" cudaError_t spin_launch(cudaStream_t stream, volatile spin_flags *flags,
                                   unsigned long long nanoseconds) {
  void *arguments[] = {&flags, &nanoseconds};
  return cudaLaunchKernel((const void *)spin, 1, 1, arguments, 0, stream);
}
