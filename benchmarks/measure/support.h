/* What every part of weir-bench uses. Its own failures travel as weir's do, through weir_fail. */
#ifndef BENCH_SUPPORT_H
#define BENCH_SUPPORT_H

#include <time.h>
#include <weir/weir.h>

#define TRY(call)                                                                                  \
  do {                                                                                             \
    weir_status tried = (call);                                                                    \
    if (tried != WEIR_OK) return tried;                                                            \
  } while (0)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t round_up(int64_t n, int64_t unit) { return (n + unit - 1) / unit * unit; }
static inline int64_t width_of(weir_dtype dtype) { return (int64_t)weir_dtype_size(dtype); }
static inline bool is_gpu(weir_place place) { return place.kind == WEIR_PLACE_CUDA; }
static inline bool is_pageable(weir_place place) { return place.kind == WEIR_PLACE_CPU; }

/* The `index`th number of one endless random sequence. */
static inline uint64_t random_at(uint64_t index) {
  uint64_t x = (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
  x = (x ^ (x >> 32)) * UINT64_C(0xd6e8feb86659fd93);
  return x ^ (x >> 32);
}

/* Zeroed memory for bookkeeping. Ends the program if there is none. */
void *allocate(size_t count, size_t size);

/* For clean-up, where a failure has nowhere else to go. */
void warn_unless_ok(weir_status status);

/* The reading of a clock, or 0 if it can't be read. */
double clock_ms(clockid_t clock);
void sleep_ms(double ms);

/* Sorts `values` and returns the one that `fraction` of them lie below. */
double quantile(double *values, int count, double fraction);

typedef struct label {
  char text[64];
} label;

__attribute__((format(printf, 1, 2))) label label_of(const char *format, ...);
label size_label(int64_t bytes); /* "36.75 MiB" */
label time_label(double ms);     /* "7.10 us" */

#endif
