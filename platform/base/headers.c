/* Gives the memory of headers back to the system, once many more were freed than allocated. */
#include "headers.h"

#include <malloc.h>
#include <stdatomic.h>

/* This many headers take about 30 MiB. */
enum { MOST_UNUSED = 1 << 17 };

/* It counts the freed headers that no new one has replaced. A rough count will do, so threads may
 * lose each other's updates. */
static atomic_int unused;

void *weir_header_allocate(size_t bytes) {
  int count = atomic_load_explicit(&unused, memory_order_relaxed);
  if (count > 0) atomic_store_explicit(&unused, count - 1, memory_order_relaxed);
  return malloc(bytes);
}

void weir_header_free(void *header) {
  free(header);
  int count = atomic_load_explicit(&unused, memory_order_relaxed) + 1;
  atomic_store_explicit(&unused, count % MOST_UNUSED, memory_order_relaxed);
  if (count == MOST_UNUSED) malloc_trim(0);
}
