/* Several threads on shared tensors, contexts and allocators, on the simulated GPU. It has a plain
 * main because Criterion can't run under ThreadSanitizer. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir/weir.h>

#include "random.h"
#include "sim.h"

enum { THREADS = 6, ROUNDS = 60, PLACES = 4, PART = 70001, LARGE = 5 << 20 };

static const weir_place places[PLACES] = {
    {WEIR_PLACE_CPU, 0}, {WEIR_PLACE_PINNED, 0}, {WEIR_PLACE_CUDA, 0}, {WEIR_PLACE_CUDA, 1}};
static weir_tensor *constant;       /* all threads read it */
static weir_tensor *arenas[PLACES]; /* each thread owns one part of each */

static void require(bool holds, int line, const char *what) {
  if (holds) return;
  (void)fprintf(stderr, "threads.c:%d: %s (last error: %s)\n", line, what, weir_last_error());
  abort();
}

#define REQUIRE(condition) require(condition, __LINE__, #condition)
#define OK(call) require((call) == WEIR_OK, __LINE__, #call)

static weir_place any_place(rng *random) { return places[rng_between(random, 0, PLACES - 1)]; }

/* On a default context, which all threads share, or on one that is released at once. */
static void copy(rng *random, weir_tensor *dst, const weir_tensor *src, weir_place place) {
  weir_context *ctx = NULL;
  if (rng_chance(random, 50))
    OK(weir_context_create(place.kind == WEIR_PLACE_CUDA ? place : weir_tensor_place(src), &ctx));
  OK(weir_tensor_copy_from(dst, src, place, ctx));
  weir_context_release(ctx);
}

static weir_tensor *new_pattern(int64_t bytes, uint64_t seed, weir_place place) {
  void *data = malloc((size_t)bytes);
  REQUIRE(data != NULL);
  pattern_fill(data, (size_t)bytes, seed);
  weir_share_options options = {
      .size = sizeof options, .sharing = WEIR_SHARE_EXCLUSIVE, .deleter = free, .owner = data};
  weir_tensor *wrapped = NULL, *tensor = NULL;
  OK(weir_tensor_wrap(data, WEIR_UINT8, 1, &bytes, NULL, weir_cpu(), &options, &wrapped));
  OK(weir_tensor_create(WEIR_DTYPE_NONE, &tensor));
  OK(weir_tensor_copy_from(tensor, wrapped, place, NULL));
  weir_tensor_release(wrapped);
  return tensor;
}

static void verify(rng *random, const weir_tensor *tensor, uint64_t seed) {
  weir_tensor *host = NULL;
  void *data = NULL;
  OK(weir_tensor_create(WEIR_DTYPE_NONE, &host));
  copy(random, host, tensor, places[rng_between(random, 0, 1)]);
  OK(weir_tensor_map(host, WEIR_MAP_READ, &data));
  REQUIRE(pattern_mismatch(data, (size_t)weir_tensor_numel(host), seed) < 0);
  weir_tensor_release(host);
}

static void move_around(rng *random) {
  uint64_t seed = rng_next(random);
  int64_t bytes = rng_between(random, 1, rng_chance(random, 5) ? LARGE : PART);
  weir_tensor *tensor = new_pattern(bytes, seed, any_place(random));
  for (int hop = 0; hop < 3; hop++) copy(random, tensor, tensor, any_place(random));
  verify(random, tensor, seed);
  weir_tensor_release(tensor);
}

static void pass_through_arenas(rng *random, int64_t thread) {
  uint64_t seed = rng_next(random);
  weir_tensor *last = new_pattern(PART, seed, any_place(random));
  for (int hop = 0; hop < 3; hop++) {
    weir_tensor *part = NULL;
    OK(weir_tensor_slice(arenas[rng_between(random, 0, PLACES - 1)], 0, thread * PART,
                         (thread + 1) * PART, 1, &part));
    copy(random, part, last, weir_tensor_place(part));
    weir_tensor_release(last);
    last = part;
  }
  verify(random, last, seed);
  weir_tensor_release(last);
}

static void *work(void *argument) {
  int64_t thread = *(int *)argument;
  rng random = {(uint64_t)thread};
  for (int round = 0; round < ROUNDS; round++) {
    move_around(&random);
    pass_through_arenas(&random, thread);
    verify(&random, constant, 1);
    if (rng_chance(&random, 5)) OK(weir_memory_trim(any_place(&random)));
    if (rng_chance(&random, 5)) OK(weir_device_synchronize(any_place(&random)));
  }
  return NULL;
}

int main(void) {
  sim_set_eager_percent(10);
  constant = new_pattern(PART, 1, weir_cuda(0));
  for (int i = 0; i < PLACES; i++)
    OK(weir_tensor_empty(WEIR_UINT8, 1, (int64_t[]){(int64_t)THREADS * PART}, places[i],
                         &arenas[i]));

  pthread_t threads[THREADS];
  int indices[THREADS];
  for (int i = 0; i < THREADS; i++) {
    indices[i] = i;
    REQUIRE(pthread_create(&threads[i], NULL, work, &indices[i]) == 0);
  }
  for (int i = 0; i < THREADS; i++) REQUIRE(pthread_join(threads[i], NULL) == 0);

  weir_tensor_release(constant);
  for (int i = 0; i < PLACES; i++) weir_tensor_release(arenas[i]);
  for (int i = 0; i < PLACES; i++) {
    weir_memory_stats stats = {.size = sizeof stats};
    OK(weir_memory_trim(places[i]));
    OK(weir_memory_get_stats(places[i], &stats));
    REQUIRE(stats.in_use == 0 && stats.cached == 0);
  }
  REQUIRE(sim_count().device_bytes == 0);
  printf("%d threads ran %d rounds each\n", THREADS, ROUNDS);
  return 0;
}
