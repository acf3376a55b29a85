/* weir beside a capture that the application, or another thread, has open. */
#include "outside.h"

#include <pthread.h>

TestSuite(other_captures, .timeout = TIMEOUT);

static void calls_on_a_capturing_borrowed_stream_are_refused(void) {
  describe_case("a borrowed stream");
  outside_stream stream = new_outside_stream();
  weir_context *ctx = NULL;
  OK(weir_context_create_on(stream.borrowed, &ctx));
  weir_tensor *src = new_pattern(weir_cuda(0), BYTES, 1),
              *dst = new_pattern(weir_cuda(0), BYTES, 2);
  weir_tensor *real = new_tensor(WEIR_FLOAT32, weir_cuda(0), SHAPE(4)), *imported = NULL;
  weir_share_options home = terms_for(WEIR_SHARE_STREAM, stream);
  producer *from = new_producer(weir_cuda(0), 3);
  OK(import_from(from, VERSIONED, &home, &imported));
  consumer lent, refused;
  OK(export_to(src, VERSIONED, &home, &lent));

  gpu_capture_begin(0, stream.raw);
  FAILS(copy_in_place(dst, src, ctx), WEIR_ERROR_STATE, "outside weir", "weir_graph_begin");
  FAILS(weir_relu(real, real, ctx), WEIR_ERROR_STATE, "outside weir");
  FAILS(weir_context_synchronize(ctx), WEIR_ERROR_STATE, "outside weir");
  FAILS(weir_graph_begin(ctx), WEIR_ERROR_STATE, "outside weir");
  FAILS(copy_in_place(dst, imported, NULL), WEIR_ERROR_STATE, "outside weir");
  FAILS(export_to(dst, VERSIONED, &home, &refused), WEIR_ERROR_STATE, "outside weir");
  end_export(lent);
  CHECK(gpu_capture_end(0, stream.raw));

  CHECK_PATTERN(dst, 2, ctx);
  OK(copy_in_place(dst, src, ctx));
  CHECK_PATTERN(dst, 1, NULL);
  RELEASE(src, dst, real, imported);
  CHECK(stats_of(weir_cuda(0)).in_use == 0, "the export has ended");
  free_producer(from);
  weir_context_release(ctx);
  free_outside_stream(stream);
}

/* A thread that keeps a capture open between two meetings: weir's if it has a context. */
typedef struct capturer {
  weir_context *ctx;
  void *stream;
  pthread_barrier_t meeting;
  bool valid;
} capturer;

static void *capture(void *argument) {
  capturer *self = argument;
  bool begun = !self->ctx || weir_graph_begin(self->ctx) == WEIR_OK;
  if (!self->ctx) gpu_capture_begin(0, self->stream);
  pthread_barrier_wait(&self->meeting);
  pthread_barrier_wait(&self->meeting);
  weir_graph *graph = NULL;
  self->valid = self->ctx ? begun && weir_graph_end(self->ctx, &graph) == WEIR_OK
                          : gpu_capture_end(0, self->stream);
  weir_graph_release(graph);
  return NULL;
}

static void use_own_memory(void) {
  weir_context *ctx = new_context(weir_cuda(0));
  weir_tensor *device = new_pattern(weir_cuda(0), 3 * MIB, 1);
  weir_tensor *pinned = new_unallocated(WEIR_UINT8), *wide = new_unallocated(WEIR_FLOAT32);
  OK(weir_tensor_copy_from(wide, device, weir_cuda(0), ctx));
  OK(weir_relu(wide, wide, ctx));
  OK(weir_tensor_copy_from(pinned, wide, weir_pinned(), NULL));
  void *data = NULL;
  OK(weir_tensor_map(pinned, WEIR_MAP_READ, &data));
  CHECK(pattern_mismatch(data, 3 * MIB, 1) < 0);
  OK(weir_tensor_unmap(pinned));
  CHECK_PATTERN(device, 1, ctx);
  OK(weir_context_synchronize(ctx));
  RELEASE(device, pinned, wide);
  weir_context_release(ctx);
}

static void use_memory_with_a_home(producer *from, outside_stream stream) {
  weir_share_options home = terms_for(WEIR_SHARE_STREAM, stream);
  weir_tensor *imported = NULL, *own = new_unallocated(WEIR_UINT8);
  OK(import_from(from, VERSIONED, &home, &imported));
  OK(weir_tensor_copy_from(own, imported, weir_cuda(0), NULL));
  consumer lent;
  OK(export_to(own, VERSIONED, &home, &lent));
  CHECK_PATTERN(own, 1, NULL);
  end_export(lent);
  RELEASE(imported, own);
}

static void fenced_memory_is_refused(producer *from) {
  weir_tensor *imported = NULL, *own = new_unallocated(WEIR_UINT8);
  OK(import_from(from, VERSIONED, NULL, &imported));
  FAILS(weir_tensor_copy_from(own, imported, weir_cuda(0), NULL), WEIR_ERROR_STATE, "home stream");
  CHECK(!weir_tensor_has_storage(own));
  RELEASE(imported, own);
  from->deletions = 0;
}

static void another_thread_captures(bool through_weir) {
  describe_case("%s capture on another thread", through_weir ? "weir's" : "a global-mode");
  capturer other = {through_weir ? new_context(weir_cuda(0)) : NULL,
                    .stream = gpu_stream_create(0)};
  outside_stream home = new_outside_stream();
  producer *from = new_producer(weir_cuda(0), 1);
  /* With empty caches, weir has to call the driver's allocators. */
  OK(weir_memory_trim(weir_cuda(0)));
  OK(weir_memory_trim(weir_pinned()));
  pthread_t thread;
  CHECK(pthread_barrier_init(&other.meeting, NULL, 2) == 0);
  CHECK(pthread_create(&thread, NULL, capture, &other) == 0);

  pthread_barrier_wait(&other.meeting);
  use_own_memory();
  if (through_weir) fenced_memory_is_refused(from);
  use_memory_with_a_home(from, home);
  pthread_barrier_wait(&other.meeting);

  CHECK(pthread_join(thread, NULL) == 0 && other.valid);
  pthread_barrier_destroy(&other.meeting);
  free_producer(from);
  free_outside_stream(home);
  gpu_stream_destroy(0, other.stream);
  weir_context_release(other.ctx);
}

Test(other_captures, stay_valid_while_weir_works) {
  need_gpu();
  another_thread_captures(false);
  another_thread_captures(true);
  calls_on_a_capturing_borrowed_stream_are_refused();
}
