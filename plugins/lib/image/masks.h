/* Moves a sample's masks with its image. */
#ifndef IMAGE_MASKS_H
#define IMAGE_MASKS_H

#include "image.h"

enum {
    FILLED = -1, /* in place of a row or a column of the old image */
};

/* For one axis of the new image: the old row or column at each place, or FILLED. */
typedef struct axis_map {
    int64_t (*source)(const void *rule, int64_t at);
    const void *rule;
} axis_map;

/* Call it once the sample has its new image. Where `is_transposed`, the new rows come from old
 * columns, and the new columns from old rows. */
th_status masks_move(th_sample *sample, axis_map rows, axis_map columns, bool is_transposed,
                     th_error *error);

#endif
