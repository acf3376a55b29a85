/* Passes named ranges to NVTX, in builds that have it. */
#include "trace.h"

#if WEIR_HAVE_CUDA
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static void initialize(void) { nvtxInitialize(NULL); }

void weir_trace_begin(const char *name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT; /* NVTX's own set-up isn't thread-safe. */
  pthread_once(&once, initialize);
  nvtxRangePushA(name);
}

void weir_trace_end(void) { nvtxRangePop(); }
#else
void weir_trace_begin(const char *name) { (void)name; }
void weir_trace_end(void) {}
#endif
