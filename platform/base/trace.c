#include "trace.h"

#if WEIR_HAVE_CUDA
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static void initialize(void) { nvtxInitialize(NULL); }

void weir_trace_begin(const char *name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT; /* NVTX's own first call races */
  pthread_once(&once, initialize);
  nvtxRangePushA(name);
}

void weir_trace_end(void) { nvtxRangePop(); }
#else
void weir_trace_begin(const char *name) { (void)name; }
void weir_trace_end(void) {}
#endif
