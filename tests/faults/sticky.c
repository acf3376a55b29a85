/* A GPU dies while every kind of waiter is blocked on it. Each gets the error, and CPU work goes
 * on. On a real GPU, an op's kernel writes to NULL. */
#include <pthread.h>
#include <stdatomic.h>

#include "hold.h"
#include "plain.h"
#ifdef WEIR_SIMULATED
#include "sim.h"
#else
#include "trap.h"
#endif

enum { SMALL = 4096, BEYOND_STAGING = 160 << 20, TIME_TO_BLOCK_MS = 500, HANG_SECONDS = 120 };

static weir_context *doomed, *host;
static weir_event *event;
static weir_tensor *poisoned, *pinned, *pageable, *large;
static atomic_int deletions;

static weir_tensor *bytes_at(weir_place place, int64_t count) {
  weir_tensor *tensor;
  MUST(weir_tensor_empty(WEIR_UINT8, 1, &count, place, &tensor));
  return tensor;
}

static weir_status launch_trap(const weir_op_call *call) {
#ifndef WEIR_SIMULATED
  if (!trap_launch(weir_stream_handle(weir_tensor_stream(call->outputs)),
                   *(const bool *)call->args))
    return weir_fail(WEIR_ERROR_CUDA, "the launch failed");
#endif
  (void)call;
  return WEIR_OK;
}

static void run_trap(bool armed) {
  static const weir_op op = {sizeof op, "trap", NULL, launch_trap, 0, 1, .args_size = sizeof armed};
  MUST(weir_op_run(doomed, &op, NULL, &poisoned, &armed));
}

static weir_status map_pinned(void) {
  void *data;
  return weir_tensor_map(pinned, WEIR_MAP_READ, &data);
}

static weir_status map_behind_cpu_stream(void) {
  void *data;
  return weir_tensor_map(pageable, WEIR_MAP_READ, &data);
}

static weir_status export_pinned(void) {
  struct DLManagedTensorVersioned *managed;
  weir_share_options options = {sizeof options, .read_only = true};
  return weir_tensor_to_dlpack(pinned, &options, &managed);
}

static weir_status download(void) {
  char array[SMALL];
  return weir_tensor_to_array(poisoned, array, WEIR_UINT8, SMALL, NULL);
}

static weir_status upload(void) {
  weir_tensor *zeros = bytes_at(weir_cpu(), BEYOND_STAGING);
  weir_status status = weir_tensor_copy_from(large, zeros, weir_cuda(0), doomed);
  weir_tensor_release(zeros);
  return status;
}

static weir_status wait_for_context(void) { return weir_context_synchronize(doomed); }
static weir_status wait_for_cpu_context(void) { return weir_context_synchronize(host); }
static weir_status wait_for_event(void) { return weir_event_synchronize(event); }
static weir_status wait_for_device(void) { return weir_device_synchronize(weir_cuda(0)); }

static struct waiter {
  const char *name;
  weir_status (*call)(void);
  pthread_t thread;
} waiters[] = {
    {"map_pinned", .call = map_pinned},
    {"map_behind_cpu_stream", .call = map_behind_cpu_stream},
    {"export_pinned", .call = export_pinned},
    {"download", .call = download},
    {"upload", .call = upload},
    {"wait_for_context", .call = wait_for_context},
    {"wait_for_event", .call = wait_for_event},
    {"wait_for_cpu_context", .call = wait_for_cpu_context},
    {"wait_for_device", .call = wait_for_device},
};

static void *expect_loss(void *argument) {
  const struct waiter *self = argument;
  weir_status status = self->call();
  REQUIRE(status == WEIR_ERROR_DEVICE_LOST && *weir_last_error(), "%s gave \"%s\": %s", self->name,
          weir_status_name(status), weir_last_error());
  return NULL;
}

static void count_deletion(void *owner) {
  (void)owner;
  deletions++;
}

static void queue_behind_trap(void *outside) {
  weir_share_options options = {sizeof options, WEIR_SHARE_EXCLUSIVE, .deleter = count_deletion};
  weir_tensor *wrapped;
  run_trap(true);
  MUST(weir_tensor_copy_from(pinned, poisoned, weir_pinned(), doomed));
  MUST(weir_tensor_copy_from(pageable, pinned, weir_cpu(), host));
  MUST(weir_tensor_wrap(outside, WEIR_UINT8, 1, (int64_t[]){SMALL}, NULL, weir_pinned(), &options,
                        &wrapped));
  MUST(weir_tensor_copy_from(wrapped, poisoned, weir_pinned(), doomed));
  weir_tensor_release(wrapped);
  MUST(weir_event_record(event, weir_context_stream(doomed)));
}

static void check_cpu_work(void) {
  static char sent[SMALL] = "after the loss", received[SMALL];
  weir_tensor *source = bytes_at(weir_cpu(), SMALL);
  MUST(weir_tensor_from_array(source, sent, WEIR_UINT8, 1, (int64_t[]){SMALL}, weir_cpu(), host));
  MUST(weir_tensor_copy_from(pageable, source, weir_cpu(), host));
  MUST(weir_tensor_to_array(pageable, received, WEIR_UINT8, SMALL, host));
  MUST(weir_context_synchronize(host));
  REQUIRE(memcmp(sent, received, SMALL) == 0, "a CPU copy went wrong after the loss");
  weir_tensor_release(source);
}

int main(void) {
  exit_without_gpu();
  alarm(HANG_SECONDS);
  MUST(weir_context_create(weir_cuda(0), &doomed));
  MUST(weir_context_create(weir_cpu(), &host));
  MUST(weir_event_create(weir_cuda(0), 0, &event));
  poisoned = bytes_at(weir_cuda(0), SMALL);
  large = bytes_at(weir_cuda(0), BEYOND_STAGING);
  pinned = bytes_at(weir_pinned(), SMALL);
  pageable = bytes_at(weir_cpu(), SMALL);
  void *outside = gpu_malloc_pinned(SMALL);
  run_trap(false); /* a kernel's first launch would wait for the hold */
  MUST(weir_context_synchronize(doomed));

  hold *held = hold_context(doomed, HOLD_LONG_MS);
  queue_behind_trap(outside);
  for (struct waiter *w = waiters; w < waiters + LENGTH(waiters); w++)
    REQUIRE(pthread_create(&w->thread, NULL, expect_loss, w) == 0, "can't start a thread");
  sleep_ms(TIME_TO_BLOCK_MS);
#ifdef WEIR_SIMULATED
  sim_lose_device(0);
#endif
  hold_release(held);
  for (int i = 0; i < LENGTH(waiters); i++) pthread_join(waiters[i].thread, NULL);

  /* A CPU stream reports a failure once; everything else goes on reporting it. */
  for (struct waiter *w = waiters; w < waiters + LENGTH(waiters); w++)
    if (w->call != wait_for_cpu_context) expect_loss(w);
  check_cpu_work();
  weir_tensor *tensors[] = {poisoned, pinned, pageable, large};
  for (int i = 0; i < LENGTH(tensors); i++) weir_tensor_release(tensors[i]);
  weir_event_release(event);
  weir_context_release(doomed);
  weir_context_release(host);
  MUST(weir_memory_trim(weir_cpu()));
  REQUIRE(deletions == 1, "the deleter of memory with lost work ran %d times", deletions);
  printf("%d waiters got the error, and CPU work went on\n", LENGTH(waiters));
  return EXIT_SUCCESS;
}
