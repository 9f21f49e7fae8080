/* Fetches the pages of a column chunk. Messages complete "the column ...", unless the store failed.
 */
#ifndef TABLE_PARQUET_PAGES_H
#define TABLE_PARQUET_PAGES_H

#include "layout.h"

enum page_type {
    PAGE_DATA = 0,
    PAGE_DICTIONARY = 2,
    PAGE_DATA_V2 = 3,
};

/* Its sizes are checked against each other and the chunk. */
typedef struct page_header {
    int64_t type;
    int64_t offset, body_offset, end;
    int64_t unpacked_bytes;
    int64_t checksum; /* -1 for none */
    int64_t values;   /* with the nulls */
    int64_t encoding;
    bool has_old_definitions, has_old_repetitions;    /* which are not in runs */
    int64_t rows, repetition_bytes, definition_bytes; /* of version 2 */
    bool is_compressed;
} page_header;

typedef struct page_fetcher {
    table *file;
    column_chunk *chunk;
    byte_buffer window;
    int64_t window_offset;
    int64_t ahead; /* what is fetched beyond a page's body, in bytes */
    bool store_failed;
} page_fetcher;

/* Each may move what an earlier call gave. */
th_status pages_read_header(page_fetcher *pages, int64_t offset, page_header *header,
                            th_error *error);
th_status pages_read_body(page_fetcher *pages, const page_header *header, cursor *body,
                          th_error *error);

/* The last page that is known to begin at or before the row, or else the chunk's start. */
th_status pages_find(page_fetcher *pages, int64_t row, page_mark *found, th_error *error);
th_status pages_note(page_fetcher *pages, page_mark mark, th_error *error);

#endif
