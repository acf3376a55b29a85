/* Creates, checks, maps and releases tensors. */
#include "tensor.h"

#include <stdlib.h>

#include "base/trimming.h"
#include "capture.h"
#include "copy/copy_kernels.h"
#include "threads/cores.h"

static weir_status new_handle(weir_dtype dtype, weir_tensor **out) {
  /* Every use of weir passes here before these settings matter. */
  WEIR_TRY(weir_cores_check());
  WEIR_TRY(weir_cpu_check());
  weir_tensor *tensor = malloc(sizeof *tensor);
  if (!tensor) return WEIR_OUT_OF_MEMORY("a tensor");
  weir_note_malloc(sizeof *tensor);
  *tensor = (weir_tensor){1, .has_dtype = dtype != WEIR_DTYPE_NONE, .storage.dtype = dtype};
  *out = tensor;
  return WEIR_OK;
}

/* Hands a new tensor to the caller, or frees it if giving it storage failed. */
static weir_status deliver(weir_tensor *tensor, weir_status status, weir_tensor **out) {
  if (status == WEIR_OK)
    *out = tensor;
  else
    weir_tensor_release(tensor);
  return status;
}

void weir_tensor_drop_storage(weir_tensor *tensor) {
  weir_dtype dtype = tensor->has_dtype ? tensor->storage.dtype : WEIR_DTYPE_NONE;
  weir_storage_release(&tensor->storage);
  tensor->storage = (weir_storage){.dtype = dtype};
}

weir_status weir_tensor_create(weir_dtype dtype, weir_tensor **out) {
  WEIR_NOT_NULL(out);
  if (dtype != WEIR_DTYPE_NONE) WEIR_TRY(weir_dtype_check(dtype));
  return new_handle(dtype, out);
}

weir_status weir_tensor_empty(weir_dtype dtype, int rank, const int64_t *shape, weir_place place,
                              weir_tensor **out) {
  WEIR_NOT_NULL(out);
  weir_tensor *tensor;
  WEIR_TRY(new_handle(dtype, &tensor));
  return deliver(tensor, weir_storage_allocate(dtype, rank, shape, place, NULL, &tensor->storage),
                 out);
}

weir_status weir_tensor_wrap(void *data, weir_dtype dtype, int rank, const int64_t *shape,
                             const int64_t *strides, weir_place place,
                             const weir_share_options *options, weir_tensor **out) {
  WEIR_NOT_NULL(out);
  weir_view view;
  WEIR_TRY(weir_view_init(&view, dtype, rank, shape, strides));
  view.data = data;
  int64_t begin, end;
  weir_view_span(&view, &begin, &end);
  WEIR_REQUIRE(data || begin == end, "`data` is NULL, but the shape %s has elements",
               weir_shape_name(rank, shape).text);
  WEIR_REQUIRE(begin == end || ((uintptr_t)data > (uintptr_t)-begin &&
                                (uintptr_t)data <= (uintptr_t)(INT64_MAX - end)),
               "the layout at %p reaches outside the address space", data);
  weir_share_options terms;
  WEIR_TRY(weir_share_options_read(options, place, &terms));
  weir_tensor *tensor;
  WEIR_TRY(new_handle(dtype, &tensor));
  tensor->read_only = terms.read_only;
  char *start = begin ? (char *)data + begin : data;
  weir_status status = weir_storage_init(&tensor->storage, &view);
  if (status == WEIR_OK)
    status = weir_buffer_wrap(start, (size_t)(end - begin), place, &terms, &tensor->storage.buffer);
  return deliver(tensor, status, out);
}

weir_status weir_tensor_alias(const weir_tensor *tensor, const weir_view *view, weir_tensor **out) {
  WEIR_NOT_NULL(out);
  weir_tensor *alias;
  WEIR_TRY(new_handle(view->dtype, &alias));
  alias->is_view = true;
  alias->read_only = tensor->read_only;
  weir_status status = weir_storage_init(&alias->storage, view);
  if (status == WEIR_OK) alias->storage.buffer = weir_buffer_retain(tensor->storage.buffer);
  return deliver(alias, status, out);
}

weir_tensor *weir_tensor_retain(weir_tensor *tensor) {
  if (tensor) tensor->references++;
  return tensor;
}

