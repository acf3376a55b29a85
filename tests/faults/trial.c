#include "trial.h"

#include <inttypes.h>
#include <time.h>

#include "hold.h"
#include "sim.h"

typedef enum content { OLD = 1, NEW, LATER, DAMAGED } content;

struct stage stage;

static outcome *decision;
static fault_kind fault;
static bool tolerant = true, filled;
static weir_context *writers[2];
static float *array;

static float value_of(content kind, int64_t index) { return (float)(4 * index + kind); }

static void fill_array(content kind) {
  for (int64_t i = 0; i < stage.shape[0] * COLUMNS; i++) array[i] = value_of(kind, i);
}

/* What a successful read left in the array, which must be one write's values throughout. */
static content content_of(int64_t first, int64_t count) {
  content kind = array[0] == value_of(OLD, first) ? OLD : NEW;
  for (int64_t i = 0; i < count; i++)
    REQUIRE(array[i] == value_of(kind, first + i), "element %" PRId64 " read as a success, with %g",
            first + i, array[i]);
  return kind;
}

__attribute__((noreturn)) static void outlive_loss(void) {
  int64_t count = stage.shape[0] * COLUMNS;
  if (filled && weir_tensor_to_array(stage.dst, array, WEIR_FLOAT32, count, NULL) == WEIR_OK)
    content_of(0, count);
  weir_tensor_release(stage.dst);
  weir_tensor_release(stage.src);
  weir_context_release(stage.ctx);
  weir_tensor *host;
  fill_array(NEW);
  MUST(weir_tensor_create(WEIR_DTYPE_NONE, &host));
  MUST(weir_tensor_from_array(host, array, WEIR_FLOAT32, 2, stage.shape, weir_cpu(), NULL));
  MUST(weir_relu(host, host, NULL));
  fill_array(LATER);
  MUST(weir_tensor_to_array(host, array, WEIR_FLOAT32, count, NULL));
  REQUIRE(content_of(0, count) == NEW, "CPU work went wrong after the loss");
  decision->fired = true;
  _exit(EXIT_SUCCESS);
}

bool failed(weir_status status, const char *call) {
  if (status == WEIR_OK) return false;
  REQUIRE(*weir_last_error(), "%s gave %s without a message", call, weir_status_name(status));
  REQUIRE(tolerant && fault_fired(), "%s failed without cause: %s", call, weir_last_error());
  bool fits = fault == FAULT_LOSS ? status == WEIR_ERROR_DEVICE_LOST
                                  : status == WEIR_ERROR_NO_MEMORY ||
                                        (fault == FAULT_DRIVER && (status == WEIR_ERROR_CUDA ||
                                                                   status == WEIR_ERROR_NO_DEVICE));
  REQUIRE(fits, "%s gave %s: %s", call, weir_status_name(status), weir_last_error());
  fault_stop();
  if (fault == FAULT_LOSS) outlive_loss();
  return true;
}

static void fill(weir_tensor *tensor, content kind, weir_context *ctx) {
  fill_array(kind);
  INSIST(weir_tensor_from_array(tensor, array, WEIR_FLOAT32, 2, stage.shape,
                                weir_tensor_place(tensor), ctx));
}

/* By halves, since a batch may write one and mark the other. */
static content inspect(int half) {
  int64_t rows = stage.shape[0] / 2, count = rows * COLUMNS;
  weir_tensor *part;
  INSIST(weir_tensor_slice(stage.dst, 0, half * rows, (half + 1) * rows, 1, &part));
  int failures = 0;
  while (failures < 2 &&
         failed(weir_tensor_to_array(part, array, WEIR_FLOAT32, count, NULL), "reading `dst`"))
    failures++;
  weir_tensor_release(part);
  return failures == 2 ? DAMAGED : content_of(half * count, count);
}

