/* Gives the size and the names of each element type. */
#include "loop.h"

enum { NAMES = 4 };

const uint8_t weir_dtype_widths[WEIR_DTYPE_COUNT] = {
    [WEIR_BOOL] = 1,
    [WEIR_INT8] = 1,
    [WEIR_INT16] = 2,
    [WEIR_INT32] = 4,
    [WEIR_INT64] = 8,
    [WEIR_UINT8] = 1,
    [WEIR_UINT16] = 2,
    [WEIR_UINT32] = 4,
    [WEIR_UINT64] = 8,
    [WEIR_FLOAT16] = 2,
    [WEIR_BFLOAT16] = 2,
    [WEIR_FLOAT32] = 4,
    [WEIR_FLOAT64] = 8,
    [WEIR_FLOAT8_E4M3FN] = 1,
    [WEIR_FLOAT8_E5M2] = 1,
    [WEIR_COMPLEX64] = 8,
    [WEIR_COMPLEX128] = 16,
    [WEIR_FLOAT8_E3M4] = 1,
    [WEIR_FLOAT8_E4M3] = 1,
    [WEIR_FLOAT8_E4M3B11FNUZ] = 1,
    [WEIR_FLOAT8_E4M3FNUZ] = 1,
    [WEIR_FLOAT8_E5M2FNUZ] = 1,
    [WEIR_FLOAT8_E8M0FNU] = 1,
    [WEIR_FLOAT4_E2M1FN] = 1,
    [WEIR_FLOAT4_E2M1FN_X2] = 1,
};

static const char *const names[WEIR_DTYPE_COUNT][NAMES] = {
    [WEIR_DTYPE_NONE] = {"none"},
    [WEIR_BOOL] = {"bool"},
    [WEIR_INT8] = {"int8", "i8"},
    [WEIR_INT16] = {"int16", "i16"},
    [WEIR_INT32] = {"int32", "i32"},
    [WEIR_INT64] = {"int64", "i64"},
    [WEIR_UINT8] = {"uint8", "u8"},
    [WEIR_UINT16] = {"uint16", "u16"},
    [WEIR_UINT32] = {"uint32", "u32"},
    [WEIR_UINT64] = {"uint64", "u64"},
    [WEIR_FLOAT16] = {"float16", "f16", "fp16", "half"},
    [WEIR_BFLOAT16] = {"bfloat16", "bf16"},
    [WEIR_FLOAT32] = {"float32", "f32", "fp32"},
    [WEIR_FLOAT64] = {"float64", "f64", "fp64", "double"},
    [WEIR_FLOAT8_E4M3FN] = {"float8_e4m3fn", "e4m3fn", "e4m3", "f8_e4m3"},
    [WEIR_FLOAT8_E5M2] = {"float8_e5m2", "e5m2", "f8_e5m2"},
    [WEIR_COMPLEX64] = {"complex64", "c64"},
    [WEIR_COMPLEX128] = {"complex128", "c128"},
    [WEIR_FLOAT8_E3M4] = {"float8_e3m4", "e3m4"},
    [WEIR_FLOAT8_E4M3] = {"float8_e4m3"},
    [WEIR_FLOAT8_E4M3B11FNUZ] = {"float8_e4m3b11fnuz", "e4m3b11fnuz"},
    [WEIR_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", "e4m3fnuz"},
    [WEIR_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", "e5m2fnuz"},
    [WEIR_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", "e8m0fnu", "e8m0", "f8_e8m0"},
    [WEIR_FLOAT4_E2M1FN] = {"float4_e2m1fn"},
    [WEIR_FLOAT4_E2M1FN_X2] = {"float4_e2m1fn_x2"},
};

size_t weir_dtype_size(weir_dtype dtype) {
  return (unsigned)dtype < WEIR_DTYPE_COUNT ? weir_dtype_widths[dtype] : 0;
}

const char *weir_dtype_name(weir_dtype dtype) {
  return (unsigned)dtype < WEIR_DTYPE_COUNT ? names[dtype][0] : "unknown";
}

weir_status weir_dtype_parse(const char *text, weir_dtype *out) {
  WEIR_NOT_NULL(text);
  WEIR_NOT_NULL(out);
  char word[24];
  if (!weir_fold(text, word, sizeof word)) word[0] = '\0';
  for (int dtype = WEIR_BOOL; dtype < WEIR_DTYPE_COUNT; dtype++)
    for (int i = 0; i < NAMES && names[dtype][i]; i++)
      if (strcmp(word, names[dtype][i]) == 0) {
        *out = (weir_dtype)dtype;
        return WEIR_OK;
      }
  WEIR_REQUIRE(strcmp(word, "float") != 0 && strcmp(word, "int") != 0,
               "dtype \"%s\" is ambiguous: write %s32 or %s64", word, word, word);
  return WEIR_FAIL(
      WEIR_ERROR_INVALID,
      "unknown dtype \"%.64s\": use bool, int8 to int64, uint8 to uint64, float16, "
      "bfloat16, float32, float64, complex64, complex128, a float8 type such as float8_e4m3fn, "
      "or float4_e2m1fn_x2",
      text);
}
