/* The bytes that show a model's input, and a mask over it. */
#ifndef CORE_CLI_SHADES_H
#define CORE_CLI_SHADES_H

#include "data/split.h"

#include <math.h>

/* The values that become black and white. */
typedef struct levels {
    float low, high;
} levels;

static inline bool shape_is_image(const th_shape *shape)
{
    return shape->type == TH_FLOAT32 && shape->rank == 3 &&
           (shape->dims[0] == 1 || shape->dims[0] == 3);
}

/* Widens them to hold the finite ones of these values. */
static inline levels levels_widen(levels found, const float *values, int64_t count)
{
    for (int64_t at = 0; at < count; at++)
        if (isfinite(values[at]))
            found = (levels){MIN(found.low, values[at]), MAX(found.high, values[at])};
    return found;
}

/* What is not a number is black. */
static inline uint8_t shade(levels shown, float number)
{
    float share = (number - shown.low) / (shown.high - shown.low);
    return share > 0 ? (uint8_t)lrintf(MIN(share, 1) * UINT8_MAX) : 0;
}

/* PASCAL VOC's palette, in which what is not scored is class 255. */
static inline uint8_t class_shade(const split *data, int64_t label, int64_t channel)
{
    uint64_t bits = split_ignores(data, label) ? UINT8_MAX : (uint64_t)label;
    unsigned level = 0;
    for (int bit = 0; bit < 8; bit++)
        level |= (bits >> (3 * bit + channel) & 1) << (7 - bit);
    return (uint8_t)level;
}

/* A mask lets a quarter of the image through. */
static inline uint8_t shade_under_mask(uint8_t image, uint8_t mask)
{
    return (uint8_t)((image + 3 * mask) / 4);
}

#endif
