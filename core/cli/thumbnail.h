/* A small picture of what the model saw. */
#ifndef CORE_CLI_THUMBNAIL_H
#define CORE_CLI_THUMBNAIL_H

#include "shades.h"

/* Zeroed, it is ready. */
typedef struct thumbnailer {
    bool knows_levels;
    levels shown[3];
} thumbnailer;

/* Appends a PNG file. `image` is an input of `data` with shape_is_image; `mask` is NULL, or a class
 * for each of its pixels. */
void thumbnail_draw(thumbnailer *self, const split *data, const th_array *image,
                    const int64_t *mask, buffer *into);

#endif
