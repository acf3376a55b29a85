/* From a seed to a program, and the checks at its end. */
#include <sys/prctl.h>

#include "world.h"
#ifdef WEIR_SIMULATED
#include "sim.h"
#endif

struct world world;

static const struct kind {
  void (*run)(void);
  int weight;
} kinds[] = {
    {step_allocate, 24}, {step_view, 10},      {step_release, 14},    {step_action, 130},
    {step_read, 14},     {step_burst, 2},      {step_copy, 24},       {step_batch, 18},
    {step_context, 8},   {step_delay, 20},     {step_synchronize, 4}, {step_trim, 1},
    {step_limit, 2},     {step_wrap, 16},      {step_map, 20},        {step_export, 14},
    {step_touch, 44},    {step_close, 20},     {step_capture, 10},    {step_replay, 24},
    {step_forget, 3},    {step_concurrent, 3}, {step_contend, 2},     {step_owner_capture, 12},
};

enum { OPENING_CONTEXTS = 4, OPENING_STEPS = 7 };

void programs_start(int64_t first_seed) {
#ifdef WEIR_SIMULATED
  sim_set_peer_access(first_seed / SEEDS_PER_MACHINE % 2 == 0);
#else
  (void)first_seed;
#endif
  exit_without_gpu();
  prctl(PR_SET_TIMERSLACK, 1000UL); /* CPU ops sleep for microseconds */
  world.gpus = weir_device_count() < MAX_GPUS ? weir_device_count() : MAX_GPUS;
  outside_start();
  threads_start();
}

static weir_place place_number(int64_t index) {
  return index == 0 ? weir_cpu() : index == 1 ? weir_pinned() : weir_cuda((int)index - 2);
}

/* Few places and dtypes in each program, so that its steps meet. */
static void draw_setting(void) {
  static const weir_dtype dtypes[] = {WEIR_INT32, WEIR_INT64, WEIR_UINT8, WEIR_INT16};
  int64_t size = below(5000); /* the largest sizes fill several staging slots */
  world.scale = size == 0 ? 450000 : size < 40 ? 80000 : size < 150 ? 900 : 12 + below(40);
  world.dtypes[0] = dtypes[below(2)];
  world.dtypes[1] = dtypes[below(4)];
  world.places[0] = weir_cuda((int)below(world.gpus));
  for (int i = 1; i < LENGTH(world.places); i++)
    world.places[i] = place_number(below(2 + world.gpus));
  /* A small scratch makes the larger copies go round it, on their stream and its helper. */
  static const size_t scratches[] = {0, 128 << 10, 128 << 10, 512 << 10, 256 << 20};
  for (int i = 0; i < world.gpus; i++)
    MUST(weir_memory_set_scratch_limit(weir_cuda(i), scratches[below(LENGTH(scratches))]));
  world.never_fences = chance(40);
  world.may_fail_ops = chance(20);
  world.has_failed = world.has_cpu_scratch = false;
#ifdef WEIR_SIMULATED
  sim_set_eager_percent(chance(70) ? 0 : (int)below(101));
#endif
}

static void (*draw_step(int index, rng *random))(void) {
  if (index < OPENING_STEPS) return index < OPENING_CONTEXTS ? step_context : step_allocate;
  int total = 0;
  for (int i = 0; i < LENGTH(kinds); i++) total += kinds[i].weight;
  const struct kind *kind = kinds;
  for (int64_t left = rng_between(random, 0, total - 1); left >= kind->weight; kind++)
    left -= kind->weight;
  return kind->run;
}

/* Ends everything while work is pending, and reads back what the tensors hold. */
static void finish(void) {
  bool contexts_first = chance(50);
  for (int i = 0; i < WINDOWS; i++) window_close(&world.windows[i]);
  for (int i = 0; i < GRAPHS; i++) graph_forget(&world.graphs[i]);
  for (int i = 0; i < CONTEXTS && contexts_first; i++) {
    weir_context_release(world.contexts[i].handle);
    world.contexts[i] = (context){0};
  }
  for (tensor *t = world.slots; t < world.slots + SLOTS; t++) {
    if (t->buffer) {
      action last = {READ, .src = whole_of(t), .seed = 1};
      last.ctx = any_context(t->buffer->place, t->buffer->place, false);
      action_run(&last);
    }
    drop(t);
  }
  for (int i = 0; i < CONTEXTS; i++) {
    weir_context_release(world.contexts[i].handle);
    world.contexts[i] = (context){0};
  }
}

static void check_nothing_is_left(void) {
  for (int i = 1; i < 2 + world.gpus; i++)
    check_status(weir_device_synchronize(place_number(i)), world.has_failed);
  for (int i = 0; i < 2 + world.gpus; i++) {
    weir_memory_stats stats = {.size = sizeof stats};
    MUST(weir_memory_get_stats(place_number(i), &stats));
    REQUIRE(stats.in_use == 0, "%zu bytes at %s were never released", stats.in_use,
            weir_place_name(place_number(i)).text);
  }
  outside_finish();
  model_reset();
}

void program_run(int64_t seed, uint64_t steps) {
  rng random = {(uint64_t)seed};
#ifdef WEIR_SIMULATED
  sim_seed((uint64_t)seed);
#endif
  world.random.state = rng_next(&random);
  draw_setting();
  bool hands_over = chance(15);
  for (int i = 0, thread = 0, length = 16 + (int)below(40); i < length; i++) {
    void (*step)(void) = draw_step(i, &random);
    if (hands_over && rng_chance(&random, 30)) thread = (int)rng_between(&random, 0, THREADS - 1);
    world.random.state = rng_next(&random);
    if (!(steps >> i & 1)) continue;
    int runner = step == step_concurrent || step == step_contend ? 0 : thread;
    if (runner != 0) NOTE("on thread %d:", runner);
    bool is_beside =
        world.never_fences && step != step_synchronize && step != step_limit && chance(25);
    (is_beside ? run_beside_capture : run_on_thread)(runner, step);
  }
  world.random.state = rng_next(&random);
  NOTE("at the end:");
  finish();
  check_nothing_is_left();
}
