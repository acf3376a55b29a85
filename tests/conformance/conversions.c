/* The conversion rules, bit for bit, on every route. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "reference.h"

TestSuite(conversions, .timeout = TIMEOUT);

enum { COLUMNS = 64, MAX_VALUES = 1 << 17 };

typedef struct values {
  weir_dtype dtype;
  size_t size;
  int64_t count;
  char *data;
} values;

static void add(values *list, uint64_t bits) {
  CHECK(list->count < MAX_VALUES);
  memcpy(list->data + (size_t)list->count++ * list->size, &bits, list->size);
}

/* Below `top`: a tie at bit `k`, its neighbours, a tie that rounds up, and one that carries out. */
static void add_ties(values *list, uint64_t head, int top, int k, bool negate) {
  uint64_t bit = (uint64_t)1 << k, mask = ((uint64_t)1 << top) - 1;
  uint64_t tails[] = {bit, bit - 1, bit + 1, 3 * bit, -bit};
  for (int i = 0; i < COUNT(tails); i++) {
    uint64_t bits = head | (tails[i] & mask);
    add(list, negate ? -bits : bits);
  }
}

static void add_float_edges(values *list, int fraction_bits) {
  int sign_bit = 8 * (int)list->size - 1, last = (1 << (sign_bit - fraction_bits)) - 1;
  for (int exponent = 0; exponent <= last; exponent++) {
    bool near_narrower_types = abs(exponent - last / 2) <= 152;
    if (!near_narrower_types && exponent > 1 && exponent < last - 1) continue;
    uint64_t head = (uint64_t)exponent << fraction_bits, sign = (uint64_t)1 << sign_bit;
    add(list, head);
    add(list, head | sign);
    for (int k = 0; k < fraction_bits; k++)
      add_ties(list, (k + exponent) % 2 ? head | sign : head, fraction_bits, k, false);
  }
}

static values telling_values(weir_dtype dtype) {
  size_t size = weir_dtype_size(dtype);
  values list = {dtype, size, 0, checked_malloc(MAX_VALUES * size)};
  if (size <= 2)
    for (uint64_t bits = 0; bits < (uint64_t)1 << (8 * size); bits++) add(&list, bits);
  else if (dtype == WEIR_FLOAT32 || dtype == WEIR_FLOAT64)
    add_float_edges(&list, size == 4 ? 23 : 52);
  else
    for (int top = 0; top < 8 * (int)size; top++)
      for (int k = 0; k <= top; k++) {
        add_ties(&list, (uint64_t)1 << top, top, k, false);
        add_ties(&list, (uint64_t)1 << top, top, k, true);
      }
  while (list.count % COLUMNS != 0) add(&list, 0);
  return list;
}

static uint64_t bits_at(const char *data, int64_t index, size_t size) {
  uint64_t bits = 0;
  memcpy(&bits, data + (size_t)index * size, size);
  return bits;
}

static void check_values(const weir_tensor *tensor, const values *from, const char *expected) {
  weir_dtype dtype = weir_tensor_dtype(tensor);
  size_t size = weir_dtype_size(dtype), bytes = (size_t)from->count * size;
  char *actual = checked_malloc(bytes);
  OK(weir_tensor_to_array(tensor, actual, dtype, from->count, NULL));
  if (memcmp(actual, expected, bytes) != 0)
    for (int64_t i = 0; i < from->count; i++)
      CHECK(bits_at(actual, i, size) == bits_at(expected, i, size),
            "0x%" PRIx64 " gave 0x%" PRIx64 ", not 0x%" PRIx64, bits_at(from->data, i, from->size),
            bits_at(actual, i, size), bits_at(expected, i, size));
  free(actual);
}

/* The values at `place`, by rows or by columns, which take different kernels. */
static weir_tensor *new_source(const values *list, weir_place place, bool by_columns) {
  int64_t rows = list->count / COLUMNS;
  weir_tensor *source = NULL, *columns = NULL;
  if (by_columns) {
    columns = new_tensor(list->dtype, place, SHAPE(COLUMNS, rows));
    OK(weir_tensor_permute(columns, 2, (int[]){1, 0}, &source));
    RELEASE(columns);
  } else {
    source = new_unallocated(list->dtype);
  }
  OK(weir_tensor_from_array(source, list->data, list->dtype, SHAPE(rows, COLUMNS), place, NULL));
  return source;
}

