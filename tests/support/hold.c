#include "hold.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct hold {
  gpu_hold *gpu;
  int milliseconds;
  pthread_t caller;
  atomic_bool released, expired;
  atomic_int references;
};

static void require(bool succeeded, const char *what) {
  if (succeeded) return;
  (void)fprintf(stderr, "can't hold a stream: %s\n", what);
  abort();
}

void sleep_ms(int milliseconds) {
  nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

static void drop(hold *held) {
  if (atomic_fetch_sub(&held->references, 1) == 1) free(held);
}

static weir_status gate(const weir_op_call *call) {
  hold *held = *(hold *const *)call->args;
  require(!pthread_equal(held->caller, pthread_self()), "the gate ran on the calling thread");
  for (int waited = 0; waited < held->milliseconds && !held->released; waited++) sleep_ms(1);
  held->expired = true;
  drop(held);
  return WEIR_OK;
}

/* The input looks large, so that the op is queued and not run inline. */
static void queue_gate(weir_context *ctx, hold *held) {
  static const weir_op op = {.size = sizeof op,
                             .name = "gate",
                             .cpu = gate,
                             .input_count = 1,
                             .args_size = sizeof(hold *)};
  static char byte;
  weir_share_options options = {.size = sizeof options, .sharing = WEIR_SHARE_EXCLUSIVE};
  weir_tensor *input = NULL;
  weir_status status = weir_tensor_wrap(&byte, WEIR_UINT8, 1, (int64_t[]){INT32_MAX},
                                        (int64_t[]){0}, weir_cpu(), &options, &input);
  if (status == WEIR_OK)
    status = weir_op_run(ctx, &op, (const weir_tensor *[]){input}, NULL, (const void *)&held);
  require(status == WEIR_OK, weir_last_error());
  weir_tensor_release(input);
}

hold *hold_context(weir_context *ctx, int milliseconds) {
  weir_place place = weir_context_place(ctx);
  bool on_gpu = place.kind == WEIR_PLACE_CUDA;
  hold *held = malloc(sizeof *held);
  require(held != NULL, "out of memory");
  *held =
      (hold){.milliseconds = milliseconds, .caller = pthread_self(), .references = on_gpu ? 1 : 2};
  void *stream = weir_stream_handle(weir_context_stream(ctx));
  if (on_gpu)
    held->gpu = gpu_hold_stream(place.device, stream, milliseconds);
  else
    queue_gate(ctx, held);
  return held;
}

bool hold_expired(const hold *held) {
  return held->gpu ? gpu_can_hold() && !gpu_is_held(held->gpu) : held->expired;
}

void hold_release(hold *held) {
  if (held->gpu) gpu_release(held->gpu);
  held->released = true;
  drop(held);
}
