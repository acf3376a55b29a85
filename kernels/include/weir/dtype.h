/* Element types. */
#ifndef WEIR_DTYPE_H
#define WEIR_DTYPE_H

#include <weir/status.h>

typedef enum weir_dtype {
  WEIR_DTYPE_NONE, /* a tensor without storage that takes its source's dtype */
  WEIR_BOOL,       /* one byte; any nonzero byte reads as true */
  WEIR_INT8,
  WEIR_INT16,
  WEIR_INT32,
  WEIR_INT64,
  WEIR_UINT8,
  WEIR_UINT16,
  WEIR_UINT32,
  WEIR_UINT64,
  WEIR_FLOAT16,
  WEIR_BFLOAT16,
  WEIR_FLOAT32,
  WEIR_FLOAT64,
  WEIR_FLOAT8_E4M3FN,
  WEIR_FLOAT8_E5M2,
  /* The types from here on are moved in any layout, but never converted. */
  WEIR_COMPLEX64,
  WEIR_COMPLEX128,
  WEIR_FLOAT8_E3M4,
  WEIR_FLOAT8_E4M3,
  WEIR_FLOAT8_E4M3B11FNUZ,
  WEIR_FLOAT8_E4M3FNUZ,
  WEIR_FLOAT8_E5M2FNUZ,
  WEIR_FLOAT8_E8M0FNU,
  WEIR_FLOAT4_E2M1FN,    /* one value in the low half of a byte, as ml_dtypes has it */
  WEIR_FLOAT4_E2M1FN_X2, /* two values in a byte, which count as one element, as in PyTorch */
  WEIR_DTYPE_COUNT
} weir_dtype;

/* Bytes per element, or 0 for anything that is no element type. */
WEIR_API size_t weir_dtype_size(weir_dtype dtype);

/* A static name such as "float32". */
WEIR_API const char *weir_dtype_name(weir_dtype dtype);

/* Reads a name in any case, or a short form such as "f32", "fp16", "bf16", "u8" or "half".
 * "float" and "int" are refused, since their width differs between libraries. */
WEIR_API WEIR_MUST_CHECK weir_status weir_dtype_parse(const char *text, weir_dtype *out);

#endif