static void attempt(const scenario *what, int64_t nth) {
  fill(stage.src, NEW, writers[0]);
  fill(stage.dst, OLD, writers[1]);
  filled = true;
  if (nth > 0) fault_arm(fault, nth);
  bool reported = failed(what->operation(), what->name);
  fill(stage.src, LATER, writers[0]); /* must wait for whatever the operation did queue */
  content halves[] = {inspect(0), inspect(1)};
  fault_stop();
  bool is_old[] = {halves[0] == OLD, halves[1] == OLD};
  REQUIRE(reported || !(is_old[0] || is_old[1]), "the call succeeded, but wrote nothing");
  REQUIRE(is_old[0] == is_old[1], "the call wrote one half, and left the other unmarked");
}

static void set_stage(const scenario *what) {
  MUST(weir_place_parse(what->from, &stage.from));
  MUST(weir_place_parse(what->to, &stage.to));
  stage.shape[0] = what->rows;
  stage.shape[1] = COLUMNS;
  INSIST(weir_context_create(stage.to.kind == WEIR_PLACE_CUDA ? stage.to : stage.from, &stage.ctx));
  INSIST(weir_context_create(stage.from, &writers[0]));
  INSIST(weir_context_create(stage.to, &writers[1]));
  INSIST(weir_tensor_empty(WEIR_FLOAT32, 2, stage.shape, stage.from, &stage.src));
  INSIST(weir_tensor_empty(WEIR_FLOAT32, 2, stage.shape, stage.to, &stage.dst));
}

static void clear_stage(void) {
  weir_tensor_release(stage.src);
  weir_tensor_release(stage.dst);
  weir_context_release(stage.ctx);
  for (int i = 0; i < LENGTH(writers); i++) weir_context_release(writers[i]);
  stage = (struct stage){.owed_deletions = stage.owed_deletions};
  writers[0] = writers[1] = NULL;
}

static const weir_place places[] = {
    {WEIR_PLACE_CUDA, 0}, {WEIR_PLACE_CUDA, 1}, {WEIR_PLACE_CPU, 0}, {WEIR_PLACE_PINNED, 0}};

/* Also collects the reports of failed writes. */
static void synchronize(void) {
  for (int i = 0; i < LENGTH(places); i++) INSIST(weir_device_synchronize(places[i]));
}

static void give_memory_back(void) {
  for (int i = 0; i < LENGTH(places); i++) {
    weir_memory_stats stats = {.size = sizeof stats};
    MUST(weir_memory_trim(places[i]));
    MUST(weir_memory_get_stats(places[i], &stats));
    REQUIRE(stats.in_use + stats.cached + stats.staging == 0, "memory at %s leaked",
            weir_place_name(places[i]).text);
  }
  sim_drain();
}

static void check_for_leaks(int64_t nth) {
  sim_counters left = sim_count();
  REQUIRE(stage.owed_deletions == 0, "%d deleters are owed", stage.owed_deletions);
  REQUIRE(left.device_bytes == 0 && left.pinned_bytes == 0 && mapped_bytes() == 0,
          "%" PRId64 " device, %" PRId64 " pinned and %" PRId64 " mapped bytes leaked",
          left.device_bytes, left.pinned_bytes, mapped_bytes());
  if (nth == 0) decision->streams = left.streams;
  REQUIRE(left.graphs == 0 && left.streams == decision->streams, "a graph or a stream leaked");
  /* A released CPU stream's worker frees its queue in its own time. */
  for (time_t since = time(NULL); unreachable_blocks() > 0; sleep_ms(1))
    REQUIRE(time(NULL) - since < 5, "%d blocks or events leaked", unreachable_blocks());
}

void trial_run(const scenario *what, fault_kind kind, int64_t nth, outcome *result) {
  decision = result;
  fault = kind;
  array = must_allocate((size_t)what->rows * COLUMNS * sizeof *array);
  inject_start();
  sim_set_peer_access(!what->no_peers);
  if (what->cold) fault_arm(kind, nth);
  set_stage(what);
  attempt(what, what->cold ? 0 : nth);
  result->fired = fault_fired();
  if (result->fired && kind == FAULT_LOSS) outlive_loss();
  synchronize();

  tolerant = false; /* the library works as if nothing had happened */
  attempt(what, 0);
  clear_stage();
  synchronize();
  give_memory_back();
  check_for_leaks(nth);
  _exit(EXIT_SUCCESS);
}
