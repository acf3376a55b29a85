/* Loads a BLAS library. Linking one would cost every program its start-up time and memory. */
#include "base/base.h"
#include "blas.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>

/* Threads that the library starts inherit the mask, and so take none of the program's signals. */
static void *open_without_signals(const char *file) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  void *loaded = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return loaded;
}

weir_status weir_blas_open(const char *library, const char *variable, const char *file,
                           const weir_symbol *symbols) {
  void *loaded = open_without_signals(file);
  if (!loaded)
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                     "%s can't be loaded (%s); install it, or set %s to its file", library,
                     dlerror(), variable);
  for (; symbols->name; symbols++) {
    void *address = dlsym(loaded, symbols->name);
    if (!address)
      return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED, "%s has no %s; set %s to the file of %s", file,
                       symbols->name, variable, library);
    memcpy(symbols->pointer, &address, sizeof address);
  }
  return WEIR_OK;
}
