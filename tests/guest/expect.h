/* What tests of a whole process need, without the library. */
#ifndef GUEST_EXPECT_H
#define GUEST_EXPECT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition, "false"))

__attribute__((noreturn)) static inline void give_up(const char *file, int line, const char *what,
                                                     const char *why) {
  (void)fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, why);
  _exit(1);
}

/* A number from /proc/self/status, such as "Threads:". */
static inline long process_status(const char *key) {
  FILE *file = fopen("/proc/self/status", "re");
  EXPECT(file);
  long value = -1;
  for (char line[256]; fgets(line, sizeof line, file);)
    if (strncmp(line, key, strlen(key)) == 0) value = strtol(line + strlen(key), NULL, 10);
  EXPECT(fclose(file) == 0 && value >= 0);
  return value;
}

#endif
