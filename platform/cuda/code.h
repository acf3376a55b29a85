/* Tells which GPUs can run the kernels that a build holds. */
#ifndef WEIR_CUDA_CODE_H
#define WEIR_CUDA_CODE_H

typedef enum weir_code_fit {
  WEIR_CODE_RUNS,
  WEIR_CODE_NEEDS_NEWER_GPU,
  WEIR_CODE_NEEDS_NEWER_DRIVER,
} weir_code_fit;

/* Architectures are numbered as nvcc does, so that 8.6 is 860, and `built` ends with 0. Machine
 * code runs on later GPUs of its own major version. Any later GPU can run the PTX instead, but only
 * a driver that is as new as the toolkit can compile that. */
static inline weir_code_fit weir_code_fit_of(const int *built, int gpu, int toolkit, int driver) {
  weir_code_fit fit = WEIR_CODE_NEEDS_NEWER_GPU;
  for (; *built; built++) {
    if (*built > gpu) continue;
    if (*built / 100 == gpu / 100 || driver >= toolkit) return WEIR_CODE_RUNS;
    fit = WEIR_CODE_NEEDS_NEWER_DRIVER;
  }
  return fit;
}

#endif
