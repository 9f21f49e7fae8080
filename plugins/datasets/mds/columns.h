/* The values of one sample, by the schema in a shard's entry of the index. */
#ifndef MDS_COLUMNS_H
#define MDS_COLUMNS_H

#include <jansson.h>

#include "dataset/sample.h"

/* The three lists of a schema, which belong to the index. */
typedef struct columns {
    const json_t *names;
    const json_t *encodings;
    const json_t *sizes;
    const th_host *host; /* for warnings */
} columns;

/* False where the lists are missing or do not agree. */
bool columns_read(const json_t *entry, const th_host *host, columns *schema);

/* Adds a field for each column, and emits the record. */
th_status columns_emit(const columns *schema, const byte_buffer *data, sample *record,
                       th_error *error);

#endif
