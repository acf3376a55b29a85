/* Allocates the benchmark's own memory, and keeps a few returned blocks for the next row. */
#include "block.h"

#include <stdlib.h>

#include "machine.h"
#include "raw.h"

enum { KINDS = WEIR_PLACE_CUDA + 1, SPARES = 4 };
static block spares[KINDS][SPARES];

static void discard(block *spare) {
  if (is_pageable(spare->place))
    free(spare->data);
  else
    warn_unless_ok(raw_free(spare->place, spare->data));
  *spare = (block){0};
}

void block_trim(void) {
  for (int kind = 0; kind < KINDS; kind++)
    for (int i = 0; i < SPARES; i++) discard(&spares[kind][i]);
}

weir_status host_has_room(int64_t bytes) {
  if (bytes < 16 * MIB || bytes <= machine_free_memory()) return WEIR_OK;
  block_trim();
  TRY(weir_memory_trim(weir_cpu()));
  if (weir_device_count() > 0) TRY(weir_memory_trim(weir_pinned()));
  int64_t available = machine_free_memory();
  if (bytes <= available) return WEIR_OK;
  return weir_fail(WEIR_ERROR_NO_MEMORY, "%s doesn't fit in the %s of host memory that is free",
                   size_label(bytes).text, size_label(available).text);
}

static weir_status create(weir_place place, int64_t bytes, block *out) {
  void *data = NULL;
  if (!is_gpu(place)) TRY(host_has_room(bytes));
  if (is_pageable(place)) {
    data = malloc((size_t)bytes);
    if (!data) return weir_fail(WEIR_ERROR_NO_MEMORY, "can't malloc %s", size_label(bytes).text);
  } else {
    weir_status status = raw_allocate(place, bytes, &data);
    if (status != WEIR_OK)
      return weir_fail(status, "can't allocate %s at %s: %s", size_label(bytes).text,
                       weir_place_name(place).text, weir_last_error());
  }
  *out = (block){data, bytes, place};
  return WEIR_OK;
}

weir_status block_take(weir_place place, int64_t bytes, block *out) {
  block *kept = spares[place.kind], *best = NULL;
  for (block *spare = kept; spare < kept + SPARES; spare++)
    if (spare->data && spare->bytes >= bytes && weir_place_equal(spare->place, place) &&
        (!best || spare->bytes < best->bytes))
      best = spare;
  if (!best) {
    for (int i = 0; i < SPARES; i++) discard(&kept[i]);
    return create(place, bytes, out);
  }
  *out = *best;
  *best = (block){0};
  return WEIR_OK;
}

void block_give(block *taken) {
  if (!taken->data) return;
  block *kept = spares[taken->place.kind], *least = kept;
  for (block *spare = kept; spare < kept + SPARES; spare++)
    if (spare->bytes < least->bytes) least = spare;
  discard(least);
  *least = *taken;
  *taken = (block){0};
}

weir_status block_fill(const block *memory, values data, int64_t count) {
  if (!is_gpu(memory->place)) {
    values_fill(data, memory->data, count);
    return WEIR_OK;
  }
  const int64_t bytes = count * width_of(data.dtype);
  block mirror = {0};
  TRY(block_take(weir_pinned(), bytes, &mirror));
  values_fill(data, mirror.data, count);
  weir_status status =
      raw_copy(memory->data, memory->place, mirror.data, mirror.place, bytes, NULL);
  if (status == WEIR_OK) status = raw_synchronize(NULL);
  block_give(&mirror);
  return status;
}
