/* What the formats share. */
#ifndef TABLE_FILE_H
#define TABLE_FILE_H

#include <pthread.h>

#include "table.h"

#define MOST_ROW_BYTES (UINT64_C(256) << 20)
#define MOST_FILE_COLUMNS 100000
#define MOST_LIST_ITEMS (1 << 25)
#define NO_PLACE (-1)

struct table {
    const table_query *query;
    char *url;
    th_object object;

    pthread_mutex_t lock; /* of the describing, and of what Parquet learns of its pages */
    bool is_described;
    table_facts facts;
    int64_t *places; /* for each column of the query: its index in the header, or NO_PLACE */

    int64_t first_offset, first_line; /* of text: where the rows begin */
    bool is_padded;                   /* spaces follow its delimiters */
    struct parquet_layout *parquet;
};

/* Sets `places` by the header. TH_NOT_FOUND, without a message, where that lacks a column. */
th_status columns_find(const table *file, const string_list *header, int64_t *places,
                       th_error *error);

/* The same for the file's own header and places, with a message, and it sets the facts' names. */
th_status columns_choose(table *file, th_error *error);

/* Appends a part, unless a data set would then have too many. */
th_status parts_add(const table *file, byte_buffer *parts, const table_part *part, th_error *error);

bool text_is_utf8(const void *text, uint64_t bytes);

/* Puts the column's name in front of a message that completes "the column ...", and blames the row.
 */
th_status column_blame(const table *file, const table_row *row, uint32_t column, th_status status,
                       th_error *error);

#endif
