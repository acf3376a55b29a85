/* Runs the CUDA copy kernels on the CPU. */
#ifndef WEIR_TESTS_EMULATED_GPU_H
#define WEIR_TESTS_EMULATED_GPU_H

#include "copy/cuda/arguments.h"

/* Runs one of weir_cuda_kernels on this thread. Fails where a GPU would refuse the launch. */
weir_status emulated_launch(const weir_launch *launch);

#endif
