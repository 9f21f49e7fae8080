/* The colour of pixels that show no part of an image, in the image's units. */
#ifndef IMAGE_FILL_H
#define IMAGE_FILL_H

#include "image.h"

enum {
    MAX_FILLS = 3,
};

#define FILL_OPTION(help)                                                                          \
    TH_OPTION("fill", TH_OPTION_REAL, help ": one value, or one for each channel",                 \
              .fallback = "0", .range = "[-1e18, 1e18]", .min_items = 1, .max_items = MAX_FILLS)

/* Zeroed, it is 0. */
typedef struct fill {
    uint32_t count; /* above 1, a value for each channel */
    double values[MAX_FILLS];
} fill;

fill fill_read(const th_options *options);

/* Whether it suits an image of this shape. `key` is the option that gave it. */
th_status fill_check(const fill *colour, const char *key, const th_shape *image, th_error *error);

static inline double fill_of(const fill *colour, int64_t channel)
{
    return colour->values[colour->count > 1 ? channel : 0];
}

/* Sets so many pixels of such an image. */
void fill_pixels(const fill *colour, const th_shape *image, int64_t count, void *pixels);

#endif
