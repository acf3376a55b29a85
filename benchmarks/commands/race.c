/* `weir-bench race`: times the named copies of race_rows.inc, or those of a file. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "rows.h"

enum { MAX_ROWS = 1024, MAX_LINE = 512, MAX_WORDS = 32 };

#define SPACES " \t\r\n"

typedef struct race_row {
  const char *name, *arguments;
} race_row;

static const race_row built_in[] = {
#include "race_rows.inc"
};

static race_row card[MAX_ROWS];

static void run_row(const options *given, int index, result *row) {
  char line[2 * MAX_LINE], *words[MAX_WORDS + 1] = {NULL}, *rest = NULL;
  int count = 0;
  snprintf(line, sizeof line, "weir-bench copy %s", card[index].arguments);
  for (char *word = strtok_r(line, SPACES, &rest); word && count < MAX_WORDS;
       word = strtok_r(NULL, SPACES, &rest))
    words[count++] = word;
  options described;
  result_conclude(row, options_parse(count, words, &described));
  if (row->status == WEIR_OK) time_described_copy(&described, sampling_of(given, 9, 150), row);
}

/* Leaves out empty lines, and those that start with '#'. */
static weir_status read_lines(FILE *file, int *count) {
  static char lines[MAX_ROWS + 1][MAX_LINE];
  for (char *line; (line = fgets(lines[*count], MAX_LINE, file));) {
    if (!strchr(line, '\n') && !feof(file))
      return weir_fail(WEIR_ERROR_INVALID, "--rows: a line has over %d bytes", MAX_LINE - 2);
    char *arguments = NULL, *name = strtok_r(line, SPACES, &arguments);
    if (!name || *name == '#') continue;
    if (*count == MAX_ROWS) return weir_fail(WEIR_ERROR_INVALID, "--rows: over %d rows", MAX_ROWS);
    card[(*count)++] = (race_row){name, arguments ? arguments : ""};
  }
  return *count ? WEIR_OK : weir_fail(WEIR_ERROR_INVALID, "--rows: the file has no rows");
}

static weir_status read_card(const char *path, int *count) {
  if (!path) {
    memcpy(card, built_in, sizeof built_in);
    *count = COUNT_OF(built_in);
    return WEIR_OK;
  }
  FILE *file = fopen(path, "r");
  if (!file) return weir_fail(WEIR_ERROR_INVALID, "can't read %s: %s", path, strerror(errno));
  weir_status status = read_lines(file, count);
  fclose(file);
  return status;
}

weir_status run_race(const options *given) {
  const char *names[MAX_ROWS];
  int count = 0;
  TRY(read_card(given->rows, &count));
  for (int i = 0; i < count; i++) names[i] = card[i].name;
  /* Beside a busy GPU, the default is the rows that cross the link. The others either don't meet
   * the load, or can only take turns with it. */
  options chosen = *given;
  if ((given->beside == LOAD_MATMUL || given->beside == LOAD_DECODE) && !given->name_count &&
      !given->rows) {
    chosen.names[chosen.name_count++] = "*-up*";
    chosen.names[chosen.name_count++] = "*-down*";
  }
  return run_rows(&chosen, names, count, run_row);
}
