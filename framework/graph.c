/* Captures and replays graphs. A capture notes the accesses of its copies and ops, and a replay is
 * one piece of work with all of them. */
#include <stdlib.h>
#include <string.h>
#include <weir/graph.h>

#include "base/trace.h"
#include "capture.h"
#include "workspace.h"

struct weir_graph {
  weir_context *context;
  WEIR_ARRAY(weir_access, 1) accesses; /* Each retains its buffer. */
  void *executable;
};

typedef struct weir_capture {
  weir_graph *graph;
  pthread_t thread;
  unsigned generation;
  weir_failure failure; /* This is set if a call was captured only in part. */
  LIST_ENTRY(weir_capture) link;
} weir_capture;

static LIST_HEAD(, weir_capture) captures;

/* Returns the capture that weir has begun on a stream, or NULL. */
static weir_capture *capture_on(const weir_stream *stream) {
  if (!stream || !stream->capturing) return NULL;
  weir_capture *capture;
  weir_lock();
  LIST_FOREACH (capture, &captures, link)
    if (capture->graph->context->stream == stream) break;
  weir_unlock();
  return capture;
}

weir_status weir_capture_refuse(const char *what) {
  bool capturing = false;
  const weir_capture *capture;
  weir_lock();
  LIST_FOREACH (capture, &captures, link)
    capturing |=
        pthread_equal(capture->thread, pthread_self()) && capture->generation == weir_generation;
  weir_unlock();
  if (!capturing) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_STATE, "%s can't be captured, and this thread is capturing a graph",
                   what);
}

static weir_status note_accesses(weir_graph *graph, const weir_access *accesses, size_t count) {
  WEIR_TRY(WEIR_ARRAY_RESERVE(&graph->accesses, (int64_t)count));
  for (size_t i = 0; i < count; i++) {
    graph->accesses.items[graph->accesses.count++] = accesses[i];
    weir_buffer_retain(accesses[i].buffer);
  }
  return WEIR_OK;
}

weir_outcome weir_capture_add(weir_work *work) {
  weir_capture *capture = capture_on(work->stream);
  if (!capture) return weir_work_run(work); /* Another thread has just ended it. */
  weir_status status = note_accesses(capture->graph, work->accesses.items, work->accesses.count);
  if (status != WEIR_OK) return weir_refused(status);
  status = work->body(work, work->state).status;
  for (weir_buffer *own = work->workspace; own && status == WEIR_OK; own = own->next_workspace)
    status = note_accesses(capture->graph,
                           &(weir_access){own, weir_buffer_range(own), .writes = true}, 1);
  weir_workspaces_release(&work->workspace);
  weir_failure_keep(&capture->failure, status);
  return status == WEIR_OK ? weir_ran(status) : weir_refused(status);
}

weir_status weir_graph_begin(weir_context *ctx) {
  WEIR_NOT_NULL(ctx);
  weir_stream *stream = ctx->stream;
  if (stream->kind == WEIR_STREAM_CPU)
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED, "a graph needs a CUDA context, not a cpu one");
  if (stream->capturing || weir_kernel_stream)
    return WEIR_FAIL(WEIR_ERROR_STATE, "a capture can't begin inside %s",
                     stream->capturing ? "another capture on the same stream" : "a kernel");
  WEIR_TRY(weir_stream_check(stream));
  WEIR_REQUIRE((uintptr_t)stream->handle > 1, "the legacy default stream can't be captured");
  weir_capture *capture = calloc(1, sizeof *capture);
  weir_graph *graph = calloc(1, sizeof *graph);
  weir_device *device = weir_device_get(stream->place.device);
  device->captures++;
  weir_status status = capture && graph
                           ? weir_driver.capture_begin(stream->place.device, stream->handle)
                           : WEIR_OUT_OF_MEMORY("a graph");
  if (status != WEIR_OK) {
    device->captures--;
    free(capture);
    free(graph);
    return status;
  }
  WEIR_ARRAY_INIT(&graph->accesses);
  graph->context = weir_context_retain(ctx);
  capture->graph = graph;
  capture->thread = pthread_self();
  capture->generation = weir_generation;
  weir_lock();
  LIST_INSERT_HEAD(&captures, capture, link);
  weir_unlock();
  stream->capturing = true;
  return WEIR_OK;
}

weir_status weir_graph_end(weir_context *ctx, weir_graph **out) {
  WEIR_NOT_NULL(ctx);
  WEIR_NOT_NULL(out);
  weir_stream *stream = ctx->stream;
  WEIR_TRY(weir_place_check(stream->place));
  WEIR_TRY(weir_may_wait_for("the end of a capture"));
  weir_capture *capture = capture_on(stream);
  if (!capture) return WEIR_FAIL(WEIR_ERROR_STATE, "this context is not capturing a graph");
  weir_graph *graph = capture->graph;
  void *executable;
  weir_status status = weir_driver.capture_end(stream->place.device, stream->handle, &executable);
  if (status == WEIR_OK) graph->executable = executable;
  if (capture->failure.status != WEIR_OK)
    status =
        WEIR_FAIL(capture->failure.status, "a captured call failed: %s", capture->failure.message);
  stream->capturing = false;
  weir_device_get(stream->place.device)->captures--;
  weir_lock();
  LIST_REMOVE(capture, link);
  weir_unlock();
  free(capture);
  if (status == WEIR_OK)
    *out = graph;
  else
    weir_graph_release(graph);
  weir_buffers_collect();
  return status;
}

static weir_outcome launch(weir_work *work, void *executable) {
  weir_stream *stream = work->stream;
  weir_status status =
      weir_stream_begin_launch(stream); /* One thread at a time may launch a graph. */
  if (status != WEIR_OK) return weir_refused(status);
  status = weir_driver.graph_launch(stream->place.device, stream->handle, executable);
  weir_stream_end_launch(stream);
  return weir_ran(status);
}

weir_status weir_graph_replay(weir_graph *graph) {
  WEIR_NOT_NULL(graph);
  WEIR_TRY(weir_stream_check(graph->context->stream));
  /* Claims link the accesses into their buffers, so each replay needs its own. */
  size_t count = (size_t)graph->accesses.count;
  weir_access *accesses = malloc((count + 1) * sizeof *accesses);
  if (!accesses) return WEIR_OUT_OF_MEMORY("a replay");
  memcpy(accesses, graph->accesses.items, count * sizeof *accesses);
  weir_work work = {
      WEIR_WORK_COPY, graph->context->stream, {accesses, count}, .body = launch, graph->executable};
  weir_trace_begin("weir_graph_replay");
  weir_status status = weir_work_run(&work).status;
  weir_trace_end();
  free(accesses);
  weir_buffers_collect();
  return status;
}

void weir_graph_release(weir_graph *graph) {
  if (!graph) return;
  if (graph->executable && weir_driver_usable())
    weir_driver.graph_destroy(graph->context->stream->place.device, graph->executable);
  WEIR_EACH (access, &graph->accesses) weir_buffer_release(access->buffer);
  weir_context_release(graph->context);
  WEIR_ARRAY_FREE(&graph->accesses);
  free(graph);
}
