/* DLPack 1.x import and export, without copying. Include DLPack's own header for the structs. */
#ifndef WEIR_DLPACK_H
#define WEIR_DLPACK_H

#include <weir/tensor.h>

struct DLManagedTensorVersioned;
struct DLManagedTensor;

/* Makes a tensor over `managed`, in host, pinned or device memory, shared as `options` say (their
 * deleter must be NULL). weir always takes `managed` over: its deleter runs exactly once, before
 * the call returns if the call fails. weir's own export gives a view of the original buffer. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_from_dlpack(
    struct DLManagedTensorVersioned *managed, const weir_share_options *options, weir_tensor **out);

/* Shares `tensor` until the consumer calls the deleter, from any thread. Host memory: waits for
 * pending work. Device memory: all later work on the device, or on the home stream that `options`
 * name, waits for it instead. Fails for data whose last write failed. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_to_dlpack(const weir_tensor *tensor,
                                                           const weir_share_options *options,
                                                           struct DLManagedTensorVersioned **out);

/* The same for the struct of DLPack 0.x, which can't express a read-only export. */
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_from_dlpack_legacy(
    struct DLManagedTensor *managed, const weir_share_options *options, weir_tensor **out);
WEIR_API WEIR_MUST_CHECK weir_status weir_tensor_to_dlpack_legacy(const weir_tensor *tensor,
                                                                  const weir_share_options *options,
                                                                  struct DLManagedTensor **out);

#endif
