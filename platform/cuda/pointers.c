/* Finds out where addresses live, and cuts transfers where one registration of pinned memory ends
 * and the next begins, since CUDA refuses a transfer that spans two. */
#include <stdatomic.h>

#include "runtime.h"

/* Transfers are checked only once such memory has been seen. */
static atomic_bool has_seen_pieces;

typedef struct location {
  weir_place place;
  int device;
  CUcontext context;
  size_t extent; /* The allocation goes on for this many bytes, or SIZE_MAX if CUDA doesn't say. */
} location;

static location look_up(const char *address) {
  CUpointer_attribute names[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_DEVICE_POINTER,   CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
      CU_POINTER_ATTRIBUTE_CONTEXT};
  unsigned type = 0, managed = 0;
  CUdeviceptr mapped = 0, start = 0, at = (CUdeviceptr)address;
  size_t size = 0;
  location found = {weir_cpu(), .extent = SIZE_MAX};
  void *values[] = {&type, &found.device, &mapped, &managed, &start, &size, (void *)&found.context};
  if (weir_cu.pointer_attributes(7, names, values, at) != CUDA_SUCCESS || managed) return found;
  if (type == CU_MEMORYTYPE_DEVICE) found.place = weir_cuda(found.device);
  /* Pinned memory that the GPU knows by another address is treated as pageable. */
  if (type == CU_MEMORYTYPE_HOST && mapped == at) found.place = weir_pinned();
  if (at - start < size) found.extent = size - (at - start);
  return found;
}

static cudaError_t locate_range(const char *data, size_t bytes, weir_place *place,
                                location *first) {
  location found = *first = look_up(data);
  *place = found.place;
  for (size_t at = 0; place->kind != WEIR_PLACE_CPU && at + 1 < bytes;) {
    bool is_known = found.extent != SIZE_MAX;
    if (is_known && found.extent >= bytes - at) break;
    at = is_known ? at + found.extent : bytes - 1;
    found = look_up(data + at);
    if (!weir_place_equal(found.place, *place)) *place = weir_cpu();
    if (is_known && place->kind == WEIR_PLACE_PINNED) has_seen_pieces = true;
  }
  return cudaSuccess;
}

static weir_status locate_on(int device, const void *data, size_t bytes, weir_place *place,
                             location *first) {
  RETURN_ON_DEVICE(locate_range(data, bytes, place, first));
}

weir_status weir_cuda_locate(int device, const void *data, size_t bytes, weir_place *place) {
  weir_place found;
  location first;
  WEIR_TRY(locate_on(device, data, bytes, &found, &first));
  if (found.kind != WEIR_PLACE_CPU && (unsigned)first.device < WEIR_MAX_DEVICES &&
      !weir_cuda_is_fenced(first.device, first.context))
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                     "the memory at %p belongs to a CUDA context that is not the primary one of "
                     "cuda:%d, so weir can't keep order with the work on it",
                     data, first.device);
  *place = found;
  return WEIR_OK;
}

static size_t pinned_extent(const void *address) {
  location found = look_up(address);
  return found.place.kind == WEIR_PLACE_PINNED ? found.extent : SIZE_MAX;
}

/* Counts the rows that lie within `extent` bytes. */
static size_t rows_within(const weir_dma *dma, size_t pitch, size_t extent) {
  if (extent < dma->width) return 0;
  size_t more = dma->rows == 1 ? 0 : (extent - dma->width) / pitch;
  return more < dma->rows ? more + 1 : dma->rows;
}

static cudaError_t queue_whole(const weir_dma *dma, void *stream) {
  if (dma->rows == 1)
    return cudaMemcpyAsync(dma->dst, dma->src, dma->width, cudaMemcpyDefault, stream);
  return cudaMemcpy2DAsync(dma->dst, dma->dst_pitch, dma->src, dma->src_pitch, dma->width,
                           dma->rows, cudaMemcpyDefault, stream);
}

static cudaError_t queue_in_pieces(weir_dma rest, void *stream) {
  cudaError_t error = cudaSuccess;
  while (!error && rest.rows > 0 && rest.width > 0) {
    size_t dst_extent = pinned_extent(rest.dst), src_extent = pinned_extent(rest.src);
    weir_dma part = rest;
    part.rows = (size_t)weir_min((int64_t)rows_within(&rest, rest.dst_pitch, dst_extent),
                                 (int64_t)rows_within(&rest, rest.src_pitch, src_extent));
    if (part.rows > 0) {
      error = queue_whole(&part, stream);
    } else { /* The first row spans two registrations. */
      size_t head = dst_extent < src_extent ? dst_extent : src_extent;
      part = (weir_dma){rest.dst, rest.src, head, .rows = 1};
      weir_dma tail = {(char *)rest.dst + head, (const char *)rest.src + head, rest.width - head,
                       .rows = 1};
      error = queue_whole(&part, stream);
      if (rest.rows == 1) {
        rest = tail;
        continue;
      }
      if (!error) error = queue_in_pieces(tail, stream);
    }
    rest.dst = (char *)rest.dst + part.rows * rest.dst_pitch;
    rest.src = (const char *)rest.src + part.rows * rest.src_pitch;
    rest.rows -= part.rows;
  }
  return error;
}

static cudaError_t copy_memory(const weir_dma *dma, void *stream) {
  return has_seen_pieces ? queue_in_pieces(*dma, stream) : queue_whole(dma, stream);
}

weir_status weir_cuda_transfer(int device, void *stream, const weir_dma *dma) {
  RETURN_ON_DEVICE(copy_memory(dma, stream));
}
