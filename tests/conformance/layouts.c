/* Copies between random views, against the reference. All other bytes of a buffer are guards. */
#include "layouts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "choices.h"
#include "reference.h"

TestSuite(layouts, .timeout = TIMEOUT);

enum { GUARD = 64, LARGE = 1 << 20 };

typedef struct layout {
  weir_view view; /* without data */
  int64_t start;  /* the byte of the buffer at which the bounding range starts */
  int64_t span;   /* the elements in that range */
  int64_t origin; /* the one among them at index 0 */
} layout;

typedef struct buffer {
  weir_tensor *tensor;
  char *expected;
  int64_t bytes;
} buffer;

#define ALL_AXES                                                                                   \
  { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 }

static int64_t element_size(const layout *of) { return (int64_t)weir_dtype_size(of->view.dtype); }

static void shuffle(rng *random, int *items, int count) {
  for (int i = 0; i < count; i++) {
    int other = (int)rng_between(random, 0, i), item = items[i];
    items[i] = items[other];
    items[other] = item;
  }
}

/* Thin, round and odd sizes. A large shape has close to `elements`, and a small one any fewer. */
static weir_view random_shape(rng *random, int64_t elements) {
  static const int64_t usual[] = {1, 1, 2, 3, 3, 4, 8, 16, 31, 32, 33, 64, 128, 257};
  bool large = elements >= LARGE;
  weir_view view = {
      .rank = (int)rng_between(random, large, rng_chance(random, 80) ? 4 : WEIR_MAX_RANK)};
  int64_t left = large ? elements : 1 + (elements >> rng_between(random, 0, 8));
  int order[] = ALL_AXES;
  shuffle(random, order, view.rank);
  for (int i = 0; i < view.rank; i++) {
    int64_t size = rng_chance(random, 70) ? usual[rng_between(random, 0, COUNT(usual) - 1)]
                                          : rng_between(random, 1, large ? 2000 : 100);
    if (view.rank > 8) size = 2 + size % 2; /* Otherwise few axes would be longer than 1. */
    if (size > left || (i == view.rank - 1 && (large || rng_chance(random, 50)))) size = left;
    view.shape[order[i]] = size;
    left /= size;
  }
  if (!large && view.rank > 0 && rng_chance(random, 2)) view.shape[order[0]] = 0;
  return view;
}

static layout random_layout(rng *random, weir_view shape, weir_dtype dtype, bool is_source) {
  layout made = {.view = shape, .span = 1};
  made.view.dtype = dtype;
  int order[] = ALL_AXES;
  if (rng_chance(random, 50)) shuffle(random, order, shape.rank);
  int oddity = rng_chance(random, 40) ? 0 : 20;
  int64_t next = 1, growth = 1;
  for (int i = shape.rank - 1; i >= 0; i--) {
    int64_t size = shape.shape[order[i]], stride = next;
    if (growth < 3 && rng_chance(random, oddity)) stride *= ++growth;
    if (next > 2 && rng_chance(random, oddity)) stride += rng_between(random, 1, next < 9 ? 2 : 9);
    if (is_source && rng_chance(random, oddity / 2)) stride = rng_between(random, 0, 1);
    if (stride * size > next) next = stride * size;
    int64_t reach = size > 0 ? stride * (size - 1) : 0;
    bool reversed = rng_chance(random, oddity);
    made.view.strides[order[i]] = reversed ? -stride : stride;
    made.span += reach;
    made.origin += reversed ? reach : 0;
  }
  int64_t unit = rng_chance(random, 25) ? 1 : element_size(&made);
  made.start = GUARD + (rng_chance(random, 40) ? 0 : unit * rng_between(random, 1, 19));
  return made;
}

