/* Chooses a copy's kernel and launches it. */
#include <stdlib.h>

#include "planning.h"

/* Up to this many elements, latency is all that counts. */
static const int FEW_ELEMENTS = 2048;
/* Shorter rows are gathered into longer runs by a tile. */
static const int LONG_ROW = 256;

static weir_status launch(const weir_launch_target *target, int kernel, int64_t blocks,
                          size_t shared_bytes, const void *args) {
  weir_launch call = {weir_cuda_kernels[kernel], (unsigned)blocks, WEIR_CUDA_THREADS, shared_bytes,
                      args};
  return weir_driver.launch(target->device, target->stream, &call);
}

static bool is_listed(int pair) {
#define CASE(from, to) case WEIR_CUDA_PAIR(from, to):
  switch (pair) {
    WEIR_CUDA_PAIRS(CASE) return true;
  default: return false;
  }
#undef CASE
}

static weir_element element_of(char *const *data, weir_dtype from, weir_dtype to) {
  weir_element element = {.dtype = {[WEIR_DST] = to, [WEIR_SRC] = from}, .aligned = true};
  for (int k = 0; k < 2; k++) {
    element.size[k] = (int)weir_dtype_size(element.dtype[k]);
    element.aligned &= weir_alignment((uintptr_t)data[k], element.size[k]) == element.size[k];
  }
  if (element.aligned && is_listed(WEIR_CUDA_PAIR(from, to)))
    element.pair = WEIR_CUDA_PAIR(from, to);
  return element;
}

static bool has_dense_rows(const weir_cuda_layout *layout) {
  return layout->axis[0].stride[WEIR_DST] == layout->element.size[WEIR_DST] &&
         layout->axis[0].stride[WEIR_SRC] == layout->element.size[WEIR_SRC];
}

/* Returns what divides the start and the length of an operand's dense rows, up to a vector. */
static int row_alignment(const weir_cuda_layout *layout, int operand) {
  uint64_t bits = (uintptr_t)layout->data[operand];
  bits |= (uint64_t)(layout->axis[0].size * layout->element.size[operand]);
  for (int i = 1; i < layout->rank; i++) bits |= (uint64_t)layout->axis[i].stride[operand];
  return weir_alignment(bits, WEIR_CUDA_VECTOR);
}

/* A copy without a conversion may ignore elements, so it moves the widest aligned units. */
static void use_widest_units(weir_cuda_layout *layout) {
  static const weir_dtype units[] = {WEIR_UINT8, WEIR_UINT16, WEIR_UINT32, WEIR_UINT64,
                                     WEIR_COMPLEX128};
  weir_axis *axis = layout->axis;
  int size = layout->element.size[WEIR_DST];
  if (!has_dense_rows(layout)) {
    for (int i = layout->rank++; i > 0; i--) axis[i] = axis[i - 1];
    axis[0].size = 1;
  }
  int unit = (int)weir_min(row_alignment(layout, WEIR_DST), row_alignment(layout, WEIR_SRC));
  int shift = weir_ceil_log2(unit);
  layout->element = element_of(layout->data, units[shift], units[shift]);
  axis[0] = (weir_axis){(axis[0].size * size) >> shift, {unit, unit}};
  if (axis[0].size > 1 || layout->rank == 1) return;
  layout->rank--;
  for (int i = 0; i < layout->rank; i++) axis[i] = axis[i + 1];
}

/* Counts the elements in a vector of the wider dtype, or gives 0 if the rows don't suit vectors. */
static int vector_elements(const weir_cuda_layout *layout) {
  const int *size = layout->element.size;
  int wider = (int)weir_max(size[WEIR_DST], size[WEIR_SRC]), count = WEIR_CUDA_VECTOR / wider;
  if (!layout->element.pair || !has_dense_rows(layout)) return 0;
  if (layout->rank > 1 && layout->axis[0].size * wider < LONG_ROW) return 0;
  for (int k = 0; k < 2; k++)
    if (row_alignment(layout, k) < count * size[k]) return 0;
  return count;
}

