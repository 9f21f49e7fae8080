/* Cuts a region from a padded image, without ever making that image. */
#ifndef CROP_PADDING_H
#define CROP_PADDING_H

#include "image/fill.h"

/* In the order of PADDING_MODES. */
typedef enum padding_mode {
    PADDING_CONSTANT,
    PADDING_EDGE,
    PADDING_REFLECT,
    PADDING_SYMMETRIC,
} padding_mode;

#define PADDING_MODES "constant|edge|reflect|symmetric"

/* Zeroed, it adds no margins, and all beyond the image is 0. */
typedef struct padding {
    padding_mode mode;
    th_extent before, after; /* top and left; bottom and right */
    fill constant;
} padding;

th_extent padding_extent(const padding *margins, th_extent image);

/* `part` counts from the padded image's corner. Where it reaches beyond that image, that is padded
 * in its turn, which for mirroring is not the same as wider margins. Masks are cut alike, but
 * have a fill of their own. */
th_status padding_crop(const padding *margins, th_region part, th_sample *sample, th_error *error);

#endif
