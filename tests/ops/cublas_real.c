/* Calls the cuBLAS that weir loaded. The tests don't link it, so that its loading is tested too. */
#include "check.h"
#include "cublas_state.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

static int find_cublas(struct dl_phdr_info *info, size_t size, void *file) {
  (void)size;
  *(const char **)file = info->dlpi_name;
  return strstr(info->dlpi_name, "libcublas.so") != NULL;
}

static void *look_up(const char *name) {
  const char *file = NULL;
  CHECK(dl_iterate_phdr(find_cublas, (void *)&file) != 0, "cuBLAS isn't loaded");
  void *function = dlsym(dlopen(file, RTLD_NOW), name);
  CHECK(function != NULL, "%s has no %s", file, name);
  return function;
}

static void with_pointer(const char *name, void *handle, void *argument) {
  CHECK(((int (*)(void *, void *))look_up(name))(handle, argument) == 0, "%s", name);
}

static void with_int(const char *name, void *handle, int argument) {
  CHECK(((int (*)(void *, int))look_up(name))(handle, argument) == 0, "%s", name);
}

cublas_state cublas_get_state(void *handle) {
  cublas_state state = {0};
  with_pointer("cublasGetStream_v2", handle, (void *)&state.stream);
  with_pointer("cublasGetPointerMode_v2", handle, &state.pointer_mode);
  with_pointer("cublasGetMathMode", handle, &state.math_mode);
  return state;
}

void cublas_set_state(void *handle, cublas_state state) {
  with_pointer("cublasSetStream_v2", handle, state.stream);
  with_int("cublasSetPointerMode_v2", handle, state.pointer_mode);
  with_int("cublasSetMathMode", handle, state.math_mode);
}
