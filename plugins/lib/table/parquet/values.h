/* A page's values in any encoding, one at a time. Messages complete "the column ...". */
#ifndef TABLE_PARQUET_VALUES_H
#define TABLE_PARQUET_VALUES_H

#include "integers.h"
#include "schema.h"

#define DAMAGED_PAGE "has a damaged page; fetch or write the file again"

enum page_encoding {
    ENCODING_PLAIN = 0,
    ENCODING_PLAIN_DICTIONARY = 2,
    ENCODING_RLE = 3,
    ENCODING_DELTA = 5,
    ENCODING_DELTA_LENGTHS = 6,
    ENCODING_DELTA_BYTES = 7,
    ENCODING_DICTIONARY = 8,
    ENCODING_STREAM_SPLIT = 9,
};

static inline bool encoding_needs_dictionary(int64_t encoding)
{
    return encoding == ENCODING_PLAIN_DICTIONARY || encoding == ENCODING_DICTIONARY;
}

/* Zeroed and given its leaf, it has no values. */
typedef struct value_reader {
    const schema_leaf *leaf;
    cursor dictionary; /* in the plain encoding */
    uint64_t dictionary_count;
    byte_buffer entry_starts; /* of uint32_t, for byte arrays */

    int64_t encoding;
    cursor in;
    packed_bits booleans;
    run_reader runs;
    delta_reader numbers, prefixes; /* the numbers are the values, or their lengths */
    uint64_t index;                 /* of the next value in split streams */
    byte_buffer made;               /* a value that does not lie in the page as it is */
} value_reader;

/* The bytes of both must stay where they are. */
th_status values_set_dictionary(value_reader *values, cursor page, uint64_t count, th_error *error);
th_status values_begin_page(value_reader *values, int64_t encoding, cursor page, th_error *error);

/* A number is little-endian, and a boolean a byte. It lives until the next call. */
th_status values_next(value_reader *values, cursor *value, th_error *error);

void values_free(value_reader *values);

#endif
