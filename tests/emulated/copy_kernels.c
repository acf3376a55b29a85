/* The CUDA copy kernels and their planning against an element-by-element copy. Under
 * AddressSanitizer, a read outside the source's bounding range fails too. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "../support/random.h"
#include "base/base.h"
#include "gpu.h"
#include <weir/convert.h>

TestSuite(cuda_kernels, .timeout = 300);

enum { GUARD = 256 };

static weir_status (*on_launch)(const weir_launch *) = emulated_launch;
static int launches[WEIR_KERNEL_COUNT];

static unsigned last_blocks;

static weir_status launch(int device, void *stream, const weir_launch *call) {
  (void)device, (void)stream;
  last_blocks = call->blocks;
  for (int i = 0; i < WEIR_KERNEL_COUNT; i++) launches[i] += call->kernel == weir_cuda_kernels[i];
  return on_launch(call);
}

const weir_driver_table weir_driver = {.launch = launch};

static rng chance;

static int64_t below(int64_t limit) { return rng_between(&chance, 0, limit - 1); }
static bool one_in(int64_t count) { return below(count) == 0; }

/* Random bytes, of which only those from `begin` to `end` may be touched. */
typedef struct region {
  char *bytes;
  int64_t size, begin, end;
} region;

static region region_create(int64_t offset, int64_t used) {
  region r = {NULL, weir_round_up(offset + used + GUARD + GUARD, GUARD), GUARD + offset,
              GUARD + offset + used};
  r.bytes = aligned_alloc(GUARD, (size_t)r.size);
  cr_assert_not_null(r.bytes);
  for (int64_t i = 0; i < r.size; i += 8) memcpy(r.bytes + i, &(uint64_t){rng_next(&chance)}, 8);
  return r;
}

/* Present under AddressSanitizer. NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*) */
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *start, size_t size);

static void forbid_margins(const region *r) {
  if (!__asan_poison_memory_region) return;
  __asan_poison_memory_region(r->bytes, (size_t)r->begin);
  __asan_poison_memory_region(r->bytes + r->end, (size_t)(r->size - r->end));
}

static char *snapshot(const region *r) {
  char *bytes = malloc((size_t)r->size);
  cr_assert_not_null(bytes);
  return memcpy(bytes, r->bytes, (size_t)r->size);
}

/* What a family of random copies looks like. */
typedef struct family {
  int64_t elements;
  int grain;     /* sizes and offsets are multiples of it */
  bool permuted; /* each side has its own order of axes */
  bool sliced;   /* gaps, steps, flips, broadcasts and misaligned elements */
  bool bytes;    /* both sides are uint8 */
  bool indexed;  /* either side or both take one axis's positions in a random order */
} family;

static void choose_shape(weir_loop *loop, family kind) {
  loop->rank = 1 + (int)below(one_in(2) ? 3 : WEIR_MAX_RANK);
  for (int i = 0; i < loop->rank; i++) loop->axis[i].size = i < 2 ? kind.grain : 1;
  for (int64_t count = 1 + below(kind.elements); weir_loop_numel(loop) < count;) {
    int64_t *size = &loop->axis[weir_min(below(loop->rank), below(loop->rank))].size;
    *size += kind.grain * (1 + below(1 + *size / kind.grain / 2));
  }
}

static region place(weir_loop *loop, int operand, family kind) {
  int order[WEIR_MAX_RANK] = {0};
  for (int i = 0; i < loop->rank; i++) {
    int other = kind.permuted ? (int)below(i + 1) : i;
    order[i] = order[other];
    order[other] = i;
  }
  int64_t size = (int64_t)weir_dtype_size(loop->dtype[operand]), next = size, low = 0, high = size;
  int rarity = 2 + loop->rank;
  for (int i = 0; i < loop->rank; i++) {
    weir_axis *axis = &loop->axis[order[i]];
    if (kind.sliced && one_in(rarity)) next *= 2 + below(i == 0 && one_in(4) ? 20 : 2);
    int64_t stride = next;
    next *= axis->size;
    if (kind.sliced && one_in(2)) next += size * kind.grain * below(i == 0 ? 40 : 4);
    if (kind.sliced && one_in(rarity)) stride = -stride;
    if (kind.sliced && operand == WEIR_SRC && one_in(rarity)) stride = size * below(3);
    axis->stride[operand] = stride;
    *(stride < 0 ? &low : &high) += stride * (axis->size - 1);
  }
  region r =
      region_create(below(40) * (kind.sliced && one_in(8) ? 1 : size * kind.grain), high - low);
  loop->data[operand] = r.bytes + r.begin - low;
  return r;
}

