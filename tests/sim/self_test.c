/* The simulator catches what it is there to catch. These tests call the driver table directly. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "sim.h"

enum { BYTES = 1024 };

static void *first, *second, *event, *device;
static unsigned char *in, *out;

static void set_up(void) {
  weir_device_info info;
  for (int i = 0; i < SIM_DEVICES; i++) OK(weir_driver.start(i, &info));
  first = gpu_stream_create(0);
  second = gpu_stream_create(0);
  OK(weir_driver.event_create(0, 0, &event));
  device = gpu_malloc(0, BYTES);
  in = memset(gpu_malloc_pinned(BYTES), 1, BYTES);
  out = memset(gpu_malloc_pinned(BYTES), 0, BYTES);
}

TestSuite(simulator, .init = set_up, .timeout = TIMEOUT);

static void upload(void) { gpu_copy(0, first, device, in, BYTES); }

/* Waits for the writer first, which is the order that would hide a missing wait. */
static int download(void) {
  gpu_copy(0, second, out, device, BYTES);
  gpu_stream_synchronize(0, first);
  gpu_stream_synchronize(0, second);
  return out[0];
}

Test(simulator, a_missing_wait_gives_wrong_data) {
  upload();
  CHECK(download() == SIM_FRESH_BYTE);
}

Test(simulator, a_wait_takes_the_event_as_it_is_then) {
  upload();
  OK(weir_driver.event_record(0, event, first));
  OK(weir_driver.stream_wait(0, second, event));
  OK(weir_driver.event_record(0, event, second));
  CHECK(download() == 1);
}

Test(simulator, a_fence_orders_every_stream) {
  upload();
  OK(weir_driver.event_record(0, event, WEIR_WHOLE_DEVICE));
  OK(weir_driver.stream_wait(0, WEIR_WHOLE_DEVICE, event));
  gpu_stream_destroy(0, second);
  CHECK(gpu_stream_create(0) == second);
  CHECK(download() == 1);
}

Test(simulator, work_runs_only_when_waited_for_or_polled) {
  upload();
  OK(weir_driver.event_record(0, event, first));
  gpu_copy(0, first, out, device, BYTES);
  OK(weir_driver.event_synchronize(0, event));
  CHECK(out[0] == 0 && sim_count().stalls == 1);
  int polls = 0;
  for (bool done = false; !done; polls++) OK(weir_driver.stream_query(0, first, &done));
  CHECK(polls > 1 && out[0] == 1);
}

Test(simulator, graphs_replay_and_captures_break) {
  void *graph = NULL;
  OK(weir_driver.capture_begin(0, first));
  upload();
  OK(weir_driver.capture_end(0, first, &graph));
  CHECK(download() == SIM_FRESH_BYTE);
  OK(weir_driver.graph_launch(0, second, graph));
  weir_driver.graph_destroy(0, graph);
  CHECK(download() == 1);

  gpu_capture_begin(0, first);
  gpu_stream_synchronize(0, second);
  CHECK(gpu_capture_end(0, first));
  gpu_capture_begin(0, first);
  FAILS(weir_driver.event_record(0, event, WEIR_WHOLE_DEVICE), WEIR_ERROR_CUDA, "capturing");
  CHECK(!gpu_capture_end(0, first));
}

Test(simulator, an_injected_failure_comes_once) {
  sim_fail_call(SIM_ANY, 2);
  OK(weir_driver.trim(0, WEIR_PLACE_CUDA, 0));
  CHECK(sim_failure_pending());
  FAILS(weir_driver.trim(0, WEIR_PLACE_CUDA, 0), WEIR_ERROR_CUDA, "injected");
  OK(weir_driver.trim(0, WEIR_PLACE_CUDA, 0));
  CHECK(!sim_failure_pending());
}

static void touch_device_memory(void) { *(volatile char *)device = 0; }
static void copy_pageable_memory(void) { gpu_copy(0, first, device, &first, sizeof first); }
static void overrun(void) { gpu_copy(0, first, (char *)device + 1, in, BYTES); }
static void reach_a_peer(void) { gpu_copy(0, first, gpu_malloc(1, BYTES), device, BYTES); }

static void record_on_another_device(void) {
  OK(weir_driver.event_record(1, event, gpu_stream_create(1)));
}

static void free_too_early(void) {
  OK(weir_driver.allocate(0, WEIR_PLACE_CUDA, BYTES, &device));
  upload();
  OK(weir_driver.free(0, WEIR_PLACE_CUDA, device));
  gpu_stream_synchronize(0, first);
}

Test(simulator, violations_end_the_process) {
  void (*const violations[])(void) = {
      touch_device_memory, copy_pageable_memory,     overrun,
      reach_a_peer,        record_on_another_device, free_too_early};
  for (int i = 0; i < COUNT(violations); i++) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
      (void)signal(SIGSEGV, SIG_DFL); /* not a sanitizer's handler */
      setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
      close(STDERR_FILENO);
      violations[i]();
      _exit(0);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == (i == 0 ? SIGSEGV : SIGABRT), "case %d", i);
  }
}
