/* Thrift's compact protocol, of which the footer and the pages' headers are made. What has another
 * type than the caller expects fails the cursor.
 *
 *     for (thrift_field field = {0}; thrift_next(in, &field);)
 *         if (field.id == 3) rows = thrift_count(in, &field); else thrift_skip(in, &field);
 */
#ifndef TABLE_PARQUET_THRIFT_H
#define TABLE_PARQUET_THRIFT_H

#include "cursor.h"

typedef struct thrift_field {
    uint16_t id;
    uint8_t type;
} thrift_field;

/* False at the struct's end, and after a failure. The caller reads or skips the field's value; a
 * struct's fields follow at once. */
bool thrift_next(cursor *in, thrift_field *field);
void thrift_skip(cursor *in, const thrift_field *field);

bool thrift_is_true(const thrift_field *field);
int64_t thrift_integer(cursor *in, const thrift_field *field);
/* An integer from 0 to 2^56, so that a few can be added. */
int64_t thrift_count(cursor *in, const thrift_field *field);
cursor thrift_bytes(cursor *in, const thrift_field *field);

/* The length of a list of structs, which follow; no more than the bytes that are left. */
int64_t thrift_structs(cursor *in, const thrift_field *field);

/* Of a struct whose fields are wanted as integers: sets `values[id]` for the ids below `count` that
 * it has, with 0 or 1 for a boolean, and skips the others. */
void thrift_integers(cursor *in, int64_t *values, uint16_t count);

#endif
