/* Runs sums on a GPU. A team of threads adds up one part of one output. If there are several parts,
 * the same kernel then sums their totals. It uses no atomics, so the order never varies. */
#include "elements.cuh"
#include <weir/convert.h>

/* Sums are split until there are this many blocks, which fills any GPU several times over. */
constexpr int64_t BLOCKS = 4096;

/* A block takes this many neighbouring outputs when the input runs along them. */
constexpr int OUTPUT_RUN = 64;

struct sum_args {
  weir_loop kept;    /* This loop visits the outputs. */
  weir_loop reduced; /* This loop visits the packs of one output's terms. */
  int64_t outputs, packs;
  int width;          /* A pack has this many elements. */
  int rest;           /* So many terms come after the last pack, if all lie in one run. */
  int team;           /* So many threads, a power of 2, work on one output. */
  int spacing;        /* The threads of a team are this far apart. */
  unsigned groups;    /* So many blocks add up one part of all outputs. */
  int64_t parts;      /* The parts take turns along the terms. */
  uint64_t *partials; /* Several parts leave their totals here, as [part][output]. */
};

/* A thread loads this many packs before it uses the first, to keep the memory busy. */
static constexpr __host__ __device__ int depth(int width) { return width > 1 ? 4 : 8; }

/* Adds up one thread's share of the terms. */
template <typename T, int WIDTH>
static __device__ __forceinline__ typename types<T>::total
add_terms(const sum_args &args, const char *terms, int64_t first) {
  constexpr int DEPTH = depth(WIDTH);
  typename types<T>::total total = 0;
  for (int i = 0; first == 0 && i < args.rest; i++)
    total += (typename types<T>::compute)((const T *)terms)[args.packs * WIDTH + i];
  for (; first < args.packs; first += args.parts * args.team * DEPTH) {
    int64_t indices[DEPTH];
    for (int d = 0; d < DEPTH; d++) indices[d] = first + d * args.team;
    offsets at[DEPTH];
    locate(args.reduced, indices, at);
    words<T, WIDTH> loaded[DEPTH] = {};
    for (int d = 0; d < DEPTH; d++)
      if (indices[d] < args.packs)
        loaded[d] = *(const words<T, WIDTH> *)(terms + at[d].of[WEIR_SRC]);
    for (int d = 0; d < DEPTH; d++)
      for (T term : bit_cast<pack<T, WIDTH>>(loaded[d]).element)
        total += (typename types<T>::compute)term;
  }
  return total;
}

static __device__ __forceinline__ void store_total(char *address, uint64_t bits, weir_dtype dtype) {
  switch (dtype) {
  case WEIR_FLOAT16: *(uint16_t *)address = weir_convert(bits, WEIR_FLOAT64, WEIR_FLOAT16); break;
  case WEIR_BFLOAT16: *(uint16_t *)address = weir_convert(bits, WEIR_FLOAT64, WEIR_BFLOAT16); break;
  case WEIR_FLOAT32: *(float *)address = (float)bit_cast<double>(bits); break;
  case WEIR_INT32: *(uint32_t *)address = (uint32_t)bits; break;
  default: *(uint64_t *)address = bits; break;
  }
}

template <typename T, int WIDTH>
static __global__ void __launch_bounds__(THREADS) sum_kernel(const GRID_CONSTANT sum_args args) {
  __shared__ typename types<T>::total totals[THREADS];
  int thread = threadIdx.x, member = thread / args.spacing % args.team;
  int neighbour = args.spacing == 1 ? thread / args.team : thread % args.spacing;
  int64_t output = (int64_t)(blockIdx.x % args.groups) * (THREADS / args.team) + neighbour;
  int64_t part = blockIdx.x / args.groups, first = part * args.team * depth(WIDTH) + member;
  offsets at[1];
  locate(args.kept, {output}, at);
  const char *terms = args.kept.data[WEIR_SRC] + at[0].of[WEIR_SRC];

  totals[thread] = output < args.outputs ? add_terms<T, WIDTH>(args, terms, first) : 0;
  for (int half = args.team / 2; half > 0; half /= 2) {
    __syncthreads();
    if (member < half) totals[thread] += totals[thread + half * args.spacing];
  }

  if (member != 0 || output >= args.outputs) return;
  uint64_t total = bit_cast<uint64_t>(totals[thread]);
  if (args.parts > 1)
    args.partials[part * args.outputs + output] = total;
  else
    store_total(args.kept.data[WEIR_DST] + at[0].of[WEIR_DST], total, args.kept.dtype[WEIR_DST]);
}

