/* Continues a sequence of token ids with GPT-2, greedily, and prints the new ids. See README.md. */
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "../example.h"
#include "model.h"

static const char usage[] = "usage: gpt2 [-p PLACE] [-d DTYPE] [-n NEW_TOKENS] FOLDER ID...";

static int32_t read_integer(const char *text, const char *what, long lowest, long highest) {
  char *end;
  long value = strtol(text, &end, 10);
  require(*text && !*end && value >= lowest && value <= highest,
          "%s must be an integer from %ld to %ld, not \"%s\"", what, lowest, highest, text);
  return (int32_t)value;
}

static double seconds_when_idle(weir_context *ctx) {
  check(weir_context_synchronize(ctx));
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Fills in the ids that are UNKNOWN. Each step picks its token where the model is, so the host
 * queues all the steps without waiting for any. */
static void generate(const model *gpt2, int32_t *ids, int64_t length, weir_place place) {
  weir_context *ctx;
  weir_tensor *tokens, *position;
  check(weir_context_current(place, &ctx));
  check(weir_tensor_create(WEIR_INT32, &tokens));
  check(weir_tensor_create(WEIR_INT32, &position));
  check(weir_tensor_from_array(tokens, ids, WEIR_INT32, 1, &length, place, ctx));
  check(weir_tensor_from_array(position, &(int32_t){0}, WEIR_INT32, 0, NULL, place, ctx));

  model_step(gpt2, tokens, position); /* The first step also loads the kernels and BLAS. */
  weir_graph *graph = NULL;
  if (place.kind == WEIR_PLACE_CUDA) {
    check(weir_graph_begin(ctx));
    model_step(gpt2, tokens, position);
    check(weir_graph_end(ctx, &graph));
  }
  int64_t steps = length - 2;
  double start = seconds_when_idle(ctx);
  for (int64_t i = 0; i < steps; i++) {
    if (graph)
      check(weir_graph_replay(graph));
    else
      model_step(gpt2, tokens, position);
  }
  double elapsed = seconds_when_idle(ctx) - start;
  if (steps > 0) fprintf(stderr, "%.1f microseconds a token\n", elapsed / (double)steps * 1e6);

  check(weir_tensor_to_array(tokens, ids, WEIR_INT32, length, ctx));
  weir_graph_release(graph);
  weir_tensor_release(tokens);
  weir_tensor_release(position);
}

int main(int argc, char **argv) {
  weir_place place = weir_cpu();
  weir_dtype dtype = WEIR_FLOAT32;
  int64_t count = 20;
  for (int option; (option = getopt(argc, argv, "+p:d:n:")) != -1;) {
    require(option != '?', "%s", usage);
    if (option == 'p') place = need_place(optarg);
    if (option == 'd') check(weir_dtype_parse(optarg, &dtype));
    if (option == 'n') count = read_integer(optarg, "the number of new tokens", 1, INT_MAX);
  }
  int64_t given = argc - optind - 1, length = given + count;
  require(given > 0, "%s", usage);

  model gpt2 = model_load(argv[optind], place, dtype);
  require(length <= gpt2.positions, "the sequence is too long: %lld tokens, for %d positions",
          (long long)length, gpt2.positions);
  int32_t *ids = malloc((size_t)length * sizeof *ids);
  require(ids, "there is no memory for the sequence");
  char **prompt = argv + optind + 1;
  for (int64_t i = 0; i < length; i++)
    ids[i] = i < given ? read_integer(prompt[i], "a token id", 0, gpt2.vocabulary - 1) : UNKNOWN;

  generate(&gpt2, ids, length, place);
  for (int64_t i = given; i < length; i++) printf("%d%c", ids[i], i + 1 < length ? ' ' : '\n');
  free(ids);
  model_release(&gpt2);
  return EXIT_SUCCESS;
}
