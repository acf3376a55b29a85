/* Runs the elementwise ops on a GPU. */
#include "elements.cuh"

struct elementwise_args {
  weir_loop loop; /* It counts packs, not elements. */
  int64_t count;
  uint64_t value;
};

/* A thread loads this many packs before it uses the first, to keep the memory busy. */
static constexpr __host__ __device__ int depth(int width) { return width > 1 ? 2 : 4; }

template <weir_elementwise_kind KIND, typename T>
static __device__ __forceinline__ T apply(T a, T b) {
  using compute = typename types<T>::compute;
  if (KIND == WEIR_ADD) return (T)((compute)a + (compute)b);
  if (KIND == WEIR_MUL) return (T)((compute)a * (compute)b);
  if (KIND == WEIR_RELU) return a <= (T)0.0f ? (T)0.0f : a;
  return a;
}

/* The second input is a whole pack, or one element that is broadcast. A branch would make each load
 * wait for the last, so all choices are static, and threads past the end load the last pack. */
template <weir_elementwise_kind KIND, typename T, int WIDTH, int B_WIDTH>
static __global__ void __launch_bounds__(THREADS)
    elementwise_kernel(const GRID_CONSTANT elementwise_args args) {
  constexpr int DEPTH = depth(WIDTH);
  int64_t first = (int64_t)blockIdx.x * (THREADS * DEPTH) + threadIdx.x;
  int64_t indices[DEPTH];
  for (int d = 0; d < DEPTH; d++)
    indices[d] = first + d * THREADS < args.count ? first + d * THREADS : args.count - 1;
  offsets at[DEPTH];
  locate(args.loop, indices, at);

  pack<T, WIDTH> a[DEPTH];
  pack<T, B_WIDTH> b[DEPTH] = {};
  for (int d = 0; d < DEPTH; d++) {
    if (KIND == WEIR_FILL)
      for (T &element : a[d].element) memcpy((void *)&element, &args.value, sizeof element);
    else
      a[d] = load<T, WIDTH>(args.loop.data[1] + at[d].of[1]);
    if (KIND == WEIR_ADD || KIND == WEIR_MUL)
      b[d] = load<T, B_WIDTH>(args.loop.data[2] + at[d].of[2]);
  }
  for (int d = 0; d < DEPTH; d++) {
    for (int i = 0; i < WIDTH; i++)
      a[d].element[i] = apply<KIND>(a[d].element[i], b[d].element[i % B_WIDTH]);
    if (first + d * THREADS < args.count)
      store(args.loop.data[WEIR_DST] + at[d].of[WEIR_DST], a[d]);
  }
}

template <typename T, int WIDTH>
static const void *kernel_of(weir_elementwise_kind kind, bool spread) {
  if (kind == WEIR_FILL) return (const void *)elementwise_kernel<WEIR_FILL, T, WIDTH, 1>;
  if (kind == WEIR_RELU) return (const void *)elementwise_kernel<WEIR_RELU, T, WIDTH, 1>;
  if (kind == WEIR_ADD)
    return spread ? (const void *)elementwise_kernel<WEIR_ADD, T, WIDTH, 1>
                  : (const void *)elementwise_kernel<WEIR_ADD, T, WIDTH, WIDTH>;
  return spread ? (const void *)elementwise_kernel<WEIR_MUL, T, WIDTH, 1>
                : (const void *)elementwise_kernel<WEIR_MUL, T, WIDTH, WIDTH>;
}

static weir_status launch(const weir_launch_target *target, const weir_loop &loop,
                          weir_elementwise function, int width) {
  elementwise_args args = {loop, 0, function.value};
  count_packs(args.loop.axis[0], width);
  args.count = weir_loop_numel(&args.loop);
  if (args.count == 0) return WEIR_OK;
  bool spread = loop.axis[0].stride[2] == 0;
  const void *kernel = kernel_for(loop.dtype[WEIR_DST], [=](auto element) {
    using T = decltype(element);
    return width > 1 ? kernel_of<T, PACK_BYTES / sizeof(T)>(function.kind, spread)
                     : kernel_of<T, 1>(function.kind, spread);
  });
  unsigned blocks = (unsigned)weir_ceil_div(args.count, THREADS * depth(width));
  weir_launch launch = {kernel, blocks, THREADS, 0, &args};
  return weir_driver.launch(target->device, target->stream, &launch);
}

/* Both functions of two inputs commute, so only the second needs a kernel that broadcasts it. */
static weir_loop broadcast_last(const weir_loop &loop) {
  if (loop.axis[0].stride[1] != 0 || !loop.data[2]) return loop;
  weir_loop swapped = loop;
  for (int k = 1; k <= 2; k++) {
    swapped.data[k] = loop.data[3 - k];
    for (int i = 0; i < loop.rank; i++) swapped.axis[i].stride[k] = loop.axis[i].stride[3 - k];
  }
  return swapped;
}

static bool suits_packs(const weir_loop &loop, int64_t size) {
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) {
    int64_t stride = loop.axis[0].stride[k];
    if (!loop.data[k] || (k == 2 && stride == 0)) continue;
    if (stride != size || !pack_aligned(loop, k, 1)) return false;
  }
  return true;
}

weir_status weir_cuda_elementwise(const weir_launch_target *target, const weir_loop *given,
                                  weir_elementwise function) {
  weir_loop loop = broadcast_last(*given);
  int64_t size = (int64_t)weir_dtype_size(loop.dtype[WEIR_DST]);
  if (!suits_packs(loop, size)) return launch(target, loop, function, 1);
  int width = (int)(PACK_BYTES / size);
  WEIR_TRY(launch(target, loop, function, width));

  int64_t done = loop.axis[0].size / width * width; /* The ends of the rows remain. */
  loop.axis[0].size -= done;
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) loop.data[k] += done * loop.axis[0].stride[k];
  return launch(target, loop, function, 1);
}
