/* Tests the CPU copy kernels on random layouts. */
#include "copy/copy_kernels.h"
#include "copy/cpu/isa.h"
#include "random.h"
#include <weir/convert.h>

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GUARD_BYTES 128L

/* A view whose data is `origin` bytes into a bounding range of `bytes`. */
typedef struct layout {
  weir_view view;
  int64_t origin, bytes;
} layout;

static void shuffle_axes(int *order, int rank, rng *random) {
  for (int i = 0; i < rank; i++) {
    int other = (int)rng_between(random, 0, i);
    order[i] = i;
    order[i] = order[other];
    order[other] = i;
  }
}

/* Thin axes, and long ones that share what is left of about `count` elements. */
static weir_view random_shape(int64_t count, rng *random) {
  weir_view view = {.rank =
                        1 + (int)rng_between(random, 0, rng_between(random, 0, WEIR_MAX_RANK - 1))};
  for (int i = 0; i < view.rank; i++) view.shape[i] = 1;
  for (int64_t now = 1; now < count;) {
    int64_t *size = &view.shape[rng_between(random, 0, view.rank - 1)];
    int64_t grown = *size + 1 + rng_between(random, 0, *size - 1);
    now = now / *size * grown;
    *size = grown;
  }
  int thin = (int)rng_between(random, 0, view.rank - 1),
      other = (int)rng_between(random, 0, view.rank - 1);
  if (thin != other && rng_between(random, 0, 1)) {
    int64_t size = 2 + rng_between(random, 0, 3);
    view.shape[other] = view.shape[other] * view.shape[thin] / size + 1;
    view.shape[thin] = size;
  }
  return view;
}

static layout random_layout(weir_view view, weir_dtype dtype, bool may_repeat, rng *random) {
  int order[WEIR_MAX_RANK];
  shuffle_axes(order, view.rank, random);
  int64_t size = (int64_t)weir_dtype_size(dtype), next = 1, odds = 2L * view.rank + 1;
  layout out = {view, 0, size};
  out.view.dtype = dtype;
  for (int i = 0; i < view.rank; i++) {
    int64_t extent = view.shape[order[i]];
    if (rng_between(random, 0, odds - 1) == 0)
      next += 1 + rng_between(random, 0, 1); /* a step, or padding */
    int64_t stride = may_repeat && rng_between(random, 0, 2 * odds - 1) == 0 ? 0 : next;
    bool reversed = rng_between(random, 0, odds - 1) == 0;
    out.view.strides[order[i]] = reversed ? -stride : stride;
    out.bytes += (extent - 1) * stride * size;
    if (reversed) out.origin += (extent - 1) * stride * size;
    if (stride != 0) next *= extent;
  }
  return out;
}

static void copy_each(const weir_view *dst, const weir_view *src, int axis, char *out,
                      const char *in) {
  int64_t to_size = (int64_t)weir_dtype_size(dst->dtype),
          from_size = (int64_t)weir_dtype_size(src->dtype);
  if (axis == dst->rank) {
    uint64_t bits[2] = {0};
    memcpy(bits, in, from_size);
    bits[0] = weir_convert(bits[0], src->dtype, dst->dtype);
    memcpy(out, bits, to_size);
    return;
  }
  for (int64_t i = 0; i < dst->shape[axis]; i++)
    copy_each(dst, src, axis + 1, out + i * dst->strides[axis] * to_size,
              in + i * src->strides[axis] * from_size);
}

