/* Parquet, by ranged reads of the footer and of the chosen columns' pages. A part is a range of
 * rows, which may span row groups or be a piece of one. */
#ifndef TABLE_PARQUET_H
#define TABLE_PARQUET_H

#include "table/file.h"

th_status parquet_describe(table *file, th_error *error);
void parquet_forget(table *file);
th_status parquet_cut(table *file, uint64_t part_bytes, table_visit visit, void *user,
                      byte_buffer *parts, th_error *error);
th_status parquet_read(table *file, const table_part *part, table_visit visit, void *user,
                       th_error *error);

#endif
