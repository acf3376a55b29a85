/* Runs the rows that the command line picks by name. */
#include "rows.h"

#include <fnmatch.h>

#include "cli/report.h"

static bool matches(const char *pattern, const char *name) {
  return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

/* A pattern that matches nothing gets the error of an unknown name, which lists the rows. */
static weir_status check_pattern(const char *pattern, const char *const *names, int count) {
  for (int i = 0; i < count; i++)
    if (matches(pattern, names[i])) return WEIR_OK;
  return choose("row", pattern, names, count, &(int){0});
}

static bool is_chosen(const options *given, const char *name) {
  for (int i = 0; i < given->name_count; i++)
    if (matches(given->names[i], name)) return true;
  return given->name_count == 0;
}

weir_status run_rows(const options *given, const char *const *names, int count, row_fn run_row) {
  for (int i = 0; i < given->name_count; i++) TRY(check_pattern(given->names[i], names, count));
  int total = 0, done = 0;
  for (int i = 0; i < count; i++) total += is_chosen(given, names[i]);
  for (int i = 0; i < count; i++) {
    if (!is_chosen(given, names[i])) continue;
    result row = {.name = label_of("%s", names[i])};
    report_progress(done++, total, names[i]);
    run_row(given, i, &row);
    report_row(&row);
  }
  return WEIR_OK;
}
