/* Changes of colour, in place. values: [pixels, channels], with 1 or 3 channels. */
#ifndef COLOUR_ADJUST_H
#define COLOUR_ADJUST_H

#include "image/image.h"

typedef enum adjustment {
    ADJUST_BRIGHTNESS, /* this and the next two by a factor */
    ADJUST_CONTRAST,
    ADJUST_SATURATION,
    ADJUST_HUE,    /* by a share of a full turn */
    ADJUST_OFFSET, /* adds; a byte's whole range is 1 */
} adjustment;

/* The arithmetic, down to each rounding, is Pillow's, and TensorFlow's for ADJUST_OFFSET. */
void adjust_bytes(adjustment kind, double amount, int64_t pixels, int64_t channels,
                  uint8_t *values);

/* As torchvision does with tensors. All but ADJUST_OFFSET expect values in 0..1. */
void adjust_floats(adjustment kind, double amount, int64_t pixels, int64_t channels, float *values);

/* These and the next are Pillow's, and only for bytes. */
typedef enum remapping {
    REMAP_POSTERIZE, /* to so many bits */
    REMAP_SOLARIZE,  /* from a threshold on */
    REMAP_AUTOCONTRAST,
    REMAP_EQUALIZE,
} remapping;

void remap_bytes(remapping kind, double amount, int64_t pixels, int64_t channels, uint8_t *values);

/* `values` start as a copy of `old`. */
void sharpen_bytes(double factor, th_extent size, int64_t channels, const uint8_t *old,
                   uint8_t *values);

enum hsv_level {
    HIGHEST,
    LOWEST,
    FALLING,
    RISING,
};

/* Where red, green or blue stands in each sixth of the hues. */
static inline enum hsv_level hsv_level_of(int sixth, int channel)
{
    static const uint8_t of_red[6] = {HIGHEST, FALLING, LOWEST, LOWEST, RISING, HIGHEST};
    return of_red[(sixth + 6 - 2 * channel) % 6];
}

#endif
