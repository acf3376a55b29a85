/* A cuBLAS handle's settings, as a launcher sees them. sim_cublas.c and cublas_real.c implement it.
 */
#ifndef WEIR_TESTS_OPS_CUBLAS_STATE_H
#define WEIR_TESTS_OPS_CUBLAS_STATE_H

enum { HOST_POINTERS = 0, DEVICE_POINTERS = 1, TF32_MATH = 3, NO_REDUCED_PRECISION = 16 };

typedef struct cublas_state {
  void *stream;
  int pointer_mode, math_mode;
} cublas_state;

cublas_state cublas_get_state(void *handle);
void cublas_set_state(void *handle, cublas_state state);

#endif