/* Copies with every variant, and in parallel. Faults follow a read outside the source's range. */
static void check_copy(layout dst, layout src, uint64_t seed) {
  rng random = {seed};
  int64_t page = sysconf(_SC_PAGESIZE), room = weir_round_up(src.bytes + 1, page);
  char *mapping = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cr_assert(mapping != MAP_FAILED && mprotect(mapping + page, room, PROT_READ | PROT_WRITE) == 0);
  for (int64_t at = 0; at < room; at += 8)
    memcpy(mapping + page + at, &(uint64_t){rng_next(&random)}, 8);
  const int64_t starts[] = {0, room - src.bytes, 1};
  src.view.data = mapping + page + starts[seed % 3] + src.origin;

  int64_t bytes = dst.bytes + 2 * GUARD_BYTES;
  int64_t start = dst.origin + GUARD_BYTES -
                  (seed % 4 ? 16 * rng_between(&random, 0, 3) : rng_between(&random, 0, 63));
  char *expected = malloc(2 * bytes + GUARD_BYTES);
  cr_assert_not_null(expected);
  char *got = expected + weir_round_up(bytes, GUARD_BYTES);
  memset(expected, 0xa5, bytes);
  copy_each(&dst.view, &src.view, 0, expected + start, src.view.data);

  weir_loop loop;
  dst.view.data = got + start;
  weir_loop_init(&loop, (const weir_view *[]){&dst.view, &src.view}, 2);
  for (const weir_isa *const *isa = weir_isas; *isa && (*isa)->is_supported(); isa++)
    for (int stores = WEIR_STORES_CACHED; stores <= WEIR_STORES_DEMOTED; stores++) {
      memset(got, 0xa5, bytes);
      weir_cpu_copy_with(*isa, &loop, (weir_stores)stores);
      cr_assert(memcmp(got, expected, bytes) == 0, "%s, seed %" PRIu64, (*isa)->name, seed);
    }
  memset(got, 0xa5, bytes);
  weir_cpu_copy_parallel(&loop);
  cr_assert(memcmp(got, expected, bytes) == 0, "parallel, seed %" PRIu64, seed);
  free(expected);
  munmap(mapping, room + 2 * page);
}

/* Copies from `least` to `most` bytes, with as many small ones as large. */
static void check_random_copies(int copies, int64_t least, int64_t most) {
  for (int i = 0; i < copies; i++) {
    uint64_t seed = least + i;
    rng random = {seed};
    weir_dtype from = (weir_dtype)(WEIR_BOOL + rng_between(&random, 0, WEIR_DTYPE_COUNT - 2)),
               to = from;
    if (from < WEIR_COMPLEX64 && rng_between(&random, 0, 1))
      to = (weir_dtype)(WEIR_BOOL + rng_between(&random, 0, WEIR_COMPLEX64 - 2));
    int64_t bytes =
        least + (rng_between(&random, 0, most - least - 1) >> rng_between(&random, 0, 5));
    int64_t size = weir_max((int64_t)weir_dtype_size(from), (int64_t)weir_dtype_size(to));
    weir_view shape = random_shape(bytes / size, &random);
    layout dst = random_layout(shape, to, false, &random);
    check_copy(dst, random_layout(shape, from, true, &random), seed);
  }
}

Test(cpu_copy, small_layouts) { check_random_copies(1500, 1, 8 * WEIR_KIB); }

Test(cpu_copy, layouts_of_several_tiles) {
  check_random_copies(300, 16 * WEIR_KIB, 256 * WEIR_KIB);
}

Test(cpu_copy, layouts_shared_among_threads) { check_random_copies(12, WEIR_MIB, 2 * WEIR_MIB); }

