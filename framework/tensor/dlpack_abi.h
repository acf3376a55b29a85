/* Declares the structs of DLPack 1.3 from its specification so that embedders need no package.
 * They carry weir's names, so that a test can hold them beside DLPack's own header. */
#ifndef WEIR_FRAMEWORK_TENSOR_DLPACK_ABI_H
#define WEIR_FRAMEWORK_TENSOR_DLPACK_ABI_H

#include <stdint.h>

enum { WEIR_DL_MAJOR = 1, WEIR_DL_MINOR = 3 };
enum { WEIR_DL_CPU = 1, WEIR_DL_CUDA = 2, WEIR_DL_PINNED = 3 };
enum { WEIR_DL_READ_ONLY = 1, WEIR_DL_PADDED = 4 };
enum {
  WEIR_DL_INT = 0,
  WEIR_DL_UINT = 1,
  WEIR_DL_FLOAT = 2,
  WEIR_DL_BFLOAT = 4,
  WEIR_DL_COMPLEX = 5,
  WEIR_DL_BOOL = 6,
  WEIR_DL_FLOAT8_E3M4 = 7,
  WEIR_DL_FLOAT8_E4M3 = 8,
  WEIR_DL_FLOAT8_E4M3B11FNUZ = 9,
  WEIR_DL_FLOAT8_E4M3FN = 10,
  WEIR_DL_FLOAT8_E4M3FNUZ = 11,
  WEIR_DL_FLOAT8_E5M2 = 12,
  WEIR_DL_FLOAT8_E5M2FNUZ = 13,
  WEIR_DL_FLOAT8_E8M0FNU = 14,
  WEIR_DL_FLOAT4_E2M1FN = 17,
};

typedef struct weir_dl_tensor {
  void *data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} weir_dl_tensor;

typedef struct weir_dl_versioned {
  uint32_t major, minor;
  void *manager_ctx;
  void (*deleter)(struct weir_dl_versioned *self);
  uint64_t flags;
  weir_dl_tensor dl_tensor;
} weir_dl_versioned;

typedef struct weir_dl_legacy {
  weir_dl_tensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(struct weir_dl_legacy *self);
} weir_dl_legacy;

#endif
