/* Small helpers: memory, quantiles, and short texts for sizes and times. */
#include "support.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void *allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (memory) return memory;
  fputs("weir-bench: out of memory\n", stderr);
  exit(EXIT_FAILURE);
}

void warn_unless_ok(weir_status status) {
  if (status != WEIR_OK) fprintf(stderr, "weir-bench: %s\n", weir_last_error());
}

double clock_ms(clockid_t clock) {
  struct timespec now = {0};
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void sleep_ms(double ms) {
  const long long ns = llround(ms * 1e6), second = 1000000000;
  nanosleep(&(struct timespec){.tv_sec = ns / second, .tv_nsec = ns % second}, NULL);
}

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

double quantile(double *values, int count, double fraction) {
  qsort(values, (size_t)count, sizeof *values, ascending);
  double position = fraction * (count - 1);
  double below = values[(int)floor(position)], above = values[(int)ceil(position)];
  return below + (above - below) * (position - floor(position));
}

label label_of(const char *format, ...) {
  label out;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out.text, sizeof out.text, format, arguments);
  va_end(arguments);
  return out;
}

label size_label(int64_t bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = (double)bytes;
  int unit = 0;
  while (value >= 1024) {
    value /= 1024;
    unit++;
  }
  return label_of("%.4g %s", value, units[unit]);
}

label time_label(double ms) {
  const char *unit = ms < 0.001 ? "ns" : ms < 0.1 ? "us" : "ms";
  double value = ms < 0.001 ? ms * 1e6 : ms < 0.1 ? ms * 1e3 : ms;
  return label_of("%.*f %s", value < 1 ? 3 : value < 10 ? 2 : value < 100 ? 1 : 0, value, unit);
}
