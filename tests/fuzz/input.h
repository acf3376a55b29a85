/* Choices drawn from the fuzzer's bytes. Once those run out, every choice is the first. */
#ifndef FUZZ_INPUT_H
#define FUZZ_INPUT_H

#include <stddef.h>
#include <stdint.h>

typedef struct input {
  const uint8_t *next, *end;
} input;

/* From 0 to count - 1, for a count of at most 256. */
int take(input *in, int count);

/* Mostly from `low` to `high`, and now and then near a power of two of either sign. */
int64_t take_number(input *in, int low, int high);

#endif
