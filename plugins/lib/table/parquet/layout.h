/* What the footer says of the query's columns. */
#ifndef TABLE_PARQUET_LAYOUT_H
#define TABLE_PARQUET_LAYOUT_H

#include "parquet.h"
#include "schema.h"

/* A data page that begins with a row. */
typedef struct page_mark {
    int64_t offset;
    int64_t row; /* in its group */
} page_mark;

/* A leaf's pages in one row group. They lie within the file. */
typedef struct column_chunk {
    int64_t offset, bytes;
    int64_t unpacked_bytes; /* an estimate */
    int64_t codec;
    int64_t index_offset, index_bytes; /* of its offset index; 0 bytes where there is none */
    byte_buffer marks; /* of page_mark, in order: those seen so far; under the table's lock */
} column_chunk;

typedef struct chosen_leaf {
    schema_leaf leaf;
    int64_t place;      /* among the schema's leaves */
    uint32_t column;    /* of the query */
    bool is_stand_in;   /* an image's path, which counts where the leaf before it is null */
    byte_buffer chunks; /* a column_chunk for each row group */
} chosen_leaf;

typedef struct parquet_layout {
    chosen_leaf *leaves;
    uint32_t leaf_count;
    int64_t group_count;
    byte_buffer group_starts; /* of int64_t: each group's first row, and the number of rows */
} parquet_layout;

static inline int64_t layout_group_start(const parquet_layout *layout, int64_t group)
{
    return ((const int64_t *)layout->group_starts.data)[group];
}

static inline int64_t layout_rows(const parquet_layout *layout)
{
    return layout_group_start(layout, layout->group_count);
}

static inline column_chunk *leaf_chunk(const chosen_leaf *chosen, int64_t group)
{
    return (column_chunk *)chosen->chunks.data + group;
}

/* Sets the facts' class names from the JSON that `datasets` stores under the key "huggingface". */
th_status features_read(table *file, cursor json, th_error *error);

#endif