static void choose_dtypes(weir_loop *loop) {
#define PAIR(from, to) {to, from},
  static const weir_dtype listed[][2] = {WEIR_CUDA_PAIRS(PAIR)};
  const weir_dtype *pair = listed[below(sizeof listed / sizeof *listed)];
  int64_t way = below(3);
  for (int k = 0; k < 2; k++)
    loop->dtype[k] = way == 0 ? (weir_dtype)(1 + below(WEIR_COMPLEX64 - 1)) : pair[k];
  if (way == 1) loop->dtype[0] = loop->dtype[1] = (weir_dtype)(1 + below(WEIR_DTYPE_COUNT - 1));
}

/* Returns the table of shifts, for the caller to free. Only the source repeats positions. */
static int64_t *index_side(weir_loop *loop, int side) {
  weir_axis *axis = &loop->axis[below(loop->rank)];
  int64_t *table = calloc((size_t)axis->size, sizeof *table);
  cr_assert_not_null(table);
  for (int64_t i = 0; i < axis->size; i++) {
    int64_t other = below(i + 1);
    table[i] = table[other];
    table[other] = side == WEIR_DST ? i : below(axis->size);
  }
  for (int64_t i = 0; i < axis->size; i++) table[i] -= i;
  axis->entry_step[side] = 1;
  loop->shifts[side] = (weir_shifts){table, .unit = axis->stride[side]};
  return table;
}

/* Returns the GPU's copy of a table, for the caller to free. Half of the short ones get none. */
static int64_t *share_table(weir_loop *loop, int side) {
  weir_shifts *shifts = &loop->shifts[side];
  size_t bytes = (size_t)loop->axis[weir_indexed_axis(loop, side)].size * sizeof(int64_t);
  if (bytes <= WEIR_CARRIED_SHIFT_BYTES / 2 && one_in(2)) return NULL;
  int64_t *copy = malloc(bytes);
  cr_assert_not_null(copy);
  shifts->to_gpu = (intptr_t)copy - (intptr_t)shifts->table;
  return memcpy(copy, shifts->table, bytes);
}

static void reference_copy(const weir_loop *loop, int rank, char *dst, const char *src) {
  weir_dtype from = loop->dtype[WEIR_SRC], to = loop->dtype[WEIR_DST];
  if (rank == 0) {
    uint64_t bits[2] = {0};
    memcpy(bits, src, weir_dtype_size(from));
    bits[0] = weir_convert(bits[0], from, to);
    memcpy(dst, bits, weir_dtype_size(to));
    return;
  }
  const weir_axis *axis = &loop->axis[rank - 1];
  for (int64_t i = 0; i < axis->size; i++) {
    int64_t at[2];
    for (int k = 0; k < 2; k++)
      at[k] = (i + (axis->entry_step[k] ? loop->shifts[k].table[i] : 0)) * axis->stride[k];
    reference_copy(loop, rank - 1, dst + at[WEIR_DST], src + at[WEIR_SRC]);
  }
}

/* A random copy, and what its destination should hold afterwards. */
typedef struct trial {
  weir_loop loop;
  region dst, src;
  char *expected;
  int64_t *tables[2], *tables_on_gpu[2];
} trial;

static trial trial_create(family kind) {
  trial made = {0};
  weir_loop *loop = &made.loop;
  choose_dtypes(loop);
  if (kind.bytes) loop->dtype[WEIR_DST] = loop->dtype[WEIR_SRC] = WEIR_UINT8;
  choose_shape(loop, kind);
  made.dst = place(loop, WEIR_DST, kind);
  made.src = place(loop, WEIR_SRC, kind);
  for (int k = 0, sides = kind.indexed ? (int)below(4) : 0; k < 2; k++)
    if (sides >> k & 1) made.tables[k] = index_side(loop, k);
  made.expected = snapshot(&made.dst);
  reference_copy(loop, loop->rank, made.expected + (loop->data[WEIR_DST] - made.dst.bytes),
                 loop->data[WEIR_SRC]);
  for (int k = 0; k < 2; k++)
    if (made.tables[k]) made.tables_on_gpu[k] = share_table(loop, k);
  weir_loop_simplify(loop, WEIR_DST);
  forbid_margins(&made.src);
  return made;
}

static void trial_finish(trial *done, uint64_t seed) {
  cr_assert_eq(memcmp(done->dst.bytes, done->expected, (size_t)done->dst.size), 0, "seed %d",
               (int)seed);
  free(done->expected);
  for (int k = 0; k < 2; k++) {
    free(done->tables[k]);
    free(done->tables_on_gpu[k]);
  }
  free(done->dst.bytes);
  free(done->src.bytes);
}

