/* Parquet's two ways to pack integers, read one at a time. Damage fails their cursors. */
#ifndef TABLE_PARQUET_INTEGERS_H
#define TABLE_PARQUET_INTEGERS_H

#include "cursor.h"

/* Numbers of `width` bits, from the lowest bit of each byte up. */
typedef struct packed_bits {
    cursor bytes;
    uint64_t bit;
    uint32_t width;
} packed_bits;

uint64_t packed_next(packed_bits *packed);

/* Runs of one number, between packed ones: levels, a dictionary's indices, and booleans. */
typedef struct run_reader {
    cursor in;
    packed_bits packed;
    uint64_t left; /* of the run */
    uint32_t repeated;
    bool is_packed;
} run_reader;

run_reader runs_open(cursor in, uint32_t width);
uint32_t runs_next(run_reader *runs);

/* DELTA_BINARY_PACKED: blocks of differences, each of miniblocks with a width of their own. */
typedef struct delta_reader {
    cursor in;
    uint64_t miniblocks, miniblock_values;
    uint64_t left; /* of all the numbers */
    uint64_t value, least_delta;
    cursor widths; /* of the block's miniblocks to come */
    packed_bits packed;
    uint64_t packed_left;
    bool has_begun;
} delta_reader;

delta_reader deltas_open(cursor in);
uint64_t deltas_next(delta_reader *deltas);

/* What follows the numbers of a reader that has not begun. */
cursor deltas_rest(delta_reader deltas);

#endif
