/* Rows and the machine as JSON or CSV, on standard output. */
#ifndef BENCH_FIELDS_H
#define BENCH_FIELDS_H

#include "measure/result.h"

typedef enum fields_style { FIELDS_JSON, FIELDS_CSV, FIELDS_CSV_HEADER } fields_style;

/* Prints the row's fields, without braces or a line end. */
void fields_print_row(fields_style style, const result *row);

/* Likewise, as JSON. */
void fields_print_machine(void);

#endif
