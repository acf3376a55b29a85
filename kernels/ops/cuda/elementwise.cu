/* Runs the elementwise ops on a GPU. */
#include "walk.cuh"

/* The ends of rows take a second kernel, which only rows of this many packs pay for. */
constexpr int64_t LONG_ROW = 16;

struct elementwise_args {
  char *data[WEIR_LOOP_OPERANDS];
  uint64_t value;
  walk<0, 2> packs;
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
    indices[d] =
        first + d * THREADS < args.packs.count ? first + d * THREADS : args.packs.count - 1;
  offsets at[DEPTH];
  locate(args.packs, indices, at);

  pack<T, WIDTH> a[DEPTH];
  pack<T, B_WIDTH> b[DEPTH] = {};
  for (int d = 0; d < DEPTH; d++) {
    if (KIND == WEIR_FILL)
      for (T &element : a[d].element) memcpy((void *)&element, &args.value, sizeof element);
    else
      a[d] = load<T, WIDTH>(args.data[1] + at[d].of[1]);
    if (KIND == WEIR_ADD || KIND == WEIR_MUL) b[d] = load<T, B_WIDTH>(args.data[2] + at[d].of[2]);
  }
  for (int d = 0; d < DEPTH; d++) {
    for (int i = 0; i < WIDTH; i++)
      a[d].element[i] = apply<KIND>(a[d].element[i], b[d].element[i % B_WIDTH]);
    if (first + d * THREADS < args.packs.count)
      store(args.data[WEIR_DST] + at[d].of[WEIR_DST], a[d]);
  }
}

template <typename T, int WIDTH>
static const void *kernel_of(weir_elementwise_kind kind, bool spread) {
  if (kind == WEIR_RELU) return (const void *)elementwise_kernel<WEIR_RELU, T, WIDTH, 1>;
  if (kind == WEIR_ADD)
    return spread ? (const void *)elementwise_kernel<WEIR_ADD, T, WIDTH, 1>
                  : (const void *)elementwise_kernel<WEIR_ADD, T, WIDTH, WIDTH>;
  return spread ? (const void *)elementwise_kernel<WEIR_MUL, T, WIDTH, 1>
                : (const void *)elementwise_kernel<WEIR_MUL, T, WIDTH, WIDTH>;
}

/* A fill only moves bits, so one type of each size serves all dtypes. */
template <typename T> static const void *fill_kernel(int width) {
  return width > 1 ? (const void *)elementwise_kernel<WEIR_FILL, T, PACK_BYTES / sizeof(T), 1>
                   : (const void *)elementwise_kernel<WEIR_FILL, T, 1, 1>;
}

static const void *choose_kernel(const weir_loop &loop, weir_elementwise_kind kind, int width) {
  if (kind == WEIR_FILL) {
    switch (weir_element_size(&loop, WEIR_DST)) {
    case 1: return fill_kernel<uint8_t>(width);
    case 2: return fill_kernel<uint16_t>(width);
    case 4: return fill_kernel<uint32_t>(width);
    default: return fill_kernel<uint64_t>(width);
    }
  }
  bool spread = loop.axis[0].stride[2] == 0;
  return kernel_for(loop.dtype[WEIR_DST], [=](auto element) {
    using T = decltype(element);
    return width > 1 ? kernel_of<T, PACK_BYTES / sizeof(T)>(kind, spread)
                     : kernel_of<T, 1>(kind, spread);
  });
}

static weir_status launch(const weir_launch_target *target, weir_loop loop,
                          weir_elementwise function, int width) {
  count_packs(loop.axis[0], width);
  if (loop.axis[0].size == 0) return WEIR_OK;
  elementwise_args args = {
      {loop.data[0], loop.data[1], loop.data[2]}, function.value, walk_of<0, 2>(loop)};
  unsigned blocks = (unsigned)weir_ceil_div(args.packs.count, THREADS * depth(width));
  weir_launch launch = {choose_kernel(loop, function.kind, width), blocks, THREADS, 0, &args};
  return weir_driver.launch(target->device, target->stream, &launch);
}

static bool suits_packs(const weir_loop &loop, int64_t size) {
  int64_t row = loop.axis[0].size * size;
  if (row % PACK_BYTES != 0 && row < LONG_ROW * PACK_BYTES) return false;
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) {
    int64_t stride = loop.axis[0].stride[k];
    if (!loop.data[k] || (k == 2 && stride == 0)) continue;
    if (stride != size || !pack_aligned(loop, k, 1)) return false;
  }
  return true;
}

weir_status weir_cuda_elementwise(const weir_launch_target *target, const weir_loop *given,
                                  weir_elementwise function) {
  weir_loop loop = *given;
  weir_broadcast_last(&loop);
  int64_t size = (int64_t)weir_dtype_size(loop.dtype[WEIR_DST]);
  if (!suits_packs(loop, size)) return launch(target, loop, function, 1);
  int width = (int)(PACK_BYTES / size);
  WEIR_TRY(launch(target, loop, function, width));

  int64_t done = loop.axis[0].size / width * width; /* The ends of the rows remain. */
  loop.axis[0].size -= done;
  for (int k = 0; k < WEIR_LOOP_OPERANDS; k++) loop.data[k] += done * loop.axis[0].stride[k];
  return launch(target, loop, function, 1);
}
