/* Checks and command-line counts for test programs that have a plain main. */
#ifndef SUPPORT_PLAIN_H
#define SUPPORT_PLAIN_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir/weir.h>

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77 /* as Meson reads it */ };

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Ends the process at once, since other threads may be running. */
#define REQUIRE(condition, ...)                                                                    \
  do {                                                                                             \
    if (condition) break;                                                                          \
    printf("%s:%d: ", __FILE__, __LINE__);                                                         \
    printf(__VA_ARGS__);                                                                           \
    printf("\n");                                                                                  \
    fflush(stdout);                                                                                \
    _exit(EXIT_FAILURE);                                                                           \
  } while (0)

#define MUST(call) REQUIRE((call) == WEIR_OK, "%s failed: %s", #call, weir_last_error())

static inline void *must_allocate(size_t bytes) {
  void *data = malloc(bytes ? bytes : 1);
  REQUIRE(data, "the test is out of memory");
  return data;
}

/* Without a GPU, exits as skipped, or as failed if WEIR_REQUIRE_GPU is 1. */
static inline void exit_without_gpu(void) {
  if (weir_place_check(weir_cuda(0)) == WEIR_OK) return;
  const char *required = getenv("WEIR_REQUIRE_GPU");
  printf("no GPU: %s\n", weir_last_error());
  exit(required && strcmp(required, "1") == 0 ? EXIT_FAILURE : EXIT_SKIPPED);
}

/* Argument `index` as a whole number, or `absent`. Exits with `usage` if it is anything else. */
static inline int64_t number_argument(int argc, char **argv, int index, int64_t absent,
                                      int64_t least, const char *usage) {
  if (index >= argc) return absent;
  char *end;
  errno = 0;
  long long number = strtoll(argv[index], &end, 10);
  if (errno == 0 && end != argv[index] && !*end && number >= least) return number;
  fprintf(stderr, "\"%s\" is no whole number of at least %lld\nusage: %s %s\n", argv[index],
          (long long)least, argv[0], usage);
  exit(EXIT_USAGE);
}

#endif