static void check_copy(uint64_t seed, family kind) {
  chance.state = seed;
  trial one = trial_create(kind);
  weir_launch_target target = {.multiprocessors = one_in(2) ? 1 : 132};
  cr_assert_eq(weir_cuda_copy(&target, &one.loop, one_in(2) ? -1 : (int)below(2)), WEIR_OK,
               "seed %d", (int)seed);
  trial_finish(&one, seed);
}

static void check_copies(int count, family kind) {
  for (int seed = 0; seed < count; seed++) check_copy((uint64_t)seed, kind);
}

Test(cuda_kernels, small_views) {
  check_copies(1000, (family){.elements = 500, .grain = 1, .permuted = true, .sliced = true});
  cr_assert_gt(launches[WEIR_KERNEL_DIRECT], 500);
}

Test(cuda_kernels, aligned_rows) {
  check_copies(300, (family){.elements = 20000, .grain = 16});
  cr_assert_gt(launches[WEIR_KERNEL_DIRECT], 150);
}

Test(cuda_kernels, rows_with_gaps) {
  check_copies(300, (family){.elements = 20000, .grain = 1, .sliced = true});
  check_copies(200, (family){.elements = 20000, .grain = 8, .sliced = true});
  cr_assert_gt(launches[WEIR_KERNEL_TILED], 200);
}

Test(cuda_kernels, dense_permutations) {
  check_copies(200, (family){.elements = 100000, .grain = 1, .permuted = true});
  check_copies(100, (family){.elements = 100000, .grain = 16, .permuted = true});
  cr_assert_gt(launches[WEIR_KERNEL_TILED], 200);
  check_copies(100, (family){.elements = 100000, .grain = 32, .permuted = true});
}

Test(cuda_kernels, sliced_permutations) {
  check_copies(500, (family){.elements = 30000, .grain = 1, .permuted = true, .sliced = true});
  cr_assert_gt(launches[WEIR_KERNEL_TILED], 300);
}

Test(cuda_kernels, many_whole_tiles) {
  check_copies(16, (family){.elements = 1000000, .grain = 1, .permuted = true});
}

Test(cuda_kernels, indexed_views) {
  check_copies(
      800,
      (family){.elements = 5000, .grain = 1, .permuted = true, .sliced = true, .indexed = true});
  check_copies(300, (family){.elements = 20000, .grain = 16, .indexed = true});
  cr_assert_gt(launches[WEIR_KERNEL_INDEXED_LIST], 500);
}

Test(cuda_kernels, a_launch_carries_the_longest_table) {
  enum { ROWS = WEIR_CARRIED_SHIFT_BYTES / sizeof(int64_t) };
  int64_t table[ROWS], dst[ROWS] = {0}, src[ROWS];
  for (int i = 0; i < ROWS; i++) {
    src[i] = i;
    table[i] = i * 7 % ROWS - i;
  }
  weir_loop loop = {.data = {(char *)dst, (char *)src},
                    .dtype = {WEIR_INT64, WEIR_INT64},
                    .rank = 1,
                    .shifts[WEIR_SRC] = {table, .unit = 8},
                    .axis = {{ROWS, {8, 8}, {0, 1}}}};
  cr_assert_eq(weir_cuda_copy(&(weir_launch_target){.multiprocessors = 1}, &loop, -1), WEIR_OK);
  for (int i = 0; i < ROWS; i++) cr_assert_eq(dst[i], i * 7 % ROWS);
}

/* Where the next part of a huge flat copy must start. */
static char *next_part[2];

static weir_status follow_parts(const weir_launch *call) {
  cr_assert_eq(call->kernel, weir_cuda_kernels[WEIR_KERNEL_DIRECT]);
  const weir_direct_args *args = call->argument;
  cr_assert_leq(args->count, INT32_MAX);
  for (int k = 0; k < 2; k++) {
    cr_assert_eq(args->data[k], next_part[k]);
    next_part[k] += args->count * args->walk.axis[0].stride[k];
  }
  return WEIR_OK;
}

Test(cuda_kernels, huge_copies_are_cut_into_parts) {
  static char memory[2];
  weir_loop loop = {.data = {memory, memory + 1},
                    .dtype = {WEIR_UINT8, WEIR_UINT8},
                    .rank = 1,
                    .axis = {{((int64_t)5 << 31) + 7, .stride = {2, 0}}}};
  memcpy(next_part, loop.data, sizeof next_part);
  on_launch = follow_parts;
  cr_assert_eq(weir_cuda_copy(&(weir_launch_target){.multiprocessors = 1}, &loop, -1), WEIR_OK);
  cr_assert_eq((uintptr_t)next_part[WEIR_DST] - (uintptr_t)memory, 2 * (uint64_t)loop.axis[0].size);
}

