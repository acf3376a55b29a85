/* Runs the rows that the command line picks by name. */
#include "rows.h"

#include <strings.h>

#include "cli/report.h"

static bool is_chosen(const options *given, const char *name) {
  for (int i = 0; i < given->name_count; i++)
    if (strcasecmp(given->names[i], name) == 0) return true;
  return given->name_count == 0;
}

weir_status run_rows(const options *given, const char *const *names, int count, row_fn run_row) {
  for (int i = 0, index; i < given->name_count; i++)
    TRY(choose("row", given->names[i], names, count, &index));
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
