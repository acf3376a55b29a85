/* Finding and starting GPUs, and what weir keeps for each. */
#ifndef WEIR_DEVICE_H
#define WEIR_DEVICE_H

#include "base/process.h"
#include "driver.h"
#include "stream/timeline.h"

typedef struct weir_device {
  weir_device_info info;
  weir_stream *fence; /* It stands for every stream of the device. */
  weir_mark
      fenced_until; /* The latest fence holds work up until then. The library's lock guards it. */
  atomic_int captures; /* Counts weir's open captures, which a fence would invalidate. */
} weir_device;

static inline bool weir_is_gpu(weir_place place) { return place.kind == WEIR_PLACE_CUDA; }

/* Fails with the reason unless the process has a GPU of this number. */
weir_status weir_device_check(int device);

/* Returns false in a child whose parent had started CUDA, where the driver must not be called. */
bool weir_driver_usable(void);

/* Checks a place, and starts its device if it is a GPU. */
weir_status weir_place_start(weir_place place);

/* The device must have been started. */
weir_device *weir_device_get(int device);

/* Picks a GPU for calls that can use any: the caller's current one, unless only another has been
 * started. No GPU then pays for a CUDA context that the program has no use for. */
weir_status weir_device_any(int *device);

/* Gives the set of GPUs that any code in the process uses, one bit for each. */
uint64_t weir_devices_in_use(void);

#endif
