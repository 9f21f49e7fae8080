/* Affine maps of an image and its masks, which keep their size. */
#ifndef IMAGE_WARP_H
#define IMAGE_WARP_H

#include "fill.h"

#define WARP_OPTIONS                                                                               \
    TH_OPTION("interpolation", TH_OPTION_CHOICE, "between pixels", .fallback = "nearest",          \
              .choices = "nearest|bilinear"),                                                      \
        FILL_OPTION("beyond the image")

typedef struct warp_style {
    bool is_bilinear;
    fill beyond;
} warp_style;

warp_style warp_style_read(const th_options *options);

/* Where a point (x, y) of the new image lies in the old one, from the top left corner: each row is
 * the factors of x and y, and an offset. */
typedef struct affine {
    double x[3], y[3];
} affine;

/* Anticlockwise, around the middle. */
affine affine_rotation(double degrees, th_extent size);

/* Bytes as Pillow does it, and floats as torchvision does. Masks take the nearest neighbour. */
th_status image_warp(th_sample *sample, affine map, const warp_style *style, th_error *error);

#endif
