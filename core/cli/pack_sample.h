/* A record as the files of a WebDataset sample, named so that default settings read them. */
#ifndef CORE_CLI_PACK_SAMPLE_H
#define CORE_CLI_PACK_SAMPLE_H

#include "data/source.h"

/* `data` holds the key and its NUL; then for each file its extension and a NUL, its size as a
 * uint64_t, and its content. Use free(). */
typedef struct packed_sample {
    uint64_t place; /* in the shuffled order */
    int64_t shard;  /* where it came from, which breaks a tie */
    int64_t row;
    int64_t classes; /* that its target needs */
    size_t bytes;
    char data[];
} packed_sample;

typedef struct packed_file {
    const char *extension;
    uint64_t bytes;
    const char *content;
} packed_file;

/* Any thread. It fills in `classes`, `bytes` and `data`. */
th_status packed_sample_new(const source_record *record, packed_sample **made, th_error *error);

/* Moves a zeroed `file` to the first, or any other to the next. False after the last. */
bool packed_sample_next(const packed_sample *one, packed_file *file);

#endif
