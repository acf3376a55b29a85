/* Decides when malloc gives its unused pages back to the system. */
#include "trimming.h"

#include <malloc.h>
#include <stdatomic.h>

/* A trim walks the whole program's heap, so it has to be worth this much. */
#define MOST_UNUSED ((size_t)128 << 20)

/* It counts the freed bytes that no allocation has replaced. A rough count will do, so threads may
 * lose each other's updates. */
static atomic_size_t unused;

void weir_note_malloc(size_t bytes) {
  size_t old = atomic_load_explicit(&unused, memory_order_relaxed);
  if (old > 0) atomic_store_explicit(&unused, old > bytes ? old - bytes : 0, memory_order_relaxed);
}

void weir_note_free(size_t bytes) {
  bytes += atomic_load_explicit(&unused, memory_order_relaxed);
  atomic_store_explicit(&unused, bytes, memory_order_relaxed);
  if (bytes >= MOST_UNUSED) weir_trim_malloc();
}

void weir_trim_malloc(void) {
  atomic_store_explicit(&unused, 0, memory_order_relaxed);
  malloc_trim(0);
}
