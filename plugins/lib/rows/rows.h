/* Lines of JSON or CSV, for programs to read. */
#ifndef LOGGERS_ROWS_H
#define LOGGERS_ROWS_H

#include <trainhost/plugin.h>

/* Where `jsonl` keeps its rows. */
#define ROWS_FOLDER "metrics/"
#define ROWS_JSON_SUFFIX ".jsonl"

/* Starts zeroed. Running out of memory is remembered, and reported by row_end. */
typedef struct row {
    char *text; /* the owner frees it */
    size_t length;
    size_t capacity;
    th_status status;
} row;

TH_PRINTF(2, 3) void row_add(row *line, const char *format, ...);

/* A JSON string, with its quotes. The text is UTF-8. */
void row_add_string(row *line, const char *text);

/* With as few digits as read back to the same double; "nan", "inf" or "-inf" where need be. */
void row_add_number(row *line, double value);

/* JSON members: "step": 10, "epoch": 0, "train/loss": 1.9. What is not finite is null. */
void row_add_metrics(row *line, const th_metrics *metrics);

/* Adds the newline. */
th_status row_end(row *line, th_error *error);

/* Ends the row, appends it to the file, and frees it. */
th_status row_append(row *line, const th_log_files *files, th_log_file *file, th_error *error);

#endif
