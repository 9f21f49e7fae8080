/* The schema's tree, as the list of its leaves, which are what the file stores. */
#ifndef TABLE_PARQUET_SCHEMA_H
#define TABLE_PARQUET_SCHEMA_H

#include "thrift.h"

#define MOST_LIST_DEPTH (TH_MAX_RANK - 1)

enum physical_type {
    PARQUET_BOOLEAN = 0,
    PARQUET_INT32 = 1,
    PARQUET_INT64 = 2,
    PARQUET_INT96 = 3,
    PARQUET_FLOAT = 4,
    PARQUET_DOUBLE = 5,
    PARQUET_BYTE_ARRAY = 6,
    PARQUET_FIXED_BYTES = 7,
};

typedef enum leaf_meaning {
    MEANS_ITS_TYPE,
    MEANS_UNSIGNED,
    MEANS_TEXT,
    MEANS_DECIMAL,
    MEANS_FLOAT16,
    MEANS_TIME,
} leaf_meaning;

typedef struct schema_leaf {
    uint32_t type;  /* enum physical_type */
    uint32_t width; /* of a value in bytes; 0 for booleans and byte arrays */
    leaf_meaning meaning;
    int32_t scale;       /* of a decimal */
    uint8_t value_level; /* the definition level of a value that is there */
    uint8_t depth;       /* in how many lists it lies, which is its highest repetition level */
    uint8_t item_levels[MOST_LIST_DEPTH]; /* the definition level at which each list has an item */
} schema_leaf;

/* Reads `count` elements. A leaf's name is its path with dots, without the groups that only wrap a
 * list's items. A schema that is no tree fails the cursor. */
th_status schema_read(cursor *in, int64_t count, byte_buffer *leaves, string_list *names,
                      th_error *error);

#endif
