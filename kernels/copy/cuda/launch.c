/* Chooses a copy's kernel and launches it. */
#include <stdlib.h>

#include "planning.h"

/* Shorter rows are gathered into longer runs by a tile. */
static const int LONG_ROW = 256;

weir_status weir_cuda_launch(const weir_launch_target *target, int kernel, int64_t blocks,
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
    element.size[k] = (int)weir_width(element.dtype[k]);
    element.aligned &= weir_alignment((uintptr_t)data[k], element.size[k]) == element.size[k];
  }
  if (element.aligned && is_listed(WEIR_CUDA_PAIR(from, to)))
    element.pair = WEIR_CUDA_PAIR(from, to);
  return element;
}

static bool has_dense_rows(const weir_cuda_layout *layout) {
  return !weir_axis_is_indexed(layout->axis) &&
         layout->axis[0].stride[WEIR_DST] == layout->element.size[WEIR_DST] &&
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
  axis[0] = (weir_axis){(axis[0].size * size) >> shift, .stride = {unit, unit}};
  if (axis[0].size > 1 || layout->rank == 1) return;
  layout->rank--;
  for (int i = 0; i < layout->rank; i++) axis[i] = axis[i + 1];
}

int weir_cuda_packing(const weir_cuda_layout *layout) {
  const int *size = layout->element.size;
  int wider = (int)weir_max(size[WEIR_DST], size[WEIR_SRC]), count = WEIR_CUDA_VECTOR / wider;
  if (!layout->element.pair || !has_dense_rows(layout)) return 0;
  if (layout->rank > 1 && layout->axis[0].size * wider < LONG_ROW) return 0;
  for (int k = 0; k < 2; k++)
    if (row_alignment(layout, k) < count * size[k]) return 0;
  return count;
}

bool weir_cuda_permutes(const weir_cuda_layout *layout) {
  int64_t inner = llabs(layout->axis[0].stride[WEIR_SRC]);
  for (int i = 1; i < layout->rank; i++) {
    int64_t stride = llabs(layout->axis[i].stride[WEIR_SRC]);
    if (stride != 0 && stride < inner) return true;
  }
  return false;
}

/* Tells whether going through shared memory makes for fewer or fuller memory accesses. */
static bool tile_pays(const weir_cuda_layout *layout) {
  if (weir_cuda_count(layout) <= WEIR_CUDA_FEW_ELEMENTS || weir_cuda_packing(layout) > 0)
    return false;
  if (layout->remote >= 0 || weir_cuda_permutes(layout)) return true;
  return llabs(layout->axis[0].stride[WEIR_SRC]) < WEIR_CUDA_SECTOR &&
         layout->axis[0].stride[WEIR_DST] == layout->element.size[WEIR_DST];
}

uint32_t weir_cuda_walk(const weir_cuda_layout *layout, weir_walk *walk) {
  int elements = weir_cuda_packing(layout);
  uint32_t steps = 1;
  memset(walk, 0, weir_walk_bytes(layout->rank)); /* Walks are compared as bytes. */
  walk->element = layout->element;
  walk->packed = elements > 1;
  walk->rank = layout->rank;
  for (int i = 0; i < layout->rank; i++) {
    int shift = i == 0 ? weir_ceil_log2(elements) : 0;
    int64_t size = layout->axis[i].size >> shift;
    if (i < layout->rank - 1) walk->axis[i].size = weir_divisor_of(size);
    for (int k = 0; k < 2; k++) walk->axis[i].stride[k] = layout->axis[i].stride[k] * (1 << shift);
    steps *= (uint32_t)size;
  }
  return steps;
}

static weir_status launch_direct(const weir_launch_target *target, const weir_cuda_layout *layout) {
  weir_direct_args args = {.data = {layout->data[0], layout->data[1]}};
  args.count = weir_cuda_walk(layout, &args.walk);
  return weir_cuda_launch(target, WEIR_KERNEL_DIRECT, weir_walk_blocks(args.count), 0, &args);
}

/* The kernels count in 32 bits, so a larger copy is cut along its outermost axis. */
static weir_status launch_parts(const weir_launch_target *target, const weir_cuda_layout *layout) {
  if (weir_cuda_count(layout) <= INT32_MAX) {
    if (!tile_pays(layout)) return launch_direct(target, layout);
    weir_tiled_args args;
    size_t shared_bytes = weir_cuda_tile(layout, target->multiprocessors, &args);
    return weir_cuda_launch(target, WEIR_KERNEL_TILED, args.tiles, shared_bytes, &args);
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

void weir_cuda_describe(const weir_loop *loop, int remote, weir_cuda_layout *layout) {
  weir_dtype from = loop->dtype[WEIR_SRC], to = loop->dtype[WEIR_DST];
  layout->element = element_of(loop->data, from, to);
  layout->rank = loop->rank;
  layout->remote = remote;
  memcpy(layout->data, loop->data, sizeof layout->data);
  for (int i = 0; i < loop->rank; i++) layout->axis[i] = loop->axis[i];
  if (from == to) use_widest_units(layout);
}

weir_status weir_cuda_copy(const weir_launch_target *target, const weir_loop *loop, int remote) {
  if (weir_loop_is_indexed(loop)) return weir_cuda_copy_indexed(target, loop);
  weir_cuda_layout layout = {0};
  weir_cuda_describe(loop, remote, &layout);
  return launch_parts(target, &layout);
}