static weir_loop axes_of(const weir_loop &loop, bool reduced) {
  weir_loop part = loop;
  for (int i = 0; i < loop.rank; i++)
    if ((loop.axis[i].stride[WEIR_DST] == 0) != reduced) part.axis[i].size = 1;
  weir_loop_simplify(&part, WEIR_SRC);
  return part;
}

/* Returns the least power of 2 that reaches `count`, up to `most`. */
static int threads_for(int64_t count, int most) {
  int threads = 1;
  while (threads < count && threads < most) threads *= 2;
  return threads;
}

/* Neighbouring threads should read neighbouring memory. So they form a team if the input runs
 * `along_terms`, and else take neighbouring outputs. */
static sum_args plan(const weir_loop &kept, const weir_loop &reduced, bool along_terms) {
  sum_args args = {};
  args.kept = kept;
  args.reduced = reduced;
  int64_t size = (int64_t)weir_dtype_size(reduced.dtype[WEIR_SRC]), width = PACK_BYTES / size;
  const weir_axis &inner = reduced.axis[0];
  bool fills_packs = reduced.rank == 1 ? inner.size >= width : inner.size % width == 0;
  bool packed = fills_packs && inner.stride[WEIR_SRC] == size &&
                pack_aligned(reduced, WEIR_SRC, 1) && pack_aligned(kept, WEIR_SRC, 0);
  args.width = packed ? (int)width : 1;
  args.rest = (int)(inner.size % args.width);
  count_packs(args.reduced.axis[0], args.width);
  args.outputs = weir_loop_numel(&kept);
  args.packs = weir_loop_numel(&args.reduced);

  int64_t rounds = weir_ceil_div(args.packs, depth(args.width));
  int run = along_terms ? 1 : threads_for(args.outputs, OUTPUT_RUN);
  args.team = threads_for(rounds, THREADS / run);
  args.spacing = along_terms ? 1 : THREADS / args.team;
  args.groups = (unsigned)weir_ceil_div(args.outputs, THREADS / args.team);
  args.parts = 1;
  return args;
}

static sum_args plan_first_pass(const weir_loop &loop) {
  bool along_terms = loop.axis[0].stride[WEIR_DST] == 0 && loop.axis[0].size >= 8;
  sum_args args = plan(axes_of(loop, false), axes_of(loop, true), along_terms);
  int64_t turns = args.packs / (args.team * depth(args.width));
  args.parts = weir_max(1, weir_min(BLOCKS / args.groups, turns / 4));
  return args;
}

static sum_args plan_second_pass(const sum_args &first) {
  weir_loop kept = first.kept;
  weir_loop_set_dense(&kept, WEIR_SRC, first.partials, weir_total_dtype(kept.dtype[WEIR_DST]));
  weir_loop reduced = kept;
  reduced.rank = 1;
  reduced.axis[0] = {first.parts, {0, first.outputs * (int64_t)sizeof(uint64_t), 0}, {}};
  return plan(kept, reduced, first.outputs == 1);
}

static weir_status launch(const weir_launch_target *target, const sum_args &args) {
  const void *kernel = kernel_for(args.kept.dtype[WEIR_SRC], [&](auto element) {
    using T = decltype(element);
    return args.width > 1 ? (const void *)sum_kernel<T, PACK_BYTES / sizeof(T)>
                          : (const void *)sum_kernel<T, 1>;
  });
  weir_launch launch = {kernel, (unsigned)(args.groups * args.parts), THREADS, 0, &args};
  return weir_driver.launch(target->device, target->stream, &launch);
}

size_t weir_cuda_sum_scratch(const weir_loop *loop) {
  sum_args args = plan_first_pass(*loop);
  return args.parts == 1 ? 0 : (size_t)(args.parts * args.outputs) * sizeof(uint64_t);
}

weir_status weir_cuda_sum(const weir_launch_target *target, const weir_loop *loop, void *scratch) {
  sum_args args = plan_first_pass(*loop);
  args.partials = (uint64_t *)scratch;
  WEIR_TRY(launch(target, args));
  return args.parts == 1 ? WEIR_OK : launch(target, plan_second_pass(args));
}
