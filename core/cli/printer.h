/* What `trainhost predict` prints: a JSON line or a CSV row for each sample. */
#ifndef CORE_CLI_PRINTER_H
#define CORE_CLI_PRINTER_H

#include "base/json.h"

/* The cells of a row that is cut short where its later columns were not yet known. */
typedef struct csv_row {
    char *text;
    size_t cells;
} csv_row;

/* Zeroed but for the first two members, it is ready. */
typedef struct printer {
    bool is_csv;
    int64_t top;     /* for the task */
    json_t *columns; /* their names as its keys, in the order in which they came */
    LIST(csv_row) rows;
} printer;

/* The members of both, of which it releases `sample`. */
void printer_add(printer *out, json_t *sample, json_t *described);

/* Samples may differ in their members, so a table is printed only here. */
void printer_close(printer *out);

#endif
