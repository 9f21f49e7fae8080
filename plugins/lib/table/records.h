/* The records of delimited text, through libcsv. */
#ifndef TABLE_RECORDS_H
#define TABLE_RECORDS_H

#include <csv.h>

#include "dataset/stream.h"

typedef struct record_reader {
    struct csv_parser parser;
    byte_stream *stream;
    int64_t line;       /* that the stream is in */
    int64_t first_line; /* of the record */
    byte_buffer text;   /* the record's cells, each with a NUL after it */
    byte_buffer starts; /* of uint32_t: where each begins, and where the last has ended */
    bool is_whole, is_blank, lacks_memory;
} record_reader;

/* A `delimiter` of 0 makes a record one cell. With `trims`, spaces around cells do not count. */
void records_open(record_reader *reader, byte_stream *stream, int64_t line, char delimiter,
                  bool has_quotes, bool trims);
void records_close(record_reader *reader);

/* Reads the next record that is not all white space; at the end it has no cells. Messages name the
 * URL and the line. */
th_status records_next(record_reader *reader, th_error *error);

static inline int64_t records_cell_count(const record_reader *reader)
{
    return (int64_t)(reader->starts.bytes / sizeof(uint32_t)) - 1;
}

/* `bytes` may be NULL. */
const char *records_cell(const record_reader *reader, int64_t index, uint64_t *bytes);

static inline bool cell_is_blank(const char *text)
{
    return !text[strspn(text, " \t\r\n")];
}

#endif
