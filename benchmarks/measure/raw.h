/* The CUDA runtime, called directly: for floors, for checks that must not rely on weir's copies,
 * and for facts about the machine. In a build without CUDA every call fails. */
#ifndef BENCH_RAW_H
#define BENCH_RAW_H

#include "support.h"

typedef struct raw_gpu {
  char name[256];
  char bus[32]; /* the PCI address */
  int cuda_version;
  int64_t memory_bytes, cache_bytes;
} raw_gpu;

WEIR_MUST_CHECK weir_status raw_describe(int device, raw_gpu *out);

/* Pinned or device memory. */
WEIR_MUST_CHECK weir_status raw_allocate(weir_place place, int64_t bytes, void **out);
WEIR_MUST_CHECK weir_status raw_free(weir_place place, void *data);

WEIR_MUST_CHECK weir_status raw_stream_create(int device, void **out);
WEIR_MUST_CHECK weir_status raw_stream_destroy(void *stream);
WEIR_MUST_CHECK weir_status raw_synchronize(void *stream);

/* An event on the current GPU that keeps time, and whose waiters sleep. */
WEIR_MUST_CHECK weir_status raw_event_create(void **out);
WEIR_MUST_CHECK weir_status raw_event_record(void *event, void *stream);

/* Waits for `event`, and gives the time since the `earlier` one of the same stream. */
WEIR_MUST_CHECK weir_status raw_event_await(void *earlier, void *event, double *ms);

/* Makes a graph of what `queue_work` puts on `stream`. */
WEIR_MUST_CHECK weir_status raw_graph_capture(weir_status (*queue_work)(void), void *stream,
                                              void **out);
WEIR_MUST_CHECK weir_status raw_graph_launch(void *graph, void *stream);

/* Lets two GPUs reach each other's memory, where the hardware can. */
WEIR_MUST_CHECK weir_status raw_connect(int device, int peer);

/* One cudaMemcpyAsync, with a GPU on at least one side. */
WEIR_MUST_CHECK weir_status raw_copy(void *dst, weir_place to, const void *src, weir_place from,
                                     int64_t bytes, void *stream);

/* out = a * b for row-major matrices of float32 or bfloat16, by one cublasGemmEx. `b` is square,
 * and the other two have `rows` rows. */
WEIR_MUST_CHECK weir_status raw_matmul(void *out, const void *a, const void *b, weir_dtype dtype,
                                       int rows, int side, void *stream);

/* Launches a kernel that does nothing. */
WEIR_MUST_CHECK weir_status raw_launch_empty(void *stream);

#endif
