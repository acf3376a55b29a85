/* OpenBLAS has threads and settings of its own, which weir must not let harm the application. */
#include "operand.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(openblas, .timeout = TIMEOUT);

#define LIBRARY "libopenblas.so.0"
#define SIZE 384 /* enough for OpenBLAS to use its threads */

/* Queues products of ones, and returns their output. */
static weir_tensor *queue_products(weir_context *ctx, int count) {
  weir_tensor *a = new_filled(WEIR_FLOAT32, 1, ctx, SHAPE(SIZE, SIZE));
  weir_tensor *out = new_tensor(WEIR_FLOAT32, weir_cpu(), SHAPE(SIZE, SIZE));
  for (int i = 0; i < count; i++) OK(weir_matmul(out, a, a, 0, ctx));
  RELEASE(a);
  return out;
}

static void multiply(void) {
  weir_context *ctx = new_context(weir_cpu());
  weir_tensor *out = queue_products(ctx, 1);
  CHECK_ALL(out, SIZE, ctx);
  RELEASE(out);
  weir_context_release(ctx);
}

static void check_thread_setting_is_kept(void *library) {
  CHECK(library != NULL, "%s", dlerror());
  ((void (*)(int))dlsym(library, "openblas_set_num_threads"))(2);
  int (*get_threads)(void) = (int (*)(void))dlsym(library, "openblas_get_num_threads");
  int before = get_threads();
  OK(weir_set_num_threads(1));
  multiply();
  CHECK(get_threads() == before);
}

Test(openblas, is_loaded_by_the_first_product_and_keeps_its_thread_setting) {
  CHECK(dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD) == NULL);
  multiply();
  check_thread_setting_is_kept(dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD));
}

Test(openblas, the_applications_own_keeps_its_thread_setting) {
  check_thread_setting_is_kept(dlopen(LIBRARY, RTLD_NOW));
}

static void check_child(pid_t child) {
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0, "the child's status is 0x%x", status);
}

Test(openblas, both_sides_of_a_fork_go_on_with_products_in_flight) {
  weir_context *ctx = new_context(weir_cpu());
  for (int round = 0; round < 4; round++) {
    weir_tensor *out = queue_products(ctx, 20);
    sleep_ms(2);
    pid_t child = fork();
    if (child == 0) {
      alarm(TIMEOUT / 2);
      multiply();
      _exit(0);
    }
    check_child(child);
    CHECK_ALL(out, SIZE, ctx);
    RELEASE(out);
  }
  weir_context_release(ctx);
}

/* A product into wrapped memory runs on the caller, which is the one thread that a fork keeps. */
static void multiply_on_this_thread(void) {
  static float values[SIZE][SIZE];
  weir_tensor *a = new_filled(WEIR_FLOAT32, 1, NULL, SHAPE(SIZE, SIZE)), *out;
  OK(weir_tensor_wrap(values, WEIR_FLOAT32, SHAPE(SIZE, SIZE), NULL, weir_cpu(), NULL, &out));
  OK(weir_device_synchronize(weir_cpu()));
  OK(weir_matmul(out, a, a, 0, NULL));
  CHECK_ALL(out, SIZE, NULL);
  RELEASE(a, out);
}

Test(openblas, the_thread_that_forked_multiplies_in_the_child) {
  multiply_on_this_thread();
  pid_t child = fork();
  if (child == 0) {
    alarm(TIMEOUT / 8);
    multiply_on_this_thread();
    _exit(0);
  }
  check_child(child);
}

/* The serial build is not thread-safe, and mixes up the operands of products that run at once. */
Test(openblas, products_on_several_threads_keep_their_operands_apart) {
  enum { CONTEXTS = 4, COUNT = 2000, SIDE = 60 };
  weir_context *ctx[CONTEXTS];
  weir_tensor *a[CONTEXTS], *out[CONTEXTS];
  for (int i = 0; i < CONTEXTS; i++) {
    ctx[i] = new_context(weir_cpu());
    a[i] = new_filled(WEIR_FLOAT32, i + 1, ctx[i], SHAPE(COUNT, SIDE, SIDE));
    out[i] = new_tensor(WEIR_FLOAT32, weir_cpu(), SHAPE(COUNT, SIDE, SIDE));
  }
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < CONTEXTS; i++) OK(weir_matmul(out[i], a[i], a[i], 0, ctx[i]));
    for (int i = 0; i < CONTEXTS; i++) CHECK_ALL(out[i], SIDE * (i + 1) * (i + 1), ctx[i]);
  }
  for (int i = 0; i < CONTEXTS; i++) {
    RELEASE(a[i], out[i]);
    weir_context_release(ctx[i]);
  }
}

static weir_context *late_context;
static weir_tensor *late_output;

/* Runs after weir's exit handler, and before OpenBLAS frees its buffers. */
static void multiply_late(void) {
  weir_status status = weir_matmul(late_output, late_output, late_output, 0, late_context);
  if (status == WEIR_OK) status = weir_context_synchronize(late_context);
  if (status != WEIR_ERROR_STATE) _exit(1);
}

Test(openblas, exit_waits_for_the_product_in_flight_and_starts_no_other) {
  pid_t child = fork();
  if (child == 0) {
    alarm(TIMEOUT / 2);
    if (atexit(multiply_late) != 0) _exit(1);
    late_context = new_context(weir_cpu());
    late_output = queue_products(late_context, 200);
    sleep_ms(2);
    exit(0);
  }
  check_child(child);
}
