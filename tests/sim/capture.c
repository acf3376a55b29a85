/* Stream capture and graphs. A capture spans one stream, and a graph is the list of its work. */
#include <stdlib.h>
#include <string.h>

#include "state.h"

typedef struct sim_graph {
  int device;
  sim_queue work;
} sim_graph;

static void queue_free(sim_queue *queue) {
  while (queue->head) {
    sim_work *work = queue->head;
    queue->head = work->next;
    if (work->release) work->release(work->argument);
    free(work);
  }
}

weir_status sim_submit(sim_stream *stream, sim_work *work) {
  if (stream->capture == SIM_NOT_CAPTURING) {
    sim_push(stream, work);
    return WEIR_OK;
  }
  sim_queue_append(&stream->captured, work);
  if (stream->capture == SIM_CAPTURING) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_CUDA, "the capture was invalidated by an earlier error");
}

weir_status sim_forbid_capture(sim_stream *stream, const char *what) {
  if (stream->capture == SIM_NOT_CAPTURING) return WEIR_OK;
  stream->capture = SIM_CAPTURE_INVALID;
  return WEIR_FAIL(WEIR_ERROR_CUDA, "%s isn't permitted while a stream is capturing", what);
}

weir_status sim_forbid_device_capture(int device, const char *what) {
  weir_status status = WEIR_OK;
  for (sim_stream *stream = sim.streams; stream; stream = stream->next)
    if (stream->device == device && stream->capture) status = sim_forbid_capture(stream, what);
  return status;
}

void sim_capture_drop(sim_stream *stream) {
  queue_free(&stream->captured);
  stream->capture = SIM_NOT_CAPTURING;
}

weir_status sim_stream_capturing(int device, void *stream, bool *capturing) {
  SIM_CALL(SIM_STREAM_CAPTURING, device);
  *capturing = sim_stream_of(device, stream)->capture != SIM_NOT_CAPTURING;
  return WEIR_OK;
}

weir_status sim_capture_begin(int device, void *stream) {
  SIM_CALL(SIM_CAPTURE_BEGIN, device);
  sim_stream *on = sim_stream_of(device, stream);
  if (on == sim.devices[device].legacy)
    return WEIR_FAIL(WEIR_ERROR_CUDA, "the legacy default stream can't be captured");
  if (on->capture) return WEIR_FAIL(WEIR_ERROR_CUDA, "the stream is already capturing");
  on->capture = SIM_CAPTURING;
  on->capture_id++;
  return WEIR_OK;
}

weir_status sim_capture_end(int device, void *stream, void **graph) {
  SIM_LOCK;
  weir_status status = sim_admit(SIM_CAPTURE_END, device);
  sim_stream *on = sim_stream_of(device, stream);
  if (status == WEIR_OK && on->capture != SIM_CAPTURING)
    status = WEIR_FAIL(WEIR_ERROR_CUDA, "the capture was %s",
                       on->capture ? "invalidated by an earlier error" : "never begun");
  if (status == WEIR_OK) {
    sim_graph *made = sim_zeroed(sizeof *made);
    *made = (sim_graph){device, on->captured};
    on->captured = (sim_queue){0};
    sim.counters.graphs++;
    *graph = made;
  }
  sim_capture_drop(on);
  return status;
}

weir_status sim_capture_attach(int device, void *stream, void (*release)(void *), void *argument) {
  SIM_CALL(SIM_CAPTURE_ATTACH, device);
  sim_stream *on = sim_stream_of(device, stream);
  SIM_REQUIRE(on->capture, "something was attached to a stream that isn't capturing");
  sim_work *work = sim_work_new(NULL, NULL, 0, 0);
  work->release = release;
  work->argument = argument;
  return sim_submit(on, work);
}

weir_status sim_graph_launch(int device, void *stream, void *graph) {
  SIM_CALL(SIM_GRAPH_LAUNCH, device);
  const sim_graph *launched = graph;
  SIM_REQUIRE(launched->device == device, "a graph of device %d was launched on device %d",
              launched->device, device);
  sim_stream *on = sim_stream_of(device, stream);
  WEIR_TRY(sim_forbid_capture(on, "a graph launch"));
  for (const sim_work *work = launched->work.head; work; work = work->next)
    sim_push(on, memcpy(sim_zeroed(work->size), work, work->size));
  return WEIR_OK;
}

void sim_graph_destroy(int device, void *graph) {
  (void)device;
  SIM_LOCK;
  sim_tally(SIM_GRAPH_DESTROY);
  queue_free(&((sim_graph *)graph)->work);
  free(graph);
  sim.counters.graphs--;
}
