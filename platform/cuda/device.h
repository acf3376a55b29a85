/* Finding and starting GPUs, and what weir keeps for each. */
#ifndef WEIR_DEVICE_H
#define WEIR_DEVICE_H

#include "base/process.h"
#include "driver.h"

typedef struct weir_device {
  weir_device_info info;
  weir_stream *service; /* allocates and frees, and so never stalls */
  weir_stream *whole;   /* stands for every stream of the device: see WEIR_WHOLE_DEVICE */
  atomic_int captures;  /* weir's own, which rule out using `whole` */
} weir_device;

static inline bool weir_is_gpu(weir_place place) { return place.kind == WEIR_PLACE_CUDA; }

/* The number of GPUs, or why there are none. */
weir_status weir_device_discover(int *count);

/* False in a child whose parent had started CUDA, where the driver must not be called. */
bool weir_driver_usable(void);

/* Checks a place, and starts its device if it is a GPU. */
weir_status weir_place_start(weir_place place);

/* A started device. */
weir_device *weir_device_get(int device);

/* A device for calls that need any: the caller's current one, unless only another has been started.
 * No GPU then pays for a CUDA context that the program has no use for. */
weir_status weir_device_any(int *device);

/* Enables peer access on first use, and tells whether kernels on `device` reach `peer`'s pool. */
weir_status weir_device_connect(int device, int peer, bool *reachable);

#endif
