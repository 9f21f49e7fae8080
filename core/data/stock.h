/* One shard's inputs, targets and keys in one piece, which holds no pointer and so can be a file.
 * Zeroed, it is empty. */
#ifndef CORE_DATA_STOCK_H
#define CORE_DATA_STOCK_H

#include "data/source.h"

/* Rises when the layout changes; it is part of a cached file's name. */
#define STOCK_VERSION 1

typedef struct stock {
    char *data;
    uint64_t bytes;
    uint64_t mapped; /* 0 where it lies in the heap, or has no `data` */
    bool is_file;
} stock;

typedef struct record {
    const char *key;
    th_array input;
    th_array target;
} record;

/* What a record adds to a stock, and what a stock takes beside its records. */
uint64_t stock_record_bytes(const source_record *given);
uint64_t stock_overhead(void);

th_status stock_add(stock *records, const source_record *given, th_error *error);

/* Ends the adding. `checksum` is kept for stock_checksum. */
th_status stock_seal(stock *records, int64_t count, uint32_t checksum, th_error *error);

/* Whether a mapping is a sealed stock, to the last byte. */
bool stock_is_whole(const stock *records);

/* Of a sealed stock. */
int64_t stock_count(const stock *records);
uint32_t stock_checksum(const stock *records);
record stock_record(const stock *records, int64_t index);

/* Both end a sealed stock's mapping. The first leaves it no `data`; the second does nothing where
 * the heap has no room. */
void stock_unmap(stock *records);
void stock_move_to_heap(stock *records);

void stock_free(stock *records);

#endif
