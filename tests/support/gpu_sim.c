#include <stdio.h>
#include <stdlib.h>

#include "gpu.h"
#include "sim.h"

struct gpu_hold {
  sim_point point;
};

static void require(bool succeeded, const char *what) {
  if (succeeded) return;
  (void)fprintf(stderr, "%s failed: %s\n", what, weir_last_error());
  abort();
}

#define RAW(call)                                                                                  \
  (sim_act_as_application(true), require((call) == WEIR_OK, #call), sim_act_as_application(false))

bool gpu_is_simulated(void) { return true; }
bool gpu_can_hold(void) { return true; }

gpu_hold *gpu_hold_stream(int device, void *stream, int milliseconds) {
  gpu_hold *hold = malloc(sizeof *hold);
  require(hold != NULL, "malloc");
  hold->point =
      sim_hold(device, stream, (int64_t)milliseconds * 1000000, milliseconds <= HOLD_BRIEF_MS);
  return hold;
}

bool gpu_is_held(const gpu_hold *hold) { return sim_is_held(hold->point); }

void gpu_release(gpu_hold *hold) {
  sim_release(hold->point);
  free(hold);
}

/* Simulated work is already as late as it can be. */
void gpu_delay(int device, void *stream, int microseconds) {
  (void)microseconds;
  RAW(sim_launch(device, stream, NULL, NULL, 0, NULL, 0));
}

void *gpu_stream_create(int device) {
  void *stream = NULL;
  RAW(weir_driver.stream_create(device, WEIR_PRIORITY_NORMAL, &stream));
  return stream;
}

void gpu_stream_destroy(int device, void *stream) {
  sim_act_as_application(true);
  weir_driver.stream_destroy(device, stream);
  sim_act_as_application(false);
}

void gpu_stream_synchronize(int device, void *stream) {
  RAW(weir_driver.stream_synchronize(device, stream));
}

void *gpu_malloc(int device, size_t bytes) { return sim_malloc(device, bytes); }
void gpu_free(int device, void *data) { sim_free(device, data); }

void *gpu_malloc_pinned(size_t bytes) {
  void *data = NULL;
  require(posix_memalign(&data, 4096, bytes) == 0, "posix_memalign");
  RAW(weir_driver.pin(0, data, bytes));
  return data;
}

void gpu_register(void *data, size_t bytes) { RAW(weir_driver.pin(0, data, bytes)); }

void gpu_free_pinned(void *data) {
  RAW(weir_driver.unpin(0, data));
  free(data);
}

size_t gpu_free_bytes(int device) { return sim_free_bytes(device); }

void gpu_copy(int device, void *stream, void *dst, const void *src, size_t bytes) {
  weir_dma dma = {.dst = dst, .src = src, .width = bytes, .rows = 1};
  RAW(weir_driver.copy(device, stream, &dma));
}

void gpu_capture_begin(int device, void *stream) { RAW(weir_driver.capture_begin(device, stream)); }

bool gpu_capture_end(int device, void *stream) {
  void *graph = NULL;
  sim_act_as_application(true);
  bool valid = weir_driver.capture_end(device, stream, &graph) == WEIR_OK;
  if (valid) weir_driver.graph_destroy(device, graph);
  sim_act_as_application(false);
  return valid;
}

int gpu_current_device(void) { return sim_current_device(); }
void gpu_set_current_device(int device) { sim_set_current_device(device); }
