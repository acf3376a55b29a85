/* Exit with live objects and work in flight is quiet. */
#include <pthread.h>
#include <stdatomic.h>

#include "guest.h"

/* Volatile, so that a leak checker finds them. */
static weir_context *volatile context;
static weir_tensor *volatile tensors[3];
static struct DLManagedTensorVersioned *volatile exported;
static hold *volatile held;

static void leave_work(weir_place from, weir_place to) {
  context = new_context(to);
  tensors[0] = new_pattern(from, LARGE, 1);
  tensors[1] = new_pattern(to, LARGE, 2);
  tensors[2] = new_pattern(to, 16, 3);
  struct DLManagedTensorVersioned *managed = NULL;
  OK(weir_tensor_to_dlpack(tensors[2], NULL, &managed));
  exported = managed;
  OK(weir_context_set_current(to, context));
  held = hold_context(context, HOLD_BRIEF_MS);
  for (int i = 0; i < 100; i++) OK(weir_tensor_copy_from(tensors[1], tensors[0], to, context));
}

void exit_with_cpu_work_in_flight(void) {
  leave_work(weir_cpu(), weir_cpu());
  sleep_ms(HOLD_BRIEF_MS + 10);
}

/* As a C++ static's destructor would, after the CUDA runtime has shut down. */
static void release_late(void) {
  if (!context) return;
  for (int i = 0; i < 3; i++) weir_tensor_release(tensors[i]);
  OK(weir_context_set_current(weir_context_place(context), NULL));
  weir_context_release(context);
}

void exit_with_gpu_work_in_flight(void) {
  EXPECT(atexit(release_late) == 0);
  need_gpu();
  leave_work(weir_pinned(), weir_cuda(0));
}

static atomic_int trips;

static void *travel(void *unused) {
  for (;; trips++) round_trip(weir_cpu(), NULL);
  return unused;
}

void exit_while_threads_are_busy(void) {
  need_plain_allocator();
  pthread_t thread;
  for (int i = 0; i < 2; i++) EXPECT(pthread_create(&thread, NULL, travel, NULL) == 0);
  while (trips < 2) sleep_ms(1);
}
