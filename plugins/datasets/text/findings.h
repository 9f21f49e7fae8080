/* What reading a file through has shown, which is enough to read any of its tokens alone. */
#ifndef TEXT_FINDINGS_H
#define TEXT_FINDINGS_H

#include "table/table.h"

/* Where tokenizing can start. */
typedef struct text_mark {
    int64_t place; /* a byte of plain text, after unpacking; or a table's row */
    int64_t count; /* the tokens before it; with a `target`, the rows */
} text_mark;

/* Zeroed, it is empty. */
typedef struct findings {
    int64_t is_table;
    int64_t is_packed; /* so it can be read only from its start */
    int64_t hash;      /* of its ids */
    /* With a `target`: the tokens of the longest sample, the rows that were cut to `block`, and
     * those with nothing to score. */
    int64_t longest, cut_rows, unscored_rows;
    byte_buffer marks; /* the last one is at the end */
    byte_buffer parts; /* of table_part */
} findings;

void findings_free(findings *found);

static inline const text_mark *findings_marks(const findings *found)
{
    return (const text_mark *)found->marks.data;
}

static inline int64_t findings_mark_count(const findings *found)
{
    return (int64_t)(found->marks.bytes / sizeof(text_mark));
}

static inline text_mark findings_end(const findings *found)
{
    return findings_marks(found)[findings_mark_count(found) - 1];
}

th_status findings_add_mark(findings *found, text_mark mark, th_error *error);
void findings_hash_ids(findings *found, const int64_t *ids, int64_t count);

/* Adds those of the next stretch of plain text, which start at their end. */
th_status findings_join(findings *found, const findings *next, th_error *error);

/* As a note for the host to keep. The caller frees its data, also after a failure. */
th_status findings_write(const findings *found, byte_buffer *note, th_error *error);

/* Fills empty findings, and leaves them empty where the note is NULL or makes no sense. */
bool findings_read(findings *found, const char *note);

#endif
