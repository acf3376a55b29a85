/* The caller's current device, and what weir leaves alone until it is asked for a GPU. */
#include <dlfcn.h>
#include <signal.h>

#include "guest.h"

#ifdef WEIR_SIMULATED
#include "sim.h"

static void enter_the_callers_device(void) { gpu_set_current_device(1); }
static bool on_the_callers_device(void) { return gpu_current_device() == 1; }
static bool cuda_is_untouched(void) { return sim_count().calls[SIM_COUNT] == 0; }
#else
/* One GPU is enough for a context of the caller's own, which weir must leave current too. */
static void *own_context;
static int (*get_context)(void **);

static void enter_the_callers_device(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  EXPECT(driver);
  int (*create)(void **, unsigned, int) = dlsym(driver, "cuCtxCreate_v2");
  get_context = dlsym(driver, "cuCtxGetCurrent");
  EXPECT(create && get_context && create(&own_context, 0, weir_device_count() - 1) == 0);
}

static bool on_the_callers_device(void) {
  void *current = NULL;
  return get_context(&current) == 0 && current == own_context;
}

static bool cuda_is_untouched(void) { return !dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD); }
#endif

#define KEEPS(step) (step, EXPECT(on_the_callers_device()))

static weir_status fail_on_gpu_0(const weir_op_call *call) {
  (void)call;
  EXPECT(!on_the_callers_device());
  return weir_fail(WEIR_ERROR_KERNEL, "gave up");
}

void current_device_is_kept(void) {
  need_gpu();
  enter_the_callers_device();
  weir_place gpu = weir_cuda(0);
  weir_context *ctx = NULL;
  weir_tensor *a = NULL, *b = NULL, *imported = NULL;
  weir_event *event = NULL;
  weir_graph *graph = NULL;
  struct DLManagedTensorVersioned *managed = NULL;
  weir_op failing = {sizeof failing, "failing", NULL, fail_on_gpu_0, .output_count = 0};
  KEEPS(ctx = new_context(gpu));
  KEEPS(round_trip(gpu, ctx));
  KEEPS(a = new_pattern(weir_pinned(), MIB, 1));
  KEEPS(OK(weir_tensor_empty(WEIR_FLOAT32, 1, (int64_t[]){MIB}, gpu, &b)));
  KEEPS(OK(weir_graph_begin(ctx)));
  KEEPS(OK(weir_tensor_copy_from(b, a, gpu, ctx)));
  KEEPS(OK(weir_graph_end(ctx, &graph)));
  KEEPS(OK(weir_graph_replay(graph)));
  KEEPS(OK(weir_relu(b, b, ctx)));
  KEEPS(OK(weir_tensor_map(a, WEIR_MAP_WRITE, &(void *){NULL})));
  KEEPS(OK(weir_event_create(gpu, 0, &event)));
  KEEPS(OK(weir_event_record(event, weir_context_stream(ctx))));
  KEEPS(OK(weir_event_synchronize(event)));
  KEEPS(OK(weir_tensor_to_dlpack(b, NULL, &managed)));
  KEEPS(OK(weir_tensor_from_dlpack(managed, NULL, &imported)));
  KEEPS(EXPECT(holds_pattern(imported, 1)));
  KEEPS(OK(weir_device_synchronize(gpu)));
  KEEPS(FAILS(weir_op_run(ctx, &failing, NULL, NULL, NULL), WEIR_ERROR_KERNEL, "gave up"));
  KEEPS(weir_graph_release(graph));
  KEEPS(weir_event_release(event));
  KEEPS(weir_tensor_release(a));
  KEEPS(weir_tensor_release(b));
  KEEPS(weir_tensor_release(imported));
  KEEPS(weir_context_release(ctx));
  KEEPS(OK(weir_memory_trim(gpu)));
  KEEPS(OK(weir_memory_trim(weir_pinned())));
}

void cpu_work_leaves_cuda_and_signals_alone(void) {
  struct sigaction before[SIGSYS + 1], after;
  for (int number = 1; number <= SIGSYS; number++) sigaction(number, NULL, &before[number]);
  round_trip(weir_cpu(), NULL);
  EXPECT(cuda_is_untouched());
  for (int number = 1; number <= SIGSYS; number++)
    EXPECT(sigaction(number, NULL, &after) == 0 && after.sa_handler == before[number].sa_handler);

  /* If a worker took this signal, it would end the process. */
  sigset_t set;
  EXPECT(sigemptyset(&set) == 0 && sigaddset(&set, SIGUSR1) == 0);
  EXPECT(pthread_sigmask(SIG_BLOCK, &set, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
  sleep_ms(20);
  EXPECT(sigwaitinfo(&set, NULL) == SIGUSR1);
}