/* Equal dtypes and the specialised pairs come up as often as all the rest. */
static void random_dtypes(rng *random, weir_dtype *to, weir_dtype *from) {
  static const weir_dtype common[][2] = {
      {WEIR_FLOAT32, WEIR_FLOAT16}, {WEIR_FLOAT32, WEIR_BFLOAT16}, {WEIR_FLOAT32, WEIR_FLOAT64},
      {WEIR_UINT8, WEIR_FLOAT16},   {WEIR_UINT8, WEIR_FLOAT32},    {WEIR_INT64, WEIR_INT32}};
  if (rng_chance(random, 40)) {
    *to = *from = (weir_dtype)rng_between(random, WEIR_BOOL, WEIR_FLOAT8_E3M4);
  } else if (rng_chance(random, 50)) {
    const weir_dtype *pair = common[rng_between(random, 0, COUNT(common) - 1)];
    bool reversed = rng_chance(random, 50);
    *to = pair[!reversed];
    *from = pair[reversed];
  } else {
    *to = (weir_dtype)rng_between(random, WEIR_BOOL, WEIR_FLOAT8_E5M2);
    *from = (weir_dtype)rng_between(random, WEIR_BOOL, WEIR_FLOAT8_E5M2);
  }
}

static int64_t end_of(const layout *of) { return of->start + of->span * element_size(of); }

static buffer new_buffer(rng *random, weir_place place, int64_t bytes) {
  buffer made = {.expected = checked_malloc((size_t)bytes), .bytes = bytes};
  pattern_fill(made.expected, (size_t)bytes, rng_next(random));
  if (place.kind == WEIR_PLACE_CPU && rng_chance(random, 50)) {
    void *data = checked_malloc((size_t)bytes);
    weir_share_options options = {.size = sizeof options, .deleter = free, .owner = data};
    OK(weir_tensor_wrap(data, WEIR_UINT8, SHAPE(bytes), NULL, place, &options, &made.tensor));
  } else {
    made.tensor = new_unallocated(WEIR_UINT8);
  }
  OK(weir_tensor_from_array(made.tensor, made.expected, WEIR_UINT8, SHAPE(bytes), place, NULL));
  return made;
}

static void check_and_free(buffer *checked, const char *role) {
  unsigned char *actual = checked_malloc((size_t)checked->bytes);
  OK(weir_tensor_to_array(checked->tensor, actual, WEIR_UINT8, checked->bytes, NULL));
  const unsigned char *expected = (unsigned char *)checked->expected;
  if (memcmp(actual, expected, (size_t)checked->bytes) != 0)
    for (int64_t i = 0; i < checked->bytes; i++)
      CHECK(actual[i] == expected[i], "byte %" PRId64 " of the %s buffer is 0x%02x, not 0x%02x", i,
            role, actual[i], expected[i]);
  free(actual);
  free(checked->expected);
  RELEASE(checked->tensor);
}

static weir_tensor *new_view(const buffer *in, const layout *of) {
  weir_tensor *bytes = new_slice(in->tensor, 0, of->start, end_of(of), 1), *typed, *view;
  OK(weir_tensor_bitcast(bytes, of->view.dtype, &typed));
  OK(weir_tensor_as_strided(typed, of->view.rank, of->view.shape, of->view.strides, of->origin,
                            &view));
  RELEASE(bytes, typed);
  return view;
}

static weir_view host_view(char *bytes, const layout *of) {
  weir_view view = of->view;
  view.data = bytes + of->start + of->origin * element_size(of);
  return view;
}

typedef struct text {
  char chars[400];
} text;

static text describe(const layout *of, weir_place place) {
  text made;
  int used = snprintf(made.chars, sizeof made.chars, "%s at %s from byte %" PRId64 ", size:stride",
                      weir_dtype_name(of->view.dtype), NAME(place), of->start);
  for (int i = 0; i < of->view.rank; i++)
    used += snprintf(made.chars + used, sizeof made.chars - (size_t)used, " %" PRId64 ":%" PRId64,
                     of->view.shape[i], of->view.strides[i]);
  return made;
}

