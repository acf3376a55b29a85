/* DLPack 1.3's capsules, structs and exchange table, declared from its specification. */
#ifndef WEIR_PYTHON_DLPACK_H
#define WEIR_PYTHON_DLPACK_H

#include <stdint.h>

#define VERSIONED_CAPSULE "dltensor_versioned"
#define LEGACY_CAPSULE "dltensor"
#define EXCHANGE_CAPSULE "dlpack_exchange_api"

enum { DL_MAJOR = 1, DL_MINOR = 3 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_PINNED = 3 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
enum {
  DL_FLOAT8_E4M3FN = 10,
  DL_FLOAT8_E4M3FNUZ,
  DL_FLOAT8_E5M2,
  DL_FLOAT8_E5M2FNUZ,
  DL_FLOAT8_E8M0FNU,
  DL_FLOAT4_E2M1FN = 17
};
enum { DL_IS_COPIED = 2 };
enum { DL_NO_STREAM = -1, DL_LEGACY_STREAM = 1 };

typedef struct dl_tensor {
  void *data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} dl_tensor;

typedef struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  dl_tensor tensor;
} dl_versioned;

typedef struct DLManagedTensor {
  dl_tensor tensor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensor *self);
} dl_legacy;

/* A library's C functions for its array type. They order no streams. Each returns 0, or else sets
 * a Python exception. Only the version and `older` can be read in a table of another version. */
typedef struct dl_exchange {
  uint32_t major, minor;
  struct dl_exchange *older;
  void (*allocate)(void); /* weir doesn't call it */
  int (*export_array)(void *array, dl_versioned **out);
  int (*import_array)(dl_versioned *managed, void **array);
  int (*describe_array)(void *array, dl_tensor *out); /* lends the description; may be NULL */
  int (*current_stream)(int32_t device_type, int32_t device_id, void **cuda_stream);
} dl_exchange;

#endif
