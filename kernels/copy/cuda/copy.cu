/* Compiles the copy kernels for the GPU. */
#include "intrinsics.cuh"

#include "direct.cuh"
#include "segments.cuh"
#include "tiled.cuh"

const void *const weir_cuda_kernels[WEIR_KERNEL_COUNT] = {
    (const void *)weir_copy_direct,
    (const void *)weir_copy_tiled,
    (const void *)weir_copy_segments,
};

__attribute__((constructor)) static void preload() {
  static weir_kernel_list list = {weir_cuda_kernels, WEIR_KERNEL_COUNT, nullptr};
  weir_device_preload(&list);
}
