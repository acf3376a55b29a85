/* Output: a table for people, or JSON or CSV for programs. The first row brings the heading. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "measure/result.h"

typedef enum report_format {
  REPORT_TABLE,
  REPORT_BUSY_TABLE, /* with the means, CPU times and load rates that matter on a busy machine */
  REPORT_COMPACT,    /* the same without the lines about the machine and the columns */
  REPORT_JSON,
  REPORT_CSV
} report_format;

void report_set_format(report_format chosen);
bool report_is_table(void); /* any of the first three */
bool report_is_compact(void);

/* Shows what is being measured, if standard error is a terminal. */
void report_progress(int done, int total, const char *name);

/* Prints a row. */
void report_row(const result *row);

/* Like report_row, but a table leaves the row out unless it went wrong. */
void report_quietly(const result *row);

/* Prints a line of a table. The other formats leave it out. */
__attribute__((format(printf, 1, 2))) void report_text(const char *format, ...);

/* After the last row: a figure for JSON's "summary". */
void report_figure(const char *key, double value);

/* Ends the output. Returns false if a row failed or had wrong data. */
bool report_end(void);

#endif
