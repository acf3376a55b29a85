/* What the files that fill the driver table with the CUDA runtime share. */
#ifndef WEIR_CUDA_RUNTIME_H
#define WEIR_CUDA_RUNTIME_H

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "base/base.h"
#include "driver.h"

/* Driver calls that the runtime lacks. Linking libcuda would stop programs without a driver. */
extern struct weir_cu {
  CUresult (*device_get)(CUdevice *, int);
  CUresult (*retain_primary)(CUcontext *, CUdevice);
  CUresult (*primary_state)(CUdevice, unsigned *, int *);
  CUresult (*pointer_attributes)(unsigned, CUpointer_attribute *, void **, CUdeviceptr);
  CUresult (*get_current)(CUcontext *);
  CUresult (*set_current)(CUcontext);
  CUresult (*record_all)(CUcontext, CUevent);
  CUresult (*wait_all)(CUcontext, CUevent);
  CUresult (*set_16)(CUdeviceptr, unsigned short, size_t, CUstream);
  CUresult (*set_32)(CUdeviceptr, unsigned, size_t, CUstream);
  CUresult (*stream_contexts)(CUstream, CUcontext *, CUgreenCtx *);
} weir_cu;

weir_status weir_cuda_translate(int result, int device, const char *call);
/* Gives 0 for an attribute that the driver lacks. */
int weir_cuda_attribute(enum cudaDeviceAttr which, int device);

CUcontext weir_cuda_primary(int device);

/* Tells whether the fence covers a context's work. A pool's memory has the context NULL. */
bool weir_cuda_is_fenced(int device, CUcontext context);

weir_status weir_cuda_switch_to(int device, CUcontext *previous);
void weir_cuda_switch_back(int device, CUcontext previous);
weir_status weir_cuda_enter(int device, void **previous);
void weir_cuda_leave(int device, void *previous);

/* Returns the status of `call`, made with `device` current. */
#define RETURN_ON_DEVICE(call)                                                                     \
  CUcontext previous = NULL;                                                                       \
  WEIR_TRY(weir_cuda_switch_to(device, &previous));                                                \
  weir_status status = weir_cuda_translate((int)(call), device, #call);                            \
  weir_cuda_switch_back(device, previous);                                                         \
  return status

/* Does the same for a call that would otherwise invalidate another thread's capture. */
#define RETURN_RELAXED(call)                                                                       \
  void *previous;                                                                                  \
  WEIR_TRY(weir_cuda_enter(device, &previous));                                                    \
  weir_status status = weir_cuda_translate((int)(call), device, #call);                            \
  weir_cuda_leave(device, previous);                                                               \
  return status

weir_status weir_cuda_start_memory(int device, weir_device_info *info);

/* The other files of this folder define these entries of the table. */
#define WEIR_ENTRY(name) __typeof__(*weir_driver.name)
WEIR_ENTRY(count) weir_cuda_count;
WEIR_ENTRY(check) weir_cuda_check;
WEIR_ENTRY(start) weir_cuda_start;
WEIR_ENTRY(is_active) weir_cuda_is_active;
WEIR_ENTRY(stream_check) weir_cuda_stream_check;
WEIR_ENTRY(can_reach) weir_cuda_can_reach;
WEIR_ENTRY(connect) weir_cuda_connect;
WEIR_ENTRY(drain) weir_cuda_drain;
WEIR_ENTRY(start_pinned) weir_cuda_start_pinned;
WEIR_ENTRY(allocate) weir_cuda_allocate;
WEIR_ENTRY(free) weir_cuda_free;
WEIR_ENTRY(pooled) weir_cuda_pooled;
WEIR_ENTRY(trim) weir_cuda_trim;
WEIR_ENTRY(pin) weir_cuda_pin;
WEIR_ENTRY(unpin) weir_cuda_unpin;
WEIR_ENTRY(locate) weir_cuda_locate;
WEIR_ENTRY(copy) weir_cuda_transfer;

#endif
