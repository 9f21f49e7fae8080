/* Tables that are text, which may be compressed. A part is a range of that text. */
#ifndef TABLE_TEXT_TABLE_H
#define TABLE_TEXT_TABLE_H

#include "dataset/stream.h"
#include "file.h"

#define MOST_HEAD_ROWS 100 /* in which the columns' names are looked for */

th_status text_table_describe(table *file, th_error *error);
th_status text_table_cut(table *file, uint64_t part_bytes, table_visit visit, void *user,
                         byte_buffer *parts, th_error *error);
th_status text_table_read(table *file, const table_part *part, table_visit visit, void *user,
                          th_error *error);

/* A pass over rows, which a format parses from `stream` for as long as walk_goes_on. */
typedef struct row_walk {
    const table *file;
    byte_stream *stream;
    uint64_t end;  /* an offset of the stream */
    int64_t line;  /* that the stream is in */
    table_row row; /* the format sets its `line`, and the `cells` below */
    table_cell *cells;

    table_visit visit;
    void *user;
    byte_buffer *parts; /* NULL unless it cuts */
    uint64_t part_bytes;
    table_part part; /* the one that grows */
} row_walk;

static inline bool walk_goes_on(const row_walk *walk)
{
    return walk->stream->offset < walk->end;
}

/* Hands on the row, which ends where the stream is. */
th_status walk_deliver(row_walk *walk, th_error *error);

/* `describe` gets the stream at its start. It sets the header and where the rows begin. */
th_status delimited_describe(table *file, byte_stream *stream, th_error *error);
th_status delimited_walk(row_walk *walk, th_error *error);
th_status json_rows_describe(table *file, byte_stream *stream, th_error *error);
th_status json_rows_walk(row_walk *walk, th_error *error);

#endif
