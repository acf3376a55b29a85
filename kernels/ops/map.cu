/* Elementwise ops on a GPU. */
#include "elements.cuh"

#include <string.h>

struct map_args {
  weir_loop loop; /* over packs */
  int64_t count;
  weir_map map;
};

/* Packs that a thread loads before it uses the first, to keep the memory busy. */
static constexpr __host__ __device__ int depth(int lanes) { return lanes > 1 ? 2 : 4; }

/* One input of a pack. A broadcast element has a register of its own, since spreading it over the
 * pack at once would wait for the load. */
template <typename T, int LANES> struct input {
  pack<T, LANES> whole;
  T single;

  __device__ void load(const char *address, bool broadcast) {
    if (broadcast)
      single = *(const T *)address;
    else
      whole = *(const pack<T, LANES> *)address;
  }
  __device__ T get(int lane, bool broadcast) const { return broadcast ? single : whole.lane[lane]; }
};

template <typename T> static __device__ __forceinline__ T apply(const weir_map &map, T a, T b) {
  using compute = typename types<T>::compute;
  if (map.kind == WEIR_ADD) return (T)((compute)a + (compute)b);
  if (map.kind == WEIR_MUL) return (T)((compute)a * (compute)b);
  return (T)0.0f >= a ? (T)0.0f : a;
}

template <typename T, int LANES>
static __global__ void __launch_bounds__(THREADS)
    map_kernel(const __grid_constant__ map_args args) {
  constexpr int DEPTH = depth(LANES);
  const weir_loop &loop = args.loop;
  bool has_a = args.map.kind != WEIR_FILL, has_b = has_a && args.map.kind != WEIR_RELU;
  bool spread_a = LANES > 1 && loop.axis[0].stride[1] == 0;
  bool spread_b = LANES > 1 && loop.axis[0].stride[2] == 0;
  int64_t first = (int64_t)blockIdx.x * (THREADS * DEPTH) + threadIdx.x;

  offsets at[DEPTH];
  input<T, LANES> a[DEPTH] = {}, b[DEPTH] = {};
#pragma unroll
  for (int d = 0; d < DEPTH; d++) at[d] = locate(loop, first + d * THREADS);
#pragma unroll
  for (int d = 0; d < DEPTH; d++) {
    bool inside = first + d * THREADS < args.count;
    if (inside && has_a) a[d].load(loop.data[1] + at[d].of[1], spread_a);
    if (inside && has_b) b[d].load(loop.data[2] + at[d].of[2], spread_b);
  }

  T value;
  memcpy((void *)&value, &args.map.value, sizeof value);
#pragma unroll
  for (int d = 0; d < DEPTH; d++) {
    pack<T, LANES> out;
#pragma unroll
    for (int i = 0; i < LANES; i++)
      out.lane[i] = has_a ? apply(args.map, a[d].get(i, spread_a), b[d].get(i, spread_b)) : value;
    if (first + d * THREADS < args.count)
      *(pack<T, LANES> *)(loop.data[WEIR_DST] + at[d].of[WEIR_DST]) = out;
  }
}

static weir_status launch(const weir_gpu_queue *queue, const weir_loop &loop, weir_map map,
                          int lanes) {
  map_args args = {loop, 0, map};
  count_packs(args.loop.axis[0], lanes);
  args.count = weir_loop_numel(&args.loop);
  if (args.count == 0) return WEIR_OK;
  const void *kernel = kernel_for(loop.dtype[WEIR_DST], [=](auto element) {
    using T = decltype(element);
    return lanes > 1 ? (const void *)map_kernel<T, PACK_BYTES / sizeof(T)>
                     : (const void *)map_kernel<T, 1>;
  });
  unsigned blocks = (unsigned)weir_ceil_div(args.count, THREADS * depth(lanes));
  weir_launch launch = {kernel, blocks, THREADS, 0, &args};
  return weir_driver.launch(queue->device, queue->stream, &launch);
}

static bool suits_packs(const weir_loop &loop, int64_t size) {
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) {
    int64_t stride = loop.axis[0].stride[k];
    if (stride != 0 && (stride != size || !pack_aligned(loop, k, 1))) return false;
  }
  return true;
}

weir_status weir_cuda_map(const weir_gpu_queue *queue, const weir_loop *loop, weir_map map) {
  int64_t size = (int64_t)weir_dtype_size(loop->dtype[WEIR_DST]);
  if (!suits_packs(*loop, size)) return launch(queue, *loop, map, 1);
  int lanes = (int)(PACK_BYTES / size);
  WEIR_TRY(launch(queue, *loop, map, lanes));

  weir_loop rest = *loop;
  rest.axis[0].size %= lanes;
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++)
    rest.data[k] += (loop->axis[0].size - rest.axis[0].size) * rest.axis[0].stride[k];
  return launch(queue, rest, map, 1);
}
