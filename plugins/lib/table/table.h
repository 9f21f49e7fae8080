/* Chosen columns of a table, row by row: CSV or TSV, JSON Lines, or Parquet, told by content. A
 * file is cut into parts that can be read alone. Messages name the URL. */
#ifndef TABLE_TABLE_H
#define TABLE_TABLE_H

#include "dataset/bytes.h"

#define MOST_TABLE_COLUMNS 4096 /* that are chosen */

#define TABLE_QUOTES_OPTION                                                                        \
    TH_OPTION("quotes", TH_OPTION_BOOL, "in CSV and TSV, a cell may stand in double quotes",       \
              .fallback = "true")

/* Whether the name is a table's, such as a.csv, a.jsonl.gz or a.parquet. */
bool table_is_named(const char *name);

/* The files of the context's `source` and split, at least one; the data set declares SPLIT_OPTION.
 * `is_wanted` picks from a folder. The caller frees the list, also after a failure. */
th_status table_search(const th_dataset_context *context, bool (*is_wanted)(const char *name),
                       string_list *urls, th_error *error);

typedef enum table_format {
    TABLE_DELIMITED, /* any other text, so plain text too */
    TABLE_JSON_LINES,
    TABLE_PARQUET,
} table_format;

/* By a file's first bytes, after unpacking and without a byte order mark. */
table_format table_format_of(const uint8_t *head, uint64_t bytes);

/* Whether a column's name is the given one, or fits it as a glob, in any case. */
bool table_name_fits(const char *given, const char *name);

typedef struct table_column {
    /* The first of a;b;c that the file has, if need be in another case, or as a glob. */
    const char *names;
    bool is_optional; /* where the file has none, its cells are CELL_NULL */
} table_column;

/* It outlives its tables, and so does what it points to. */
typedef struct table_query {
    const th_io *io;
    const table_column *columns;
    uint32_t column_count;
    bool ignores_quotes; /* in delimited text they are letters like any other */
    /* These two are for table_cut. */
    int64_t most_rows; /* of a part; 0 for any number */
    bool skips_bytes;  /* Parquet's images and bytes are not read, and come as empty CELL_BYTES */
} table_query;

typedef enum cell_kind {
    CELL_NULL,
    CELL_TEXT,    /* valid UTF-8; all cells of delimited text, also the empty ones */
    CELL_BYTES,   /* also Hugging Face's image struct, which is CELL_TEXT if it has only a path */
    CELL_INTEGER, /* also true and false */
    CELL_REAL,
    CELL_NUMBERS, /* a list, or lists in a list, which are all equally long */
    CELL_TEXTS,   /* a list */
} cell_kind;

typedef struct table_cell {
    cell_kind kind;
    const void *data; /* the bytes, without a NUL; doubles; or texts that each end in a NUL */
    uint64_t count;   /* of bytes, numbers or texts */
    int64_t integer;
    double real;    /* also of CELL_INTEGER */
    th_shape shape; /* of CELL_NUMBERS; its type is TH_INT64 where they are stored as integers */
} table_cell;

/* It lives for the call that gets it. */
typedef struct table_row {
    const char *url;
    int64_t index;           /* in its file, from 0; empty rows do not count */
    int64_t line;            /* where it starts, from 1; 0 in Parquet */
    const table_cell *cells; /* one for each column of the query */
} table_row;

/* A failure ends the reading, and is passed on as it is. */
typedef th_status (*table_visit)(void *user, const table_row *row, th_error *error);

/* Puts the URL and the line or row in front of the message, and returns `status`. */
th_status table_blame(const table_row *row, th_status status, th_error *error);

/* Plain numbers, which hold for as long as the file's content and the query do. */
typedef struct table_part {
    int64_t first_row;
    int64_t rows;   /* at least 1 */
    int64_t offset; /* this and `line` are for the format */
    int64_t bytes;  /* roughly what is read for it */
    int64_t line;
} table_part;

/* One part for `count` that follow each other. */
static inline table_part table_parts_join(const table_part *parts, int64_t count)
{
    table_part all = parts[0];
    for (int64_t index = 1; index < count; index++) {
        all.rows += parts[index].rows;
        all.bytes += parts[index].bytes;
    }
    return all;
}

typedef struct table table;

/* Asks the store for the file's version, to which it then keeps, and reads nothing. */
th_status table_open(const table_query *query, const char *url, table **opened, th_error *error);
/* Takes NULL. */
void table_close(table *file);
const th_object *table_object(const table *file);

/* What the file's header or footer says. It lives as long as the table. */
typedef struct table_facts {
    table_format format;
    char delimiter;
    bool is_packed;     /* or in UTF-16, so reading a part goes through all that is before it */
    string_list header; /* the names of all its columns */
    /* For each column of the query: its name in the file, which is NULL where the file lacks it;
     * and the names that Hugging Face's metadata gives its classes, if any. */
    char **names;
    string_list *class_names;
} table_facts;

/* Any thread. Fails where the file lacks a column, and lists those that it has. */
th_status table_describe(table *file, const table_facts **facts, th_error *error);

/* Appends to `parts` a table_part for about each `part_bytes` of rows; none for a file without
 * rows. `visit` gets every row, in order. Where it is NULL, only the footer of Parquet is read. */
th_status table_cut(table *file, uint64_t part_bytes, table_visit visit, void *user,
                    byte_buffer *parts, th_error *error);

/* Any thread, several at once. Visits the part's rows in order. */
th_status table_read(table *file, const table_part *part, table_visit visit, void *user,
                     th_error *error);

#endif
