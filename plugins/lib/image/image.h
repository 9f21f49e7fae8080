/* What the transforms of images share. The host puts a transform's name in front of a message. */
#ifndef IMAGE_IMAGE_H
#define IMAGE_IMAGE_H

#include <internal/image_layout.h>
#include <stdbool.h>
#include <stdlib.h>
#include <trainhost/plugin.h>

/* Only what is inlined gets its caller's instruction set and constants. */
#define INLINED static inline __attribute__((always_inline))

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

/* Declares the option that extent_read reads. */
#define SIZE_OPTION(help)                                                                          \
    TH_OPTION("size", TH_OPTION_INTEGER, help, .range = "[1, 67108864]", .min_items = 1,           \
              .max_items = 2, .flags = TH_OPTION_REQUIRED)

/* The option `size`: one number for both sides, or [height, width]. */
th_status extent_read(const th_options *options, th_extent *size, th_error *error);

/* Fails with `status` unless the size is from 1 to TH_MAX_PIXELS pixels. */
th_status extent_check(th_extent size, th_status status, th_error *error);

/* Ends a `create`: the instance becomes a copy of `settings`, which free() destroys. */
th_status instance_keep(const void *settings, size_t bytes, void **transform, th_error *error);

/* The tables of transforms whose instances come from instance_keep: `create`, `apply`, and any
 * further slots by name. One that moves pixels must move the masks too (masks.h). */
#define FLAGGED_TRANSFORM(flags_, create_, ...)                                                    \
    {                                                                                              \
        .size = sizeof(th_transform), .flags = (flags_) | TH_TRANSFORM_MASK_SAFE,                  \
        .create = (create_), .destroy = free, .apply = __VA_ARGS__                                 \
    }
#define FIXED_TRANSFORM(...) FLAGGED_TRANSFORM(0, __VA_ARGS__)
#define RANDOM_TRANSFORM(...) FLAGGED_TRANSFORM(TH_TRANSFORM_RANDOM, __VA_ARGS__)

th_status image_check(const th_array *image, th_error *error);

static inline int64_t image_pixel_bytes(const th_array *image)
{
    return image->shape.dims[2] * (image->shape.type == TH_UINT8 ? 1 : (int64_t)sizeof(float));
}

/* Makes the sample a new image, whose pixels the caller fills in. The old ones stay readable. */
th_status image_replace(th_sample *sample, uint32_t type, th_extent size, int64_t channels,
                        void **pixels, th_error *error);

/* The same, with the old image's type and channels. */
th_status image_renew(th_sample *sample, th_extent size, void **pixels, th_error *error);

/* The eight ways to lay an image down. The mirroring comes before the transposing. */
enum orientation {
    MIRROR_COLUMNS = 1, /* left for right */
    MIRROR_ROWS = 2,    /* top for bottom */
    TRANSPOSE = 4,
};

/* With its masks. In a decoder, it sets only the wanted part. */
th_status image_reorient(th_sample *sample, unsigned orientation, th_error *error);

#endif
