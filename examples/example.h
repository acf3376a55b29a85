/* What the examples share: they stop at the first error, and skip if their GPU is missing. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/weir.h>

enum { EXIT_SKIPPED = 77 };

static inline void check(weir_status status) {
  if (status == WEIR_OK) return;
  fprintf(stderr, "%s: %s\n", weir_status_name(status), weir_last_error());
  exit(EXIT_FAILURE);
}

/* Exits with a message, given as to printf, unless the condition holds. */
#define require(condition, ...)                                                                    \
  ((condition) ? (void)0 : (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(EXIT_FAILURE)))

/* Exits if there is no such place: as skipped, or as failed if WEIR_REQUIRE_GPU is 1. */
static inline weir_place need_place(const char *name) {
  weir_place place;
  check(weir_place_parse(name, &place));
  if (weir_place_check(place) == WEIR_OK) return place;
  fprintf(stderr, "%s\n", weir_last_error());
  const char *required = getenv("WEIR_REQUIRE_GPU");
  exit(required && strcmp(required, "1") == 0 ? EXIT_FAILURE : EXIT_SKIPPED);
}

#endif
