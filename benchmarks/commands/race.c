/* `weir-bench race`: times the named copies of race_rows.inc. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "rows.h"

static const struct {
  const char *name, *arguments;
} card[] = {
#include "race_rows.inc"
};

enum { ROWS = COUNT_OF(card), MAX_WORDS = 32 };

static void run_row(const options *given, int index, result *row) {
  char line[256], *words[MAX_WORDS + 1] = {NULL};
  int count = 0;
  snprintf(line, sizeof line, "weir-bench copy %s", card[index].arguments);
  for (char *rest = line; rest && count < MAX_WORDS;) words[count++] = strsep(&rest, " ");
  options described;
  result_conclude(row, options_parse(count, words, &described));
  if (row->status == WEIR_OK) time_described_copy(&described, sampling_of(given, 9, 150), row);
}

weir_status run_race(const options *given) {
  const char *names[ROWS];
  for (int i = 0; i < ROWS; i++) names[i] = card[i].name;
  return run_rows(given, names, ROWS, run_row);
}
