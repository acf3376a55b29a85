/* DLPack 1.3's capsules and structs, declared from its specification. */
#ifndef WEIR_PYTHON_CAPSULE_H
#define WEIR_PYTHON_CAPSULE_H

#include <stdint.h>

#define VERSIONED_CAPSULE "dltensor_versioned"
#define LEGACY_CAPSULE "dltensor"

enum { DL_MAJOR = 1, DL_MINOR = 3 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_PINNED = 3 };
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

#endif