/* If `indexed`, either side or both are indexed views of a layout that is longer on one axis. */
static void check_one(uint64_t seed, weir_place dst_place, weir_place src_place, int64_t elements,
                      bool indexed) {
  rng random = {seed};
  weir_dtype to, from;
  random_dtypes(&random, &to, &from);
  weir_view shape = random_shape(&random, elements);
  choice choices[2] = {{.axis = -1}, {.axis = -1}};
  if (indexed) random_choices(&random, &shape, choices);
  layout dst = random_layout(&random, choice_pool(&choices[0], shape), to, false);
  layout src = random_layout(&random, choice_pool(&choices[1], shape), from, true);
  bool shared = weir_place_equal(dst_place, src_place) && rng_chance(&random, 30);
  describe_case("seed %" PRIu64 ": %s, indexed on %d <- %s, indexed on %d%s", seed,
                describe(&dst, dst_place).chars, choices[0].axis, describe(&src, src_place).chars,
                choices[1].axis, shared ? ", in one buffer" : "");

  int64_t dst_end = shared && end_of(&src) > end_of(&dst) ? end_of(&src) : end_of(&dst);
  buffer dst_buffer = new_buffer(&random, dst_place, dst_end + GUARD);
  buffer src_buffer = shared ? dst_buffer : new_buffer(&random, src_place, end_of(&src) + GUARD);
  weir_tensor *dst_view = choice_take(&random, &choices[0], new_view(&dst_buffer, &dst));
  weir_tensor *src_view = choice_take(&random, &choices[1], new_view(&src_buffer, &src));
  weir_context *ctx = NULL;
  bool by_source = rng_chance(&random, 50);
  OK(weir_context_default(by_source ? context_place_for(src_place, dst_place)
                                    : context_place_for(dst_place, src_place),
                          &ctx));
  OK(weir_tensor_copy_from(dst_view, src_view, dst_place, ctx));
  RELEASE(dst_view, src_view);

  size_t src_bytes = (size_t)src_buffer.bytes;
  char *before = memcpy(checked_malloc(src_bytes), src_buffer.expected, src_bytes);
  weir_view written = host_view(dst_buffer.expected, &dst), read = host_view(before, &src);
  reference_chosen_copy(&written, &read, choices);
  for (int k = 0; k < 2; k++) free(choices[k].indices);
  free(before);
  check_and_free(&dst_buffer, "destination");
  if (!shared) check_and_free(&src_buffer, "source");
}

void check_random_copies(const weir_place *places, int place_count, uint64_t seed, int cases,
                         int64_t elements) {
  for (int i = 0; i < cases; i++)
    check_one(seed + (uint64_t)i, places[i % place_count], places[i / place_count % place_count],
              elements, false);
}

void check_indexed_copies(const weir_place *places, int place_count, uint64_t seed, int cases,
                          int64_t elements) {
  for (int i = 0; i < cases; i++)
    check_one(seed + (uint64_t)i, places[i % place_count], places[i / place_count % place_count],
              elements, true);
}

static void check_routes(weir_place place, uint64_t seed, int cases_per_route, int64_t elements) {
  weir_place places[MAX_PLACES];
  int count = places_up_to(place, places), routes = count == 1 ? 3 : count * count;
  check_random_copies(places, count, seed, routes * cases_per_route, elements);
}

TestOnCpuAndGpu(layouts, small) { check_routes(place, 100000, 250, 4096); }
TestOnCpuAndGpu(layouts, medium) { check_routes(place, 200000, 30, 300000); }
TestOnCpuAndGpu(layouts, large) { check_routes(place, 300000, 1, 2 * LARGE + 12345); }

static void check_indexed(weir_place place, uint64_t seed, int cases_per_route, int64_t elements) {
  weir_place places[MAX_PLACES];
  int count = places_up_to(place, places), routes = count == 1 ? 6 : count * count;
  check_indexed_copies(places, count, seed, routes * cases_per_route, elements);
}

TestOnCpuAndGpu(layouts, indexed_small) { check_indexed(place, 600000, 200, 4096); }
TestOnCpuAndGpu(layouts, indexed_medium) { check_indexed(place, 700000, 20, 300000); }
TestOnCpuAndGpu(layouts, indexed_large) { check_indexed(place, 800000, 2, LARGE + 12345); }

/* Each of these spans many staging chunks. */
TestOnGpu(layouts, large_pageable_transfers) {
  for (uint64_t i = 0; i < 5; i++) {
    check_one(400000 + i, weir_cuda(0), weir_cpu(), 3 * LARGE + 1, false);
    check_one(500000 + i, weir_cpu(), weir_cuda(0), 3 * LARGE + 1, false);
  }
}
