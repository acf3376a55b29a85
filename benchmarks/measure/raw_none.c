/* The build without a CUDA Toolkit, in which weir offers no place that would lead here. */
#include "raw.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static weir_status absent(void) {
  return weir_fail(WEIR_ERROR_NO_DEVICE, "weir-bench was built without CUDA");
}

weir_status raw_describe(int device, raw_gpu *out) { return absent(); }
weir_status raw_allocate(weir_place place, int64_t bytes, void **out) { return absent(); }
weir_status raw_free(weir_place place, void *data) { return absent(); }
weir_status raw_stream_create(int device, void **out) { return absent(); }
weir_status raw_stream_destroy(void *stream) { return absent(); }
weir_status raw_synchronize(void *stream) { return absent(); }
weir_status raw_event_create(void **out) { return absent(); }
weir_status raw_event_record(void *event, void *stream) { return absent(); }
weir_status raw_event_await(void *earlier, void *event, double *ms) { return absent(); }
weir_status raw_graph_launch(void *graph, void *stream) { return absent(); }
weir_status raw_connect(int device, int peer) { return absent(); }
weir_status raw_launch_empty(void *stream) { return absent(); }

weir_status raw_graph_capture(weir_status (*queue_work)(void), void *stream, void **out) {
  return absent();
}

weir_status raw_copy(void *dst, weir_place to, const void *src, weir_place from, int64_t bytes,
                     void *stream) {
  return absent();
}

weir_status raw_matmul(void *out, const void *a, const void *b, weir_dtype dtype, int rows,
                       int side, void *stream) {
  return absent();
}
