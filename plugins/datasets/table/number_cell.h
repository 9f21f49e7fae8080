/* Numbers as spreadsheets write them: with a decimal point or comma, with thousands set apart, or
 * as a percentage. */
#ifndef TABLE_NUMBER_CELL_H
#define TABLE_NUMBER_CELL_H

#include "dataset/json_span.h"
#include "table/table.h"

/* The first number of a file that is of some kind. */
typedef struct sighting {
    char text[48]; /* "" where there is none */
    int64_t line;
} sighting;

typedef struct decimal_marks {
    char known; /* '.' or ','; or 0, and then the numbers that tell are noted */
    sighting point, comma;
    sighting vague; /* such as 1.234 */
} decimal_marks;

/* Without the white space around it. */
json_span cell_text(const table_cell *cell);

/* Makes a cell of text CELL_INTEGER or CELL_REAL; CELL_NULL for such as "" and "N/A"; or the list
 * that it holds in brackets, in `memory`. Messages complete "the column ...". */
th_status number_cell_parse(table_cell *cell, decimal_marks *marks, int64_t line,
                            byte_buffer *memory, th_error *error);

/* After the file's last row, sets `known`. The message is to follow the URL. */
th_status decimal_marks_settle(decimal_marks *marks, char delimiter, th_error *error);

#endif
