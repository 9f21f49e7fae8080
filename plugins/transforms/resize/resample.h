/* Antialiased resampling. */
#ifndef RESIZE_RESAMPLE_H
#define RESIZE_RESAMPLE_H

#include "image/image.h"

#define INTERPOLATIONS "bilinear|bicubic"

typedef enum interpolation {
    BILINEAR,
    BICUBIC
} interpolation;

/* Replaces the sample's image by a part of it, scaled to `size`. Nothing outside the part counts.
 * Bytes are weighted and rounded exactly as Pillow does it. */
th_status resample(th_sample *sample, th_region part, th_extent size, interpolation filter,
                   th_error *error);

#endif
