/* Holds the kernel for sums. A team of threads adds up one part of the terms of one unit, which is
 * an output or a pack of neighbouring outputs. It uses no atomics, so the order never varies. */
#ifndef WEIR_KERNELS_OPS_CUDA_SUM_KERNEL_CUH
#define WEIR_KERNELS_OPS_CUDA_SUM_KERNEL_CUH

#include "walk.cuh"

/* These are the ways in which a thread can load. */
enum sum_style {
  SINGLES,      /* It loads single terms of one output. */
  TERM_PACKS,   /* It loads packs of one output's terms. */
  OUTPUT_PACKS, /* It loads packs that hold one term for each of several outputs. */
  MANY_UNITS,   /* It loads single terms of several outputs, for each of which it is in a team. */
};

/* A thread works on this many units. */
static constexpr __host__ __device__ int units_of(sum_style style) {
  return style == MANY_UNITS ? 4 : 1;
}

/* A thread makes this many loads for each unit before it uses the first, to keep the memory busy.
 */
static constexpr __host__ __device__ int depth_of(sum_style style) {
  return style == SINGLES ? 8 : 4;
}

struct sum_args {
  char *out;
  const char *in;
  weir_dtype out_dtype;
  sum_style style;
  int64_t out_stride;  /* The outputs of a pack are this many bytes apart. */
  bool stores_packs;   /* A pack of outputs is aligned and dense, and has the terms' dtype. */
  int64_t run;         /* If not 0, an output's terms are one run of this many, aligned or not. */
  int64_t parts;       /* The parts take turns along the terms. */
  int64_t part_stride; /* Each part writes its totals this many bytes after the one before. */
  unsigned groups;     /* So many blocks add up one part of all units. */

  /* A team has 2^team_bits threads. From its lowest bit up, a thread's number has `near_bits` of
   * its number in the team, then the team's number, then the rest of its number in the team. */
  int team_bits, near_bits;

  walk<WEIR_SRC, WEIR_SRC> terms; /* This visits the loads of one unit. */
  walk<WEIR_DST, WEIR_SRC> units;
};

template <typename T> using total_of = typename types<T>::total;

template <typename T> static __device__ __forceinline__ total_of<T> widen(T term) {
  return (total_of<T>)(std::conditional_t<std::is_integral<T>::value, int64_t,
                                          typename types<T>::compute>)term;
}

/* Adds this thread's share of the terms that lie before and after the whole packs of a run. Moves
 * `start` to the first pack, and returns the number of packs. */
template <typename T>
static __device__ __forceinline__ int64_t add_ends(const sum_args &args, int64_t part, int member,
                                                   const char *&start, total_of<T> &total) {
  constexpr int WIDTH = PACK_BYTES / sizeof(T);
  const T *run = (const T *)start;
  int head = (int)((0 - (uintptr_t)start) % PACK_BYTES / sizeof(T));
  int64_t packs = (int64_t)((uint64_t)(args.run - head) / WIDTH);
  int ends = part == 0 ? (int)(args.run - packs * WIDTH) : 0;
  ROLLED
  for (int i = member; i < ends; i += 1 << args.team_bits)
    total += widen(run[i < head ? i : i + packs * WIDTH]);
  start = (const char *)(run + head);
  return packs;
}

/* Adds up one thread's share of the terms of its units. */
template <typename T, sum_style STYLE, int UNITS, int TOTALS>
static __device__ __forceinline__ void add_terms(const sum_args &args, int64_t part, int member,
                                                 const char *(&starts)[UNITS],
                                                 total_of<T> (&totals)[TOTALS]) {
  constexpr int DEPTH = depth_of(STYLE);
  constexpr int WIDTH = STYLE == TERM_PACKS || STYLE == OUTPUT_PACKS ? PACK_BYTES / sizeof(T) : 1;
  int64_t count = args.terms.count;
  if (STYLE == TERM_PACKS && args.run > 0)
    count = add_ends<T>(args, part, member, starts[0], totals[0]);
  int turn = DEPTH << args.team_bits;
  ROLLED
  for (int64_t first = part * turn + member; first < count; first += args.parts * turn) {
    int64_t indices[DEPTH];
    for (int d = 0; d < DEPTH; d++) indices[d] = first + (d << args.team_bits);
    offsets at[DEPTH];
    locate(args.terms, indices, at);
    words<T, WIDTH> loaded[DEPTH][UNITS] = {};
    for (int d = 0; d < DEPTH; d++)
      for (int u = 0; u < UNITS; u++)
        if (indices[d] < count)
          loaded[d][u] = *(const words<T, WIDTH> *)(starts[u] + at[d].of[WEIR_SRC]);
    for (int d = 0; d < DEPTH; d++)
      for (int u = 0; u < UNITS; u++)
        for (int i = 0; i < WIDTH; i++)
          totals[(u + i) % TOTALS] += widen(bit_cast<pack<T, WIDTH>>(loaded[d][u]).element[i]);
  }
}