/* Tells whether going through shared memory makes for fewer or fuller memory accesses. */
static bool tile_pays(const weir_cuda_layout *layout) {
  if (weir_cuda_count(layout) <= FEW_ELEMENTS) return false;
  if (layout->remote >= 0) return true;
  int64_t inner = llabs(layout->axis[0].stride[WEIR_SRC]);
  for (int i = 1; i < layout->rank; i++) {
    int64_t stride = llabs(layout->axis[i].stride[WEIR_SRC]);
    if (stride != 0 && stride < inner) return true;
  }
  return inner < WEIR_CUDA_SECTOR &&
         layout->axis[0].stride[WEIR_DST] == layout->element.size[WEIR_DST];
}

static weir_status launch_direct(const weir_launch_target *target, const weir_cuda_layout *layout,
                                 int elements) {
  weir_direct_args args = {.element = layout->element,
                           .packed = elements > 1,
                           .data = {layout->data[0], layout->data[1]},
                           .count = 1,
                           .rank = layout->rank};
  for (int i = 0; i < layout->rank; i++) {
    int shift = i == 0 ? weir_ceil_log2(elements) : 0;
    args.axis[i].size = weir_divisor_of(layout->axis[i].size >> shift);
    for (int k = 0; k < 2; k++) args.axis[i].stride[k] = layout->axis[i].stride[k] * (1 << shift);
    args.count *= args.axis[i].size.value;
  }
  int64_t blocks = weir_ceil_div(args.count, (int64_t)WEIR_CUDA_THREADS * WEIR_DIRECT_BATCH);
  return launch(target, WEIR_KERNEL_DIRECT, blocks, 0, &args);
}

/* The kernels count in 32 bits, so a larger copy is cut along its outermost axis. */
static weir_status launch_parts(const weir_launch_target *target, const weir_cuda_layout *layout) {
  if (weir_cuda_count(layout) <= INT32_MAX) {
    int elements = vector_elements(layout);
    if (elements > 0 || !tile_pays(layout))
      return launch_direct(target, layout, elements ? elements : 1);
    weir_tiled_args args;
    size_t shared_bytes = weir_cuda_tile(layout, target->multiprocessors, &args);
    return launch(target, WEIR_KERNEL_TILED, args.tiles, shared_bytes, &args);
  }
  const weir_axis *outer = &layout->axis[layout->rank - 1];
  int64_t head = ((int64_t)1 << weir_ceil_log2(outer->size)) / 2; /* keeps the rest aligned */
  for (int64_t start = 0; start < outer->size; start += head) {
    weir_cuda_layout part = *layout;
    int64_t size = part.axis[part.rank - 1].size = weir_min(head, outer->size - start);
    if (size == 1 && part.rank > 1) part.rank--;
    for (int k = 0; k < 2; k++) part.data[k] += start * outer->stride[k];
    WEIR_TRY(launch_parts(target, &part));
  }
  return WEIR_OK;
}

weir_status weir_cuda_copy(const weir_launch_target *target, const weir_loop *loop, int remote) {
  weir_dtype from = loop->dtype[WEIR_SRC], to = loop->dtype[WEIR_DST];
  weir_cuda_layout layout = {.element = element_of(loop->data, from, to),
                             .data = {loop->data[0], loop->data[1]},
                             .rank = loop->rank,
                             .remote = remote};
  for (int i = 0; i < loop->rank; i++) layout.axis[i] = loop->axis[i];
  if (from == to) use_widest_units(&layout);
  return launch_parts(target, &layout);
}

_Static_assert(sizeof(weir_segment_args) <= 4096, "a kernel takes 4 KiB of arguments");
_Static_assert(WEIR_MAX_SEGMENT_BYTES / WEIR_SEGMENT_PIECE * WEIR_MAX_SEGMENTS <= UINT16_MAX,
               "blocks are numbered in 16 bits");

weir_status weir_cuda_copy_segments(const weir_launch_target *target, const weir_segment *segments,
                                    int count) {
  weir_segment_args args = {.count = count};
  int64_t blocks = 0;
  for (int i = 0; i < count; i++) {
    args.first_block[i] = (uint16_t)blocks;
    args.bytes[i] = (uint32_t)segments[i].bytes;
    args.dst[i] = segments[i].dst;
    args.src[i] = segments[i].src;
    blocks += weir_ceil_div(args.bytes[i], WEIR_SEGMENT_PIECE);
  }
  if (blocks == 0) return WEIR_OK;
  return launch(target, WEIR_KERNEL_SEGMENTS, blocks, WEIR_SEGMENT_PIECE + 2 * WEIR_CUDA_VECTOR,
                &args);
}
