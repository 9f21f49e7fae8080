#ifndef TABLE_PARQUET_CELLS_H
#define TABLE_PARQUET_CELLS_H

#include "entries.h"

/* The kind of the leaf's values. */
cell_kind cell_kind_of(const schema_leaf *leaf);

/* Makes a cell of the next row's entries. It lies in the reader, or for a list in `memory`.
 * Messages are as in pages.h. */
th_status cell_read(entry_reader *reader, byte_buffer *memory, table_cell *cell, th_error *error);

#endif
