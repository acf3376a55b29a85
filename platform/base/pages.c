/* Asks the system about pages, and advises it. */
#include "pages.h"

#include <sys/mman.h>

#include "base.h"

#define HUGE_PAGE ((uintptr_t)(2 * WEIR_MIB))

bool weir_pages_prepare(char *data, size_t bytes) {
  size_t head = -(uintptr_t)data % HUGE_PAGE;
  size_t whole = bytes > head ? (bytes - head) / HUGE_PAGE * HUGE_PAGE : 0;
  unsigned char state = 1;
  /* An allocator may have touched either end, so the last whole huge page stands for all. */
  if (whole > 0) mincore(data + head + whole - HUGE_PAGE, 1, &state);
  if (state & 1) return false;
  madvise(data + head, whole, MADV_HUGEPAGE);
  return true;
}
