/* A leaf's entries in one row group: each has two levels, and a value unless it is null or an empty
 * list. Messages are as in pages.h. */
#ifndef TABLE_PARQUET_ENTRIES_H
#define TABLE_PARQUET_ENTRIES_H

#include "pages.h"
#include "values.h"

/* Zeroed, it may be opened, and then again for another group. */
typedef struct entry_reader {
    page_fetcher pages;
    value_reader values;
    byte_buffer page, dictionary; /* unpacked */
    bool has_dictionary;
    run_reader repetitions, definitions;
    int64_t next_offset; /* of the page to come */
    int64_t left;        /* of this page's entries */
    int64_t rows;        /* that have begun, in the group */

    /* The entry that entries_peek has found, and entries_take has not yet taken. */
    bool is_waiting;
    uint32_t repetition, definition;
} entry_reader;

/* Goes to a row of the group. `share` is the part of the group that is going to be read. */
th_status entries_open(entry_reader *reader, table *file, const chosen_leaf *chosen, int64_t group,
                       int64_t row, double share, th_error *error);
void entries_close(entry_reader *reader);

/* Nothing is waiting afterwards only at the group's end. It may end the life of the last value. */
th_status entries_peek(entry_reader *reader, th_error *error);

/* Takes the next entry, whose levels stay in the reader. It sets `*value` where it has one. */
th_status entries_take(entry_reader *reader, cursor *value, th_error *error);

#endif
