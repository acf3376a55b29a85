/* Rows and the machine as JSON or CSV, on standard output. */
#ifndef BENCH_RECORD_H
#define BENCH_RECORD_H

#include "result.h"

typedef enum record_style { RECORD_JSON, RECORD_CSV, RECORD_CSV_HEADER } record_style;

/* Prints the row's fields, without braces or a line end. */
void record_row(record_style style, const result *row);

/* Likewise, as JSON. */
void record_machine(void);

#endif