static void convert_on_every_route(const values *list, const weir_place *places, int count) {
  weir_tensor *sources[2 * MAX_PLACES];
  for (int i = 0; i < 2 * count; i++) sources[i] = new_source(list, places[i / 2], i % 2);
  char *expected = checked_malloc((size_t)list->count * sizeof(uint64_t));
  for (weir_dtype to = WEIR_BOOL; to < WEIR_COMPLEX64; to++) {
    for (size_t i = 0; i < (size_t)list->count; i++)
      reference_convert(expected + i * weir_dtype_size(to), to, list->data + i * list->size,
                        list->dtype);
    for (int i = 0; i < 2 * count; i++)
      for (int j = 0; j < count; j++) {
        describe_case("%s at %s, by %s, to %s at %s", weir_dtype_name(list->dtype),
                      NAME(places[i / 2]), i % 2 ? "columns" : "rows", weir_dtype_name(to),
                      NAME(places[j]));
        weir_tensor *dst = new_unallocated(to);
        OK(weir_tensor_copy_from(dst, sources[i], places[j], NULL));
        check_values(dst, list, expected);
        RELEASE(dst);
      }
  }
  free(expected);
  release_tensors(sources, 2 * count);
}

static void convert_types(weir_place place, bool narrow) {
  weir_place places[MAX_PLACES];
  int count = places_up_to(place, places);
  for (weir_dtype from = WEIR_BOOL; from < WEIR_COMPLEX64; from++) {
    if ((weir_dtype_size(from) <= 2) != narrow) continue;
    values list = telling_values(from);
    convert_on_every_route(&list, places, count);
    free(list.data);
  }
}

TestOnCpuAndGpu(conversions, every_narrow_value) { convert_types(place, true); }
TestOnCpuAndGpu(conversions, wide_edge_values) { convert_types(place, false); }

Test(conversions, the_reference_gives_known_values) {
  static const struct {
    weir_dtype from, to;
    uint64_t given, expected;
  } known[] = {
      {WEIR_FLOAT32, WEIR_FLOAT16, 0x477FEFFF, 0x7BFF},          /* just below 65520 */
      {WEIR_FLOAT32, WEIR_FLOAT16, 0x477FF000, 0x7C00},          /* 65520 overflows */
      {WEIR_FLOAT32, WEIR_FLOAT16, 0x33000000, 0x0000},          /* 2^-25 ties to zero */
      {WEIR_FLOAT32, WEIR_FLOAT16, 0xB3000001, 0x8001},          /* and beyond it doesn't */
      {WEIR_FLOAT32, WEIR_BFLOAT16, 0x00018000, 0x0002},         /* a subnormal tie */
      {WEIR_FLOAT64, WEIR_BFLOAT16, 0x3FF0100000000001, 0x3F81}, /* two roundings give 0x3F80 */
      {WEIR_FLOAT32, WEIR_FLOAT8_E4M3FN, 0xFF800000, 0xFE},      /* -infinity gives -448 */
      {WEIR_FLOAT8_E4M3FN, WEIR_INT16, 0x7E, 448},
      {WEIR_FLOAT32, WEIR_FLOAT32, 0xFFA00001, 0xFFA00001},
      {WEIR_FLOAT32, WEIR_INT8, 0xC3480000, 0x80}, /* -200 saturates */
      {WEIR_FLOAT32, WEIR_INT8, 0xBFF00000, 0xFF}, /* -1.875 truncates */
      {WEIR_FLOAT32, WEIR_UINT64, 0x7FC00000, 0},
      {WEIR_FLOAT32, WEIR_BOOL, 0x7FC00000, 1},
      {WEIR_FLOAT32, WEIR_BOOL, 0x80000000, 0},
      {WEIR_INT8, WEIR_UINT32, 0xFE, 0xFFFFFFFE},
      {WEIR_UINT64, WEIR_FLOAT32, UINT64_MAX, 0x5F800000},
      {WEIR_BOOL, WEIR_FLOAT16, 7, 0x3C00},
  };
  for (int i = 0; i < COUNT(known); i++) {
    uint64_t bits = 0;
    reference_convert(&bits, known[i].to, &known[i].given, known[i].from);
    CHECK(bits == known[i].expected, "row %d gave 0x%" PRIx64, i, bits);
  }
}

TestOnCpuAndGpu(conversions, types_that_are_only_moved_are_not_converted) {
  static const weir_dtype pairs[][2] = {{WEIR_COMPLEX64, WEIR_FLOAT32},
                                        {WEIR_FLOAT64, WEIR_COMPLEX128},
                                        {WEIR_COMPLEX128, WEIR_COMPLEX64},
                                        {WEIR_FLOAT32, WEIR_FLOAT8_E8M0FNU},
                                        {WEIR_FLOAT8_E4M3FNUZ, WEIR_FLOAT8_E4M3FN},
                                        {WEIR_FLOAT4_E2M1FN_X2, WEIR_UINT8}};
  for (int i = 0; i < COUNT(pairs); i++) {
    weir_tensor *dst = new_tensor(pairs[i][0], place, SHAPE(9));
    weir_tensor *src = new_tensor(pairs[i][1], weir_cpu(), SHAPE(9));
    write_pattern(dst, 1, NULL);
    FAILS(copy_in_place(dst, src, NULL), WEIR_ERROR_UNSUPPORTED, weir_dtype_name(pairs[i][0]),
          weir_dtype_name(pairs[i][1]));
    CHECK_PATTERN(dst, 1, NULL);
    RELEASE(dst, src);
  }
}
