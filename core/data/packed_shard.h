/* One shard's inputs, targets and keys in one piece, which holds no pointer and so can be a file.
 * Zeroed, it is empty. */
#ifndef CORE_DATA_PACKED_SHARD_H
#define CORE_DATA_PACKED_SHARD_H

#include "data/source.h"

/* Rises when the layout changes; it is part of a cached file's name. */
#define PACKED_SHARD_VERSION 2

typedef struct packed_shard {
    char *data;
    uint64_t bytes;
    uint64_t mapped; /* 0 where it lies in the heap, or has no `data` */
    bool is_file;
} packed_shard;

typedef struct record {
    const char *key;
    th_array target; /* zeroed for none */
    int input_count;
    th_array inputs[MAX_INPUTS];
    const char *names; /* of several inputs' fields, each after the NUL of the one before */
} record;

/* The bytes that a record adds, and those that a shard takes beside its records. */
uint64_t packed_shard_record_bytes(const source_record *given);
uint64_t packed_shard_overhead(void);

th_status packed_shard_add(packed_shard *records, const source_record *given, th_error *error);

/* Ends the adding. `checksum` is kept for packed_shard_checksum. */
th_status packed_shard_seal(packed_shard *records, int64_t count, uint32_t checksum,
                            th_error *error);

/* Whether a mapping is a sealed packed shard, to the last byte. */
bool packed_shard_is_whole(const packed_shard *records);

/* Of a sealed packed shard. */
int64_t packed_shard_count(const packed_shard *records);
uint32_t packed_shard_checksum(const packed_shard *records);
record packed_shard_record(const packed_shard *records, int64_t index);

/* Both end a sealed packed shard's mapping. The first leaves it no `data`; the second does nothing
 * where the heap has no room. */
void packed_shard_unmap(packed_shard *records);
void packed_shard_move_to_heap(packed_shard *records);

void packed_shard_free(packed_shard *records);

#endif
