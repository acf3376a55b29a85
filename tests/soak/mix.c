/* Threads send patterns on random trips over the places, in rounds, and memory is measured between
 * rounds. Each stop of a trip is a new tensor.
 *
 * A bursty load releases it once it has been copied on, with that work in flight, so what the load
 * needs depends on how many threads happen to meet at one place. A continuous load does the same
 * with sizes that never repeat. A steady load keeps it until the thread next stops there, so its
 * need is constant. */
#include <pthread.h>
#include <stdatomic.h>

#include "hold.h"
#include "ledger.h"
#include "random.h"

enum { THREADS = 16, MOST_STOPS = 6, SHELF_DEPTH = 2 };

typedef struct worker {
  pthread_t thread;
  weir_context *ctx;
  rng random;
  int64_t trips, bytes;
  weir_tensor *shelf[MOST_SIZES][PLACES][SHELF_DEPTH]; /* what a steady load keeps */
} worker;

typedef struct trip {
  int64_t bytes;
  int size, count;
  int places[MOST_STOPS]; /* the first and the last are on the host */
  int visits[MOST_STOPS]; /* earlier stops at the same place */
} trip;

static worker workers[THREADS];
static pthread_barrier_t turn;
static atomic_bool resting;
static soak_load load;
static bool is_steady;
static int64_t sizes[MOST_SIZES];
static int size_count;

static trip draw_trip(rng *random) {
  static const int places[] = {CPU, PINNED, DEVICE, DEVICE};
  trip plan = {.size = (int)rng_between(random, 0, size_count - 1)};
  plan.bytes = sizes[plan.size];
  if (load == CONTINUOUS)
    plan.bytes = 4 * rng_between(random, 1 + plan.bytes / 16, plan.bytes / 4 + 1);
  for (bool fits = false; !fits;) {
    int visits[PLACES] = {0};
    plan.count = (int)rng_between(random, 3, MOST_STOPS);
    fits = true;
    for (int i = 0; i < plan.count; i++) {
      plan.places[i] = places[rng_between(random, 0, i == 0 || i == plan.count - 1 ? 1 : 3)];
      plan.visits[i] = visits[plan.places[i]]++;
      fits &= !is_steady || plan.visits[i] < SHELF_DEPTH;
    }
  }
  return plan;
}

static weir_tensor *flipped(weir_tensor *tensor) {
  weir_tensor *view;
  MUST(weir_tensor_flip(tensor, 0, &view));
  weir_tensor_release(tensor);
  return view;
}

/* Makes the tensor of a stop: the pattern of `seed`, or a copy of `from`, which it releases. */
static weir_tensor *arrive(worker *self, const trip *plan, int stop, weir_tensor *from,
                           uint64_t seed) {
  int place = plan->places[stop];
  weir_tensor **kept = is_steady ? &self->shelf[plan->size][place][plan->visits[stop]] : NULL;
  if (kept)
    weir_tensor_release(*kept);
  else
    ledger_enter(place, plan->bytes);
  bool borrows = stop < plan->count - 1 && rng_chance(&self->random, 20);
  const worker *carrier = borrows ? &workers[rng_next(&self->random) % THREADS] : self;
  weir_tensor *tensor = from ? moved(from, place_at(place), carrier->ctx)
                             : patterned(place_at(place), WEIR_INT32, plan->bytes, seed);
  if (kept) *kept = weir_tensor_retain(tensor);
  if (!kept && from) ledger_enter(plan->places[stop - 1], -plan->bytes);
  return tensor;
}

static void make_trip(worker *self) {
  trip plan = draw_trip(&self->random);
  uint64_t seed = rng_next(&self->random);
  bool flips = rng_chance(&self->random, 25);
  weir_tensor *tensor = arrive(self, &plan, 0, NULL, seed);
  for (int stop = 1; stop < plan.count; stop++) {
    if (flips && (stop == 1 || stop == plan.count - 1)) tensor = flipped(tensor);
    tensor = arrive(self, &plan, stop, tensor, seed);
  }
  verify(tensor, plan.bytes, seed);
  weir_tensor_release(tensor);
  if (!is_steady) ledger_enter(plan.places[plan.count - 1], -plan.bytes);
  self->trips++;
  self->bytes += plan.bytes;
}

static void stock_shelf(worker *self) {
  for (int size = 0; size < size_count; size++)
    for (int place = 0; place < PLACES; place++)
      for (int i = 0; i < SHELF_DEPTH; i++) {
        weir_tensor **kept = &self->shelf[size][place][i];
        ledger_enter(place, sizes[size]);
        if (place == DEVICE)
          MUST(weir_tensor_empty(WEIR_UINT8, 1, &sizes[size], place_at(place), kept));
        else /* written, so that its pages are resident from the start */
          *kept = patterned(place_at(place), WEIR_UINT8, sizes[size], 0);
      }
  MUST(weir_device_synchronize(weir_cuda(0)));
}

static void *work(void *argument) {
  worker *self = argument;
  for (int round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(&turn);
    do make_trip(self);
    while (!resting);
    pthread_barrier_wait(&turn);
  }
  return NULL;
}

static void run_round(int round, int64_t seconds) {
  resting = false;
  pthread_barrier_wait(&turn);
  for (int64_t i = 0; i < seconds; i++) sleep_ms((1000 + ROUNDS - 1) / ROUNDS);
  resting = true;
  pthread_barrier_wait(&turn);
  int64_t trips = 0, verified = 0;
  for (int i = 0; i < THREADS; i++) {
    trips += workers[i].trips;
    verified += workers[i].bytes;
  }
  ledger_sample(round, seconds * (round + 1) / ROUNDS, trips, verified);
}

static void dismiss(worker *self) {
  pthread_join(self->thread, NULL);
  MUST(weir_context_synchronize(self->ctx));
  weir_context_release(self->ctx);
  for (int size = 0; size < size_count; size++)
    for (int place = 0; place < PLACES; place++)
      for (int i = 0; i < SHELF_DEPTH && is_steady; i++) {
        weir_tensor_release(self->shelf[size][place][i]);
        ledger_enter(place, -sizes[size]);
      }
}

void soak_mix(int64_t seconds, int64_t largest, soak_load kind) {
  load = kind;
  is_steady = kind == STEADY;
  for (size_count = 0; largest >> 2 * size_count >= 4; size_count++)
    sizes[size_count] = (largest >> 2 * size_count) / 4 * 4;
  printf("a %s load: %d threads on %d contexts, tensors of up to %.0f MiB\n",
         is_steady        ? "steady"
         : kind == BURSTY ? "bursty"
                          : "continuous",
         THREADS, THREADS, in_mib(largest));
  /* The scratch that copies use at once varies, so a load of constant need goes without. */
  MUST(weir_memory_set_scratch_limit(weir_cuda(0), is_steady ? 0 : 256 * MIB));
  ledger_open();
  pthread_barrier_init(&turn, NULL, THREADS + 1);
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (worker){.random = {(uint64_t)i}};
    MUST(weir_context_create(weir_cuda(0), &workers[i].ctx));
    if (is_steady) stock_shelf(&workers[i]);
    REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no more threads");
  }
  for (int round = 0; round < ROUNDS; round++) run_round(round, seconds);
  for (int i = 0; i < THREADS; i++) dismiss(&workers[i]);
  pthread_barrier_destroy(&turn);
  if (is_steady) ledger_require_flat();
}