void weir_tensor_release(weir_tensor *tensor) {
  if (!tensor || --tensor->references > 0) return;
  if (tensor->mapping.count > 0) weir_buffer_unmap(&tensor->mapping, true);
  weir_storage_release(&tensor->storage);
  free(tensor);
  weir_note_free(sizeof *tensor);
}

weir_status weir_tensor_check_storage(const weir_tensor *tensor, const char *name) {
  WEIR_REQUIRE(tensor, "%s is NULL", name);
  WEIR_REQUIRE(tensor->storage.buffer, "%s has no storage yet", name);
  return WEIR_OK;
}

weir_status weir_tensor_check(const weir_tensor *tensor, const char *name) {
  WEIR_TRY(weir_tensor_check_storage(tensor, name));
  WEIR_REQUIRE(!tensor->is_indexed,
               "%s is an indexed view, which only a copy takes: copy it to a new tensor first",
               name);
  return WEIR_OK;
}

weir_status weir_tensor_check_writable(const weir_tensor *tensor, const char *name) {
  WEIR_REQUIRE(!tensor->read_only, "%s is read-only", name);
  WEIR_REQUIRE(!tensor->storage.overlaps_itself, "%s overlaps itself: shape %s, strides %s", name,
               weir_tensor_shape_name(tensor).text,
               weir_shape_name(tensor->storage.rank, weir_tensor_strides(tensor)).text);
  weir_indices *indices = tensor->storage.indices;
  return indices ? weir_indices_check_distinct(indices, name) : WEIR_OK;
}

static const weir_storage *storage_of(const weir_tensor *tensor) {
  static const weir_storage none;
  return tensor ? &tensor->storage : &none;
}

bool weir_tensor_has_storage(const weir_tensor *tensor) { return tensor && tensor->storage.buffer; }
weir_dtype weir_tensor_dtype(const weir_tensor *tensor) { return storage_of(tensor)->dtype; }
int weir_tensor_rank(const weir_tensor *tensor) { return storage_of(tensor)->rank; }
bool weir_tensor_is_read_only(const weir_tensor *tensor) { return tensor && tensor->read_only; }
bool weir_tensor_is_indexed(const weir_tensor *tensor) { return tensor && tensor->is_indexed; }

weir_place weir_tensor_place(const weir_tensor *tensor) {
  return weir_tensor_has_storage(tensor) ? tensor->storage.buffer->place : weir_cpu();
}

const int64_t *weir_tensor_shape(const weir_tensor *tensor) {
  return weir_storage_shape(storage_of(tensor));
}

const int64_t *weir_tensor_strides(const weir_tensor *tensor) {
  return weir_tensor_shape(tensor) + weir_tensor_rank(tensor);
}

int64_t weir_tensor_numel(const weir_tensor *tensor) {
  return weir_storage_numel(storage_of(tensor));
}

bool weir_tensor_is_contiguous(const weir_tensor *tensor) {
  weir_view view = weir_storage_view(storage_of(tensor));
  return !weir_tensor_is_indexed(tensor) && weir_view_is_contiguous(&view);
}

weir_status weir_tensor_map(weir_tensor *tensor, weir_map_mode mode, void **data) {
  WEIR_TRY(weir_tensor_check(tensor, "`tensor`"));
  WEIR_NOT_NULL(data);
  WEIR_REQUIRE((unsigned)mode <= WEIR_MAP_WRITE, "%d is no weir_map_mode", (int)mode);
  weir_place place = weir_tensor_place(tensor);
  WEIR_REQUIRE(!weir_is_gpu(place),
               "the host can't map %s memory: bring it over with weir_tensor_copy_from (CopyFrom)",
               weir_place_name(place).text);
  WEIR_REQUIRE(mode == WEIR_MAP_READ || !tensor->read_only,
               "a read-only tensor can't be mapped for writing");
  WEIR_TRY(weir_capture_refuse("a map"));
  WEIR_TRY(weir_buffer_map(weir_storage_access(&tensor->storage, mode == WEIR_MAP_WRITE),
                           &tensor->mapping));
  *data = tensor->storage.data;
  return WEIR_OK;
}

weir_status weir_tensor_unmap(weir_tensor *tensor) {
  WEIR_NOT_NULL(tensor);
  WEIR_REQUIRE(weir_buffer_unmap(&tensor->mapping, false), "this tensor is not mapped");
  return WEIR_OK;
}