/* Leaves the totals of each team with its first thread. */
template <typename Total, int TOTALS>
static __device__ __forceinline__ void join_team(const sum_args &args, int member,
                                                 Total (&totals)[TOTALS]) {
  __shared__ Total shared[TOTALS][THREADS];
  ROLLED
  for (int half = (1 << args.team_bits) / 2; half > 0; half /= 2) {
    int apart = half >> args.near_bits ? half * (THREADS >> args.team_bits) : half;
    if (member >= half && member < 2 * half)
      for (int i = 0; i < TOTALS; i++) shared[i][threadIdx.x] = totals[i];
    __syncthreads();
    if (member < half)
      for (int i = 0; i < TOTALS; i++) totals[i] += shared[i][threadIdx.x + apart];
  }
}

/* A pass over terms of type T writes that type, or totals. */
template <typename T>
static __device__ __forceinline__ void store_total(char *at, total_of<T> total, weir_dtype dtype) {
  if (dtype == WEIR_FLOAT64 || dtype == WEIR_INT64)
    *(total_of<T> *)at = total;
  else
    *(T *)at = (T)total;
}

/* A pass over totals may be the second, which writes the type that the first one read. */
template <>
__device__ __forceinline__ void store_total<double>(char *at, double total, weir_dtype dtype) {
  switch (dtype) {
  case WEIR_FLOAT16: *(__half *)at = (__half)total; break;
  case WEIR_BFLOAT16: *(__nv_bfloat16 *)at = (__nv_bfloat16)total; break;
  default: store_total<float>(at, total, dtype);
  }
}

template <>
__device__ __forceinline__ void store_total<int64_t>(char *at, uint64_t total, weir_dtype dtype) {
  store_total<int32_t>(at, total, dtype);
}

template <typename T, sum_style STYLE>
static __global__ void __launch_bounds__(THREADS) sum_kernel(const GRID_CONSTANT sum_args args) {
  constexpr int UNITS = units_of(STYLE);
  constexpr int OUTPUTS = STYLE == OUTPUT_PACKS ? PACK_BYTES / sizeof(T) : 1; /* of a unit */
  int teams = THREADS >> args.team_bits, near = (1 << args.near_bits) - 1,
      thread = (int)threadIdx.x;
  int member = (thread & near) | (thread >> (THREAD_BITS - args.team_bits) & ~near);
  int64_t part = args.parts > 1 ? blockIdx.x / args.groups : 0;
  int64_t group = blockIdx.x - part * args.groups, last = args.units.count - 1;
  int64_t first = group * (teams * UNITS) + (thread >> args.near_bits & (teams - 1));

  int64_t units[UNITS];
  for (int u = 0; u < UNITS; u++) units[u] = first + u * teams < last ? first + u * teams : last;
  offsets at[UNITS];
  locate(args.units, units, at);
  const char *starts[UNITS];
  for (int u = 0; u < UNITS; u++) starts[u] = args.in + at[u].of[WEIR_SRC];
  total_of<T> totals[UNITS * OUTPUTS] = {};
  if (first <= last) add_terms<T, STYLE>(args, part, member, starts, totals);
  join_team(args, member, totals);

  for (int u = 0; u < UNITS; u++) {
    if (member != 0 || first + u * teams > last) return;
    char *out = args.out + part * args.part_stride + at[u].of[WEIR_DST];
    if (OUTPUTS > 1 && args.stores_packs) {
      pack<T, OUTPUTS> rounded;
      for (int i = 0; i < OUTPUTS; i++) rounded.element[i] = (T)totals[i];
      return store(out, rounded);
    }
    for (int i = 0; i < OUTPUTS; i++)
      store_total<T>(out + i * args.out_stride, totals[u + i], args.out_dtype);
  }
}

#endif