static uint64_t listed_steps;

static weir_status count_steps(const weir_launch *call) {
  const WEIR_LIST_ARGS(WEIR_SHORT_LIST) *list = call->argument;
  for (int i = 0; i < list->count; i++) {
    cr_assert_leq(list->items[i].count, INT32_MAX / 2);
    listed_steps += list->items[i].count;
  }
  return WEIR_OK;
}

Test(cuda_kernels, huge_indexed_copies_are_cut_into_parts) {
  static char memory[2];
  static const int64_t table[] = {2, -1, -1};
  int64_t rows = ((int64_t)1 << 31) + 5;
  weir_loop loop = {.data = {memory, memory + 1},
                    .dtype = {WEIR_UINT8, WEIR_UINT8},
                    .rank = 2,
                    .shifts[WEIR_SRC] = {table, .unit = 1},
                    .axis = {{3, {1, 1}, {0, 1}}, {rows, .stride = {3, 3}}}};
  on_launch = count_steps;
  cr_assert_eq(weir_cuda_copy(&(weir_launch_target){.multiprocessors = 1}, &loop, -1), WEIR_OK);
  cr_assert_eq(listed_steps, 3 * (uint64_t)rows);
}

typedef struct series {
  trial *next, *end;
} series;

static bool next_trial(void *state, weir_loop *loop) {
  series *self = state;
  if (self->next == self->end) return false;
  *loop = self->next++->loop;
  return true;
}

/* Returns the number of launches that it took. */
static int check_list(int count, family kind, int pinned) {
  chance.state = (uint64_t)count;
  trial *trials = calloc((size_t)count + 1, sizeof *trials);
  cr_assert_not_null(trials);
  for (int i = 0; i < count; i++) trials[i] = trial_create(kind);
  memset(launches, 0, sizeof launches);
  weir_launch_target target = {.multiprocessors = 132};
  cr_assert_eq(weir_cuda_copy_many(&target, next_trial, &(series){trials, trials + count}, pinned,
                                   count % 2),
               WEIR_OK);
  for (int i = 0; i < count; i++) trial_finish(&trials[i], (uint64_t)count);
  free(trials);
  int total = 0;
  for (int i = 0; i < WEIR_KERNEL_COUNT; i++) total += launches[i];
  return total;
}

Test(cuda_kernels, lists_of_byte_runs) {
  family runs = {.elements = 10000, .grain = 1, .bytes = true};
  cr_assert_eq(check_list(0, runs, -1), 0);
  for (int count = 1; count < 200; count += count < 10 ? 1 : 13)
    cr_assert_eq(check_list(count, runs, count % 3 - 1), 1);
  runs.elements = 40;
  for (int count = WEIR_SHORT_LIST - 12; count < WEIR_SHORT_LIST + 2; count++)
    cr_assert_eq(check_list(count, runs, -1), 1);
  cr_assert_eq(check_list(2500, runs, -1), 3);
  cr_assert_gt(launches[WEIR_KERNEL_LONG_LIST], 0);
}

Test(cuda_kernels, lists_of_any_layouts) {
  family any = {.elements = 6000, .grain = 1, .permuted = true, .sliced = true};
  cr_assert_leq(check_list(400, any, -1), 10);
  cr_assert_eq(check_list(60, (family){.elements = 20000, .grain = 16}, -1), 1);
  for (int pinned = 0; pinned < 2; pinned++)
    cr_assert_leq(check_list(100 + pinned, any, pinned), 10);
  any.elements = 100000;
  for (int pinned = 0; pinned < 2; pinned++) check_list(20 + pinned, any, pinned);
  cr_assert_gt(launches[WEIR_KERNEL_TILED], 0);
}

Test(cuda_kernels, lists_mix_indexed_and_plain_copies) {
  family any = {.elements = 6000, .grain = 1, .permuted = true, .sliced = true, .indexed = true};
  cr_assert_leq(check_list(400, any, -1), 40);
  for (int pinned = 0; pinned < 2; pinned++) check_list(100 + pinned, any, pinned);
  cr_assert_gt(launches[WEIR_KERNEL_INDEXED_LIST], 0);
}

Test(cuda_kernels, a_list_across_the_link_takes_few_blocks) {
  family rows = {.elements = 1000000, .grain = 16, .bytes = true};
  cr_assert_eq(check_list(8, rows, -1), 1);
  cr_assert_gt(last_blocks, 100);
  cr_assert_eq(check_list(8, rows, WEIR_SRC), 1);
  cr_assert_leq(last_blocks, 20);
}
