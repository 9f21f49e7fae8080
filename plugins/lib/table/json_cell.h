#ifndef TABLE_JSON_CELL_H
#define TABLE_JSON_CELL_H

#include "dataset/json_span.h"
#include "table.h"

/* Parses a member's value; the cell's content lies in `memory`. Python's NaN is CELL_NULL, and an
 * object stands for its "path". Messages complete "the column ...". */
th_status json_cell_parse(json_span text, byte_buffer *memory, table_cell *cell, th_error *error);

#endif
