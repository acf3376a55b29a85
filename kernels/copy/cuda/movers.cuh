/* A mover reads elements of one dtype and writes them as another. `read` and `write` are apart so
 * that a kernel can have `batch` reads in flight. */
#pragma once

#include "access.cuh"
#include <weir/convert.h>

template <weir_dtype dtype>
constexpr int size_of =
    dtype == WEIR_UINT8                                                       ? 1
    : dtype == WEIR_UINT16 || dtype == WEIR_FLOAT16 || dtype == WEIR_BFLOAT16 ? 2
    : dtype == WEIR_UINT32 || dtype == WEIR_INT32 || dtype == WEIR_FLOAT32    ? 4
    : dtype == WEIR_COMPLEX128                                                ? 16
                                                                              : 8;

template <weir_dtype dtype> using bits_of = unit<size_of<dtype>>;

/* Returns the exact value, as a float or a double. */
template <weir_dtype dtype> DEVICE auto decode(bits_of<dtype> bits) {
  if constexpr (dtype == WEIR_FLOAT64) return bit_cast<double>(bits);
  if constexpr (dtype == WEIR_FLOAT32) return bit_cast<float>(bits);
  if constexpr (dtype == WEIR_BFLOAT16) return bit_cast<float>((uint32_t)bits << 16);
  if constexpr (dtype == WEIR_FLOAT16) return from_float16(bits);
  if constexpr (dtype == WEIR_UINT8) return (float)bits;
}

template <weir_dtype dtype, class Real> DEVICE bits_of<dtype> encode(Real value) {
  if constexpr (dtype == WEIR_FLOAT64) return bit_cast<uint64_t>((double)value);
  if constexpr (dtype == WEIR_FLOAT32) return bit_cast<uint32_t>((float)value);
  if constexpr (dtype == WEIR_BFLOAT16) return to_bfloat16(value);
  if constexpr (dtype == WEIR_FLOAT16) return to_float16(value);
}

/* Does what weir_convert does for a listed pair, with the hardware's instructions. */
template <weir_dtype from, weir_dtype to> DEVICE bits_of<to> convert(bits_of<from> bits) {
  if constexpr (from == to) {
    return bits;
  } else if constexpr (from == WEIR_INT32 || from == WEIR_INT64) {
    return (bits_of<to>)(int32_t)bits;
  } else {
    auto value = decode<from>(bits);
    return value != value ? (bits_of<to>)weir_float_nan(to) : encode<to>(value);
  }
}

/* Moves `count` adjacent elements of a listed pair at a time. */
template <weir_dtype from, weir_dtype to, int count = 1> struct pair_mover {
  static constexpr int batch = WEIR_DIRECT_BATCH;
  static constexpr int wider = size_of<from> > size_of<to> ? size_of<from> : size_of<to>;
  using packed = pair_mover<from, to, from == to ? 1 : WEIR_CUDA_VECTOR / wider>;
  using value = unit<count * size_of<from>>;

  DEVICE value read(const weir_element &, const char *src) { return load<value>(src); }

  DEVICE void write(const weir_element &, char *dst, value bits) {
    struct sources {
      bits_of<from> at[count];
    } in = bit_cast<sources>(bits);
    struct {
      bits_of<to> at[count];
    } out;
#pragma unroll
    for (int i = 0; i < count; i++) out.at[i] = convert<from, to>(in.at[i]);
    store(dst, bit_cast<unit<sizeof out>>(out));
  }
};

/* Calls `use` with a dtype from `first` to `last`, as a constant. */
template <int first = WEIR_BOOL, int last = WEIR_COMPLEX64 - 1, class Use>
DEVICE void with_dtype(weir_dtype dtype, Use use) {
  constexpr int middle = (first + last) / 2;
  if constexpr (first == last)
    use(std::integral_constant<weir_dtype, (weir_dtype)first>());
  else if (dtype <= middle)
    with_dtype<first, middle>(dtype, use);
  else
    with_dtype<middle + 1, last>(dtype, use);
}

/* Converts between different dtypes. Each half is compiled for its own dtype, which saves 40%. */
DEVICE uint64_t convert_any(uint64_t bits, weir_dtype from, weir_dtype to) {
  weir_number number = {};
  bool from_float = false;
  with_dtype(from, [&](auto constant) {
    constexpr weir_dtype dtype = decltype(constant)::value;
    from_float = weir_format_of(dtype).fraction > 0;
    number = from_float ? weir_decode_float(bits, dtype) : weir_decode_integer(bits, dtype);
  });
  with_dtype(to, [&](auto constant) {
    constexpr weir_dtype dtype = decltype(constant)::value;
    if (dtype == WEIR_BOOL)
      bits = number.magnitude != 0;
    else if (weir_format_of(dtype).fraction > 0)
      bits = weir_encode_float(number, dtype);
    else
      bits = weir_encode_integer(number, dtype, from_float);
  });
  return bits;
}

/* Converts any pair, at any address. */
struct general_mover {
  static constexpr int batch = 1;
  using packed = general_mover;
  using value = uint64_t;

  DEVICE value read(const weir_element &element, const char *src) {
    value bits = 0;
    if (element.aligned) {
      with_unit(element.size[WEIR_SRC], [&](auto type) { bits = load<decltype(type)>(src); });
    } else {
#pragma unroll 1
      for (int i = 0; i < element.size[WEIR_SRC]; i++)
        bits |= (value)load<uint8_t>(src + i) << 8 * i;
    }
    return bits;
  }

  DEVICE void write(const weir_element &element, char *dst, value bits) {
    bits = convert_any(bits, element.dtype[WEIR_SRC], element.dtype[WEIR_DST]);
    if (element.aligned) {
      with_unit(element.size[WEIR_DST], [&](auto type) { store(dst, (decltype(type))bits); });
    } else {
#pragma unroll 1
      for (int i = 0; i < element.size[WEIR_DST]; i++) store(dst + i, (uint8_t)(bits >> 8 * i));
    }
  }
};

/* Calls `use` with the element's mover. Branching here, and not between kernels, leaves few kernels
 * to load and one copy of the code around the call. */
template <class Use> DEVICE void with_mover(const weir_element &element, Use use) {
#define CASE(from, to)                                                                             \
  case WEIR_CUDA_PAIR(from, to): return use(pair_mover<from, to>());
  switch (element.pair) {
    WEIR_CUDA_PAIRS(CASE)
  default: return use(general_mover());
  }
#undef CASE
}
