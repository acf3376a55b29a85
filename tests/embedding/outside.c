#include "outside.h"

#include <stdlib.h>

static void delete_versioned(weir_dl_versioned *self) {
  ((producer *)self->manager_ctx)->deletions++;
}

static void delete_legacy(weir_dl_legacy *self) { ((producer *)self->manager_ctx)->deletions++; }

char *new_raw_pinned(uint64_t seed) {
  char *data = gpu_malloc_pinned(BYTES);
  pattern_fill(data, BYTES, seed);
  return data;
}

static char *new_memory(weir_place place, uint64_t seed) {
  if (place.kind == WEIR_PLACE_CPU) {
    char *data = checked_malloc(BYTES);
    pattern_fill(data, BYTES, seed);
    return data;
  }
  char *pinned = new_raw_pinned(seed);
  if (place.kind == WEIR_PLACE_PINNED) return pinned;
  char *data = gpu_malloc(place.device, BYTES);
  gpu_copy(place.device, NULL, data, pinned, BYTES);
  gpu_stream_synchronize(place.device, NULL);
  gpu_free_pinned(pinned);
  return data;
}

producer *new_producer(weir_place place, uint64_t seed) {
  static const int32_t types[] = {WEIR_DL_CPU, WEIR_DL_PINNED, WEIR_DL_CUDA};
  producer *self = checked_malloc(sizeof *self);
  *self = (producer){.shape = {BYTES}, .strides = {1}, .place = place};
  self->memory = new_memory(place, seed);
  self->tensor = (weir_dl_tensor){self->memory,
                                  types[place.kind],
                                  place.device,
                                  1,
                                  WEIR_DL_UINT,
                                  8,
                                  1,
                                  self->shape,
                                  self->strides,
                                  0};
  self->versioned = (weir_dl_versioned){1, 3, self, .deleter = delete_versioned};
  self->legacy = (weir_dl_legacy){.manager_ctx = self, .deleter = delete_legacy};
  return self;
}

weir_status import_from(producer *from, dl_version version, const weir_share_options *options,
                        weir_tensor **out) {
  from->versioned.dl_tensor = from->legacy.dl_tensor = from->tensor;
  return version == LEGACY ? weir_tensor_from_dlpack_legacy((void *)&from->legacy, options, out)
                           : weir_tensor_from_dlpack((void *)&from->versioned, options, out);
}

void free_producer(producer *from) {
  bool is_pinned = from->place.kind == WEIR_PLACE_PINNED;
  for (int i = 0; i < (is_pinned ? weir_device_count() : 1); i++)
    OK(weir_device_synchronize(is_pinned ? weir_cuda(i) : from->place));
  CHECK(from->deletions == 1, "the deleter ran %d times", from->deletions);
  if (from->place.kind == WEIR_PLACE_CUDA)
    gpu_free(from->place.device, from->memory);
  else if (from->place.kind == WEIR_PLACE_PINNED)
    gpu_free_pinned(from->memory);
  else
    free(from->memory);
  free(from);
}

weir_status export_to(const weir_tensor *tensor, dl_version version,
                      const weir_share_options *options, consumer *out) {
  struct DLManagedTensorVersioned *versioned = NULL;
  struct DLManagedTensor *legacy = NULL;
  weir_status status = version == LEGACY ? weir_tensor_to_dlpack_legacy(tensor, options, &legacy)
                                         : weir_tensor_to_dlpack(tensor, options, &versioned);
  CHECK((status == WEIR_OK) == (versioned || legacy), "only success sets the output");
  *out = (consumer){NULL, (void *)versioned, (void *)legacy};
  if (versioned) out->tensor = &out->versioned->dl_tensor;
  if (legacy) out->tensor = &out->legacy->dl_tensor;
  return status;
}

weir_tensor *import_back(consumer lent) {
  weir_tensor *tensor = NULL;
  OK(lent.legacy ? weir_tensor_from_dlpack_legacy((void *)lent.legacy, NULL, &tensor)
                 : weir_tensor_from_dlpack((void *)lent.versioned, NULL, &tensor));
  return tensor;
}

void end_export(consumer lent) {
  if (lent.legacy)
    lent.legacy->deleter(lent.legacy);
  else
    lent.versioned->deleter(lent.versioned);
}

outside_stream new_outside_stream(void) {
  outside_stream stream = {gpu_stream_create(0), NULL};
  OK(weir_stream_borrow(weir_cuda(0), stream.raw, &stream.borrowed));
  return stream;
}

void free_outside_stream(outside_stream stream) {
  weir_stream_release(stream.borrowed);
  gpu_stream_destroy(0, stream.raw);
}

weir_share_options terms_for(weir_sharing sharing, outside_stream stream) {
  return (weir_share_options){sizeof(weir_share_options), sharing,
                              .stream = sharing == WEIR_SHARE_FENCED ? NULL : stream.borrowed};
}

void let_go(gpu_hold *held) {
  sleep_ms(2);
  CHECK(!gpu_can_hold() || gpu_is_held(held), "a call waited for the held stream");
  gpu_release(held);
}

gpu_hold *hold_long(weir_context *ctx) {
  return gpu_hold_stream(0, weir_stream_handle(weir_context_stream(ctx)), HOLD_LONG_MS);
}
