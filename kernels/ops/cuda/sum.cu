/* Plans and launches sums on a GPU. A long sum with few outputs is split into parts, and a second
 * pass then sums their totals. The plan depends on the layout and its alignment alone. */
#include "sum_kernel.cuh"

/* Sums are split until there are this many blocks, which fills any GPU several times over. */
constexpr int64_t BLOCKS = 4096;

/* Threads take more work each, in place of larger teams, while there are this many blocks. */
constexpr int64_t PLENTY = 2048;

/* A thread should take this many turns, to pay for joining the totals of its team. */
constexpr int64_t TURNS = 4;

/* Neighbouring threads read at least this many neighbouring bytes, if the layout has them. */
constexpr int64_t RUN_BYTES = 256;

/* A run of terms that is not made of whole, aligned packs needs this many packs to be read so. */
constexpr int64_t RAGGED_PACKS = 16;

/* A sum is a loop over the outputs, and one over the terms of each. */
struct sum_loops {
  weir_loop kept, summed;
};

static weir_loop axes_of(const weir_loop &loop, bool summed) {
  weir_loop part = loop;
  for (int i = 0; i < loop.rank; i++)
    if ((loop.axis[i].stride[WEIR_DST] == 0) != summed) part.axis[i].size = 1;
  weir_loop_simplify(&part, WEIR_SRC);
  return part;
}

static bool is_dense(const weir_loop &loop, int operand) {
  return loop.axis[0].stride[operand] == weir_element_size(&loop, operand);
}

/* Tells whether the inner axis of `along` is made of whole, aligned packs. */
static bool has_packs(const weir_loop &along, const weir_loop &other) {
  return is_dense(along, WEIR_SRC) &&
         along.axis[0].size * along.axis[0].stride[WEIR_SRC] % PACK_BYTES == 0 &&
         pack_aligned(along, WEIR_SRC, 1) && pack_aligned(other, WEIR_SRC, 0);
}

/* Chooses how threads load, and makes the loops count those loads. */
static void choose_style(sum_args &args, weir_loop &kept, weir_loop &summed) {
  int64_t width = PACK_BYTES / weir_element_size(&kept, WEIR_SRC);
  bool is_long_run =
      summed.rank == 1 && is_dense(summed, WEIR_SRC) && summed.axis[0].size >= RAGGED_PACKS * width;
  if (has_packs(summed, kept) || is_long_run) {
    args.style = TERM_PACKS;
    args.run = has_packs(summed, kept) ? 0 : summed.axis[0].size;
    count_packs(summed.axis[0], width);
  } else if (has_packs(kept, summed)) {
    args.style = OUTPUT_PACKS;
    count_packs(kept.axis[0], width);
  } else {
    args.style = weir_loop_numel(&kept) >= THREADS ? MANY_UNITS : SINGLES;
  }
}

/* Sizes the teams, and places their threads so that neighbours read neighbouring memory. That takes
 * threads of one team as far as the input runs along the terms, and then threads of other teams. */
static void form_teams(sum_args &args, const weir_loop &kept, const weir_loop &summed) {
  int64_t units = weir_ceil_div(weir_loop_numel(&kept), units_of(args.style));
  int64_t turns = weir_ceil_div(weir_loop_numel(&summed), depth_of(args.style));
  bool along_terms = units == 1 || weir_stride_key(&summed.axis[0], WEIR_SRC) <
                                       weir_stride_key(&kept.axis[0], WEIR_SRC);
  bool packed = args.style == TERM_PACKS || args.style == OUTPUT_PACKS;
  int64_t run =
      weir_min(RUN_BYTES / (packed ? PACK_BYTES : weir_element_size(&kept, WEIR_SRC)), 32);
  int run_bits = weir_ceil_log2(run);
  int near_bits = along_terms ? weir_ceil_log2(summed.axis[0].size) : 0;
  int64_t other_bits = weir_max(0, weir_min(run_bits - near_bits, weir_ceil_log2(units)));

  int bits = (int)weir_min(weir_ceil_log2(turns), THREAD_BITS - other_bits);
  while (bits > weir_min(near_bits, run_bits) && turns >> bits < TURNS &&
         units >> (THREAD_BITS - bits) >= 2 * PLENTY)
    bits--;
  args.team_bits = bits;
  args.near_bits = (int)weir_min(near_bits, bits);
  args.groups = (unsigned)weir_ceil_div(units, THREADS >> bits);
  args.parts = weir_max(1, weir_min(BLOCKS / args.groups, (turns >> bits) / TURNS));
}

static sum_args plan(sum_loops loops) {
  sum_args args = {};
  args.in = loops.kept.data[WEIR_SRC];
  args.out = loops.kept.data[WEIR_DST];
  args.out_dtype = loops.kept.dtype[WEIR_DST];
  args.out_stride = loops.kept.axis[0].stride[WEIR_DST];
  args.stores_packs = args.out_dtype == loops.kept.dtype[WEIR_SRC] &&
                      is_dense(loops.kept, WEIR_DST) && pack_aligned(loops.kept, WEIR_DST, 1);
  choose_style(args, loops.kept, loops.summed);
  form_teams(args, loops.kept, loops.summed);
  args.units = walk_of<WEIR_DST, WEIR_SRC>(loops.kept);
  args.terms = walk_of<WEIR_SRC, WEIR_SRC>(loops.summed);
  return args;
}

static weir_status launch(const weir_launch_target *target, const sum_args &args,
                          weir_dtype dtype) {
  const void *kernel = kernel_for(dtype, [&](auto element) {
    using T = decltype(element);
    switch (args.style) {
    case SINGLES: return (const void *)sum_kernel<T, SINGLES>;
    case TERM_PACKS: return (const void *)sum_kernel<T, TERM_PACKS>;
    case OUTPUT_PACKS: return (const void *)sum_kernel<T, OUTPUT_PACKS>;
    default: return (const void *)sum_kernel<T, MANY_UNITS>;
    }
  });
  weir_launch launch = {kernel, (unsigned)(args.groups * args.parts), THREADS, 0, &args};
  return weir_driver.launch(target->device, target->stream, &launch);
}

static sum_loops split(const weir_loop &loop) {
  return {axes_of(loop, false), axes_of(loop, true)};
}

size_t weir_cuda_sum_scratch(const weir_loop *loop) {
  sum_loops loops = split(*loop);
  int64_t parts = plan(loops).parts;
  return parts == 1 ? 0 : (size_t)(parts * weir_loop_numel(&loops.kept)) * sizeof(uint64_t);
}

/* The parts leave their totals in the scratch, as [part][output]. */
weir_status weir_cuda_sum(const weir_launch_target *target, const weir_loop *loop, void *scratch) {
  weir_dtype dtype = loop->dtype[WEIR_SRC], total = weir_total_dtype(dtype);
  sum_loops first = split(*loop), second = first;
  if (!scratch) return launch(target, plan(first), dtype);

  weir_loop_set_dense(&first.kept, WEIR_DST, scratch, total);
  sum_args args = plan(first);
  args.part_stride = weir_loop_numel(&first.kept) * weir_width(total);
  WEIR_TRY(launch(target, args, dtype));

  weir_loop_set_dense(&second.kept, WEIR_SRC, scratch, total);
  second.summed = second.kept;
  second.summed.rank = 1;
  second.summed.axis[0] = {args.parts, {0, args.part_stride, 0}, {}};
  args = plan(second);
  args.parts = 1;
  return launch(target, args, total);
}