Test(cpu_copy, strides_beyond_32_bits) {
  const int64_t pitch = ((int64_t)1 << 32) + 1, width = 200;
  char *far = mmap(NULL, 2 * pitch, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  cr_assert(far != MAP_FAILED);
  char pairs[400], back[400] = {0};
  for (int i = 0; i < 2 * width; i++) pairs[i] = (char)(i % 127);
  weir_loop out = {{far, pairs},
                   {WEIR_INT8, WEIR_INT8},
                   2,
                   .axis = {{width, .stride = {1, 2}}, {2, .stride = {pitch, 1}}}};
  weir_loop in = {{back, far},
                  {WEIR_INT8, WEIR_INT8},
                  2,
                  .axis = {{2, .stride = {1, pitch}}, {width, .stride = {2, 1}}}};
  weir_cpu_copy(&out, WEIR_STORES_CACHED);
  weir_cpu_copy(&in, WEIR_STORES_CACHED);
  cr_assert_eq(far[pitch + 3], 7);
  cr_assert_arr_eq(back, pairs, sizeof pairs);
  munmap(far, 2 * pitch);
}

/* The destination follows a page that can't be touched, since demoting names lines before it. */
static void check_gather(int64_t rows, int64_t width, rng *random) {
  enum { TABLE_ROWS = 97 };
  int64_t page = sysconf(_SC_PAGESIZE), bytes = rows * width, room = bytes + GUARD_BYTES;
  char *mapping = mmap(NULL, page + room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cr_assert(mapping != MAP_FAILED && mprotect(mapping + page, room, PROT_READ | PROT_WRITE) == 0);
  char *got = mapping + page, *table = malloc(TABLE_ROWS * width), *expected = calloc(room, 1);
  int64_t *shifts = malloc(rows * sizeof *shifts);
  cr_assert(table && expected && shifts);
  for (int64_t i = 0; i < TABLE_ROWS * width; i++) table[i] = (char)rng_next(random);
  for (int64_t i = 0, row = 0; i < rows; i++) {
    bool continues = row + 1 < TABLE_ROWS && rng_between(random, 0, 3) == 0;
    row = continues ? row + 1 : rng_between(random, 0, TABLE_ROWS - 1);
    shifts[i] = row - i;
    memcpy(expected + i * width, table + row * width, width);
  }
  weir_loop loop = {{got, table},
                    {WEIR_INT8, WEIR_INT8},
                    2,
                    .shifts[WEIR_SRC] = {shifts, .unit = width},
                    .axis = {{width, .stride = {1, 1}},
                             {rows, .stride = {width, width}, .entry_step[WEIR_SRC] = 1}}};
  for (const weir_isa *const *isa = weir_isas; *isa && (*isa)->is_supported(); isa++)
    for (int stores = WEIR_STORES_CACHED; stores <= WEIR_STORES_DEMOTED; stores++) {
      memset(got, 0, room);
      weir_cpu_copy_with(*isa, &loop, (weir_stores)stores);
      cr_assert(memcmp(got, expected, room) == 0, "%s, stores %d, %" PRId64 " rows of %" PRId64,
                (*isa)->name, stores, rows, width);
    }
  free(shifts);
  free(expected);
  free(table);
  munmap(mapping, page + room);
}

Test(cpu_copy, gathered_rows_with_every_kind_of_store) {
  const int64_t counts[] = {2, 33, 512, 1100}, widths[] = {12, 64, 256, 400, 512, 2049, 4160};
  rng random = {1};
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
    for (size_t j = 0; j < sizeof widths / sizeof *widths; j++)
      check_gather(counts[i], widths[j], &random);
}

Test(cpu_isa, the_widest_is_the_default) {
  unsetenv("WEIR_CPU_ISA");
  const weir_isa *const *isa = weir_isas;
  while (isa[1] && isa[1]->is_supported()) isa++;
  cr_assert_eq(weir_isa_chosen(), *isa);
}

Test(cpu_isa, the_setting_caps_it) {
  setenv("WEIR_CPU_ISA", " AVX2 ", 1);
  cr_assert_eq(weir_cpu_check(), WEIR_OK);
  cr_assert_str_eq(weir_isa_chosen()->name,
                   weir_isas[1] && weir_isas[1]->is_supported() ? "avx2" : "scalar");
}

Test(cpu_isa, an_unknown_setting_is_named_until_it_is_corrected) {
  setenv("WEIR_CPU_ISA", "sse9", 1);
  for (int i = 0; i < 2; i++) cr_assert_eq(weir_cpu_check(), WEIR_ERROR_INVALID);
  cr_assert_not_null(strstr(weir_last_error(), "sse9"));
  setenv("WEIR_CPU_ISA", "scalar", 1);
  cr_assert_eq(weir_cpu_check(), WEIR_OK);
  cr_assert_str_eq(weir_isa_chosen()->name, "scalar");
}
