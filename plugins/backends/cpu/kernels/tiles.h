/* The parts of a product of plain matrices: a block of b is copied into strips, and a few rows of a
 * at a time meet one strip in registers. */
#ifndef CPU_TILES_H
#define CPU_TILES_H

#include "vector.h"

enum {
    TILE_ROWS = 6,
    STRIP_VECTORS = LANES == 16 ? 4 : 2, /* the sums take three quarters of the registers */
    STRIP = STRIP_VECTORS * LANES,
    TURN_DEPTH = 32, /* between two rounds of fetching */
};

/* Lines to fetch while the arithmetic goes on: `runs` of `floats`, which lie `stride` apart. */
typedef struct forecast {
    const float *values;
    int64_t stride, runs, floats;
    int64_t done; /* of the first run */
    int64_t pace; /* floats for each turn, of one run */
} forecast;

typedef struct tiling {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_row_stride, a_depth_stride;
    int64_t a_tile_stride; /* from one TILE_ROWS to the next */
    const float *strips;
    int64_t strip_floats;
    float *c;
    const float *addend, *bias; /* as in a dense_product */
    int64_t c_stride;
    forecast *ahead[2]; /* NULL where all is in the cache, c too */
} tiling;

/* Copies b [depth, columns] to [strip][depth][STRIP], with zeros up to the end of a vector. */
void VARIANT(strips_fill)(float *strips, factor b, int64_t depth, int64_t columns);

void VARIANT(tiles_multiply)(const tiling *job);

#endif
