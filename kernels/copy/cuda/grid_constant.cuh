/* Lets a kernel index its argument in place, without a copy for each thread. CUDA 12 still compiles
 * for GPUs that lack this. */
#pragma once

#if defined(__CUDACC__) && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700)
#define GRID_CONSTANT __grid_constant__
#else
#define GRID_CONSTANT
#endif
