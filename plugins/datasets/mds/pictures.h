/* The encoding `pil`: the name of one of Pillow's modes, and the pixels as tobytes() gives them. */
#ifndef MDS_PICTURES_H
#define MDS_PICTURES_H

#include "dataset/numbers.h"

typedef struct stored_picture {
    int64_t height, width;
    const char *mode; /* without a NUL */
    uint64_t mode_bytes;
    const uint8_t *data;
    uint64_t bytes;
} stored_picture;

/* Gives bytes [H, W, C] of grey or RGB, with or without an alpha channel, as Pillow's convert does.
 * They may lie in `memory`. Messages complete "the field ...". */
th_status picture_convert(const stored_picture *picture, const th_host *host, byte_buffer *memory,
                          stored_numbers *pixels, th_error *error);

/* The same for a mask: the numbers [H, W] of a picture that has one band. */
th_status picture_read_numbers(const stored_picture *picture, byte_buffer *memory,
                               stored_numbers *numbers, th_error *error);

#endif
