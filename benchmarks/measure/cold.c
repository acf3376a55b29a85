/* Hands out pieces of memory that the caches have long since dropped. */
#include "cold.h"

#include "machine.h"

/* Caches don't strictly drop the oldest line, so the memory is several times their size. */
enum { TIMES_THE_CACHE = 3 };

weir_status cold_create(values data, int64_t largest, cold_memory *out) {
  const int64_t beyond = larger(TIMES_THE_CACHE * this_machine()->cache_bytes, 128 * MIB);
  out->bytes = round_up(beyond + largest, 4 * KIB);
  TRY(block_take(weir_cpu(), out->bytes, &out->memory));
  return block_fill(&out->memory, data, out->bytes / width_of(data.dtype));
}

char *cold_next(cold_memory *cold, int64_t bytes) {
  if (cold->next + bytes > cold->bytes) cold->next = 0;
  char *piece = cold->memory.data + cold->next;
  cold->next += round_up(bytes, 4 * KIB);
  return piece;
}
