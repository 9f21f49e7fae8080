/* A batch of images as one picture. */
#ifndef CORE_CLI_PREVIEW_H
#define CORE_CLI_PREVIEW_H

#include "storage/storage.h"

/* Writes a PNG file. inputs: [count, C, H, W] floats, with a `count` from 1. TH_INVALID where
 * `sample` is not the shape of an image. */
th_status preview_write(storage *stores, const th_shape *sample, const void *inputs, int64_t count,
                        const char *url, th_error *error);

#endif
