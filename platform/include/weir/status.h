/* Statuses and error messages. */
#ifndef WEIR_STATUS_H
#define WEIR_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WEIR_API extern "C" __attribute__((visibility("default")))
#else
#define WEIR_API __attribute__((visibility("default")))
#endif
#define WEIR_MUST_CHECK __attribute__((warn_unused_result))

/* What every fallible call returns. A call sets its outputs only when it returns WEIR_OK. */
typedef enum weir_status {
  WEIR_OK = 0,
  WEIR_ERROR_INVALID,     /* a bad argument */
  WEIR_ERROR_UNSUPPORTED, /* a sound request that weir or this machine can't serve */
  WEIR_ERROR_NO_MEMORY,   /* memory or threads ran out, or a limit was reached */
  WEIR_ERROR_NO_DEVICE,   /* no CUDA support, no driver, or no such GPU */
  WEIR_ERROR_STATE,       /* not possible now: inside a kernel or a capture, or after fork */
  WEIR_ERROR_CUDA,        /* a CUDA call failed; the device still works */
  WEIR_ERROR_DEVICE_LOST, /* a sticky CUDA error: the device is unusable until the process ends */
  WEIR_ERROR_KERNEL,      /* an op's kernel failed */
} weir_status;

/* The message of this thread's last failure, or "". Valid until the thread's next weir call. */
WEIR_API const char *weir_last_error(void);

/* A static name such as "invalid argument". */
WEIR_API const char *weir_status_name(weir_status status);

/* Sets this thread's message (cut at 511 bytes) and returns `status`. An op's kernel fails with
 * `return weir_fail(WEIR_ERROR_KERNEL, ...)`. The arguments may include weir_last_error(). */
WEIR_API WEIR_MUST_CHECK __attribute__((format(printf, 2, 3))) weir_status
weir_fail(weir_status status, const char *format, ...);

/* The library's version, such as "0.2.0". */
WEIR_API const char *weir_version(void);

#endif
