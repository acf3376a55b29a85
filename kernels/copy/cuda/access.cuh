/* Holds the memory accesses and the index arithmetic that the copy kernels share. */
#pragma once

#include <string.h>
#include <type_traits>

extern "C" {
#include "arguments.h"
}

struct alignas(WEIR_CUDA_VECTOR) vector {
  uint32_t word[4];
};

/* A unit is the type that moves `size` aligned bytes in one access. */
template <int size>
using unit = std::conditional_t<
    size == 1, uint8_t,
    std::conditional_t<
        size == 2, uint16_t,
        std::conditional_t<size == 4, uint32_t, std::conditional_t<size == 8, uint64_t, vector>>>>;

template <class T> DEVICE T load(const char *address) { return *(const T *)address; }
template <class T> DEVICE void store(char *address, T value) { *(T *)address = value; }

template <class To, class From> DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/* Calls `use` with a value of the unit of 1, 2, 4 or 8 bytes. */
template <class Use> DEVICE void with_unit(int size, Use use) {
  if (size == 1)
    use(uint8_t());
  else if (size == 2)
    use(uint16_t());
  else if (size == 4)
    use(uint32_t());
  else
    use(uint64_t());
}

DEVICE int misalignment(const char *address, int boundary = WEIR_CUDA_VECTOR) {
  return (int)(uintptr_t)address & (boundary - 1);
}

/* Takes the lowest digit, in base `divisor`, off `index`. */
DEVICE uint32_t take_digit(uint32_t &index, const weir_divisor &divisor) {
  uint32_t whole = index;
  index = (multiply_high(whole, divisor.multiplier) + whole) >> divisor.shift;
  return whole - index * divisor.value;
}

/* Brings an aligned vector into shared memory by the next barrier, without reading outside the
 * source. Across a link, asynchronous fetches reach only half the speed of ordinary loads. */
DEVICE void fetch_within(char *shared, const char *global, const weir_source &source) {
  if (global >= source.begin && global <= source.end - WEIR_CUDA_VECTOR)
    return source.remote ? store(shared, load<vector>(global)) : fetch(shared, global);
  int first = global < source.begin ? (int)(source.begin - global) : 0;
  int last =
      source.end - global < WEIR_CUDA_VECTOR ? (int)(source.end - global) : (int)WEIR_CUDA_VECTOR;
  vector part = {};
#pragma unroll
  for (int i = 0; i < WEIR_CUDA_VECTOR; i++)
    if (i >= first && i < last)
      part.word[i / 4] |= (uint32_t)load<uint8_t>(global + i) << i % 4 * 8;
  store(shared, part);
}

/* The bytes of a run that can lie outside its aligned vectors are the first and the last 16. Gives
 * the offset of the `nth` of those. */
DEVICE int edge_offset(int nth, int run) {
  int middle = run - 2 * WEIR_CUDA_VECTOR;
  return nth >= WEIR_CUDA_VECTOR && middle > 0 ? nth + middle : nth;
}

DEVICE bool holds_vector(int run, int offset) {
  return offset >= 0 && offset <= run - WEIR_CUDA_VECTOR;
}
