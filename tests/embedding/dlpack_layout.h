/* Compiles, after DLPack's own header, only if weir's declarations agree with it. */
#include <stddef.h>

#include "tensor/dlpack_abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " isn't " #theirs)
#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
  SAME(offsetof(ours, our_field), offsetof(theirs, their_field));                                  \
  SAME(sizeof((ours *)0)->our_field, sizeof((theirs *)0)->their_field)

SAME(WEIR_DL_MAJOR, DLPACK_MAJOR_VERSION);
SAME(WEIR_DL_MINOR, DLPACK_MINOR_VERSION);
SAME(WEIR_DL_READ_ONLY, DLPACK_FLAG_BITMASK_READ_ONLY);
SAME(WEIR_DL_CPU, kDLCPU);
SAME(WEIR_DL_CUDA, kDLCUDA);
SAME(WEIR_DL_PINNED, kDLCUDAHost);
SAME(WEIR_DL_INT, kDLInt);
SAME(WEIR_DL_UINT, kDLUInt);
SAME(WEIR_DL_FLOAT, kDLFloat);
SAME(WEIR_DL_BFLOAT, kDLBfloat);
SAME(WEIR_DL_COMPLEX, kDLComplex);
SAME(WEIR_DL_BOOL, kDLBool);
SAME(WEIR_DL_FLOAT8_E4M3FN, kDLFloat8_e4m3fn);
SAME(WEIR_DL_FLOAT8_E5M2, kDLFloat8_e5m2);

SAME(sizeof(weir_dl_tensor), sizeof(DLTensor));
SAME_FIELD(weir_dl_tensor, data, DLTensor, data);
SAME_FIELD(weir_dl_tensor, device_type, DLTensor, device.device_type);
SAME_FIELD(weir_dl_tensor, device_id, DLTensor, device.device_id);
SAME_FIELD(weir_dl_tensor, ndim, DLTensor, ndim);
SAME_FIELD(weir_dl_tensor, code, DLTensor, dtype.code);
SAME_FIELD(weir_dl_tensor, bits, DLTensor, dtype.bits);
SAME_FIELD(weir_dl_tensor, lanes, DLTensor, dtype.lanes);
SAME_FIELD(weir_dl_tensor, shape, DLTensor, shape);
SAME_FIELD(weir_dl_tensor, strides, DLTensor, strides);
SAME_FIELD(weir_dl_tensor, byte_offset, DLTensor, byte_offset);

SAME(sizeof(weir_dl_versioned), sizeof(DLManagedTensorVersioned));
SAME_FIELD(weir_dl_versioned, major, DLManagedTensorVersioned, version.major);
SAME_FIELD(weir_dl_versioned, minor, DLManagedTensorVersioned, version.minor);
SAME_FIELD(weir_dl_versioned, manager_ctx, DLManagedTensorVersioned, manager_ctx);
SAME_FIELD(weir_dl_versioned, deleter, DLManagedTensorVersioned, deleter);
SAME_FIELD(weir_dl_versioned, flags, DLManagedTensorVersioned, flags);
SAME_FIELD(weir_dl_versioned, dl_tensor, DLManagedTensorVersioned, dl_tensor);

SAME(sizeof(weir_dl_legacy), sizeof(DLManagedTensor));
SAME_FIELD(weir_dl_legacy, dl_tensor, DLManagedTensor, dl_tensor);
SAME_FIELD(weir_dl_legacy, manager_ctx, DLManagedTensor, manager_ctx);
SAME_FIELD(weir_dl_legacy, deleter, DLManagedTensor, deleter);
