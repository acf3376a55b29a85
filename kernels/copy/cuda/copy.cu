/* Compiles the copy kernels for the GPU. */
#include "intrinsics.cuh"

#include "direct.cuh"
#include "list.cuh"
#include "tiled.cuh"

const void *const weir_cuda_kernels[WEIR_KERNEL_COUNT] = {
    (const void *)weir_copy_direct,       (const void *)weir_copy_tiled,
    (const void *)weir_copy_short_list,   (const void *)weir_copy_long_list,
    (const void *)weir_copy_indexed_list,
};
const int weir_cuda_longest_list = longest_list;

__attribute__((constructor)) static void preload() {
  static weir_kernel_list list = {weir_cuda_kernels, WEIR_KERNEL_COUNT, nullptr};
  weir_device_preload(&list);
}
