/* A decoder for each format of image file. */
#ifndef DECODE_FORMATS_H
#define DECODE_FORMATS_H

#include <internal/sibling.h>

#include "image/image.h"

typedef struct span {
    const uint8_t *data;
    size_t bytes;
} span;

typedef struct decoding {
    span file;
    th_sample *sample; /* becomes an image of bytes: grey, RGB, or RGB and a byte to be ignored */
    bool wants_grey;   /* the caller converts it, so this matters only where a file has its own */
    /* For a mask: a palette's indices, and grey levels unscaled. A PNG file's 16 bits then come as
     * two channels, the high byte first. */
    bool wants_numbers;
    bool reads_exif;
    unsigned orientation; /* enum orientation: what is left to do to it */
    bool is_clipped;      /* it held values that no byte can */
} decoding;

/* The message completes "cannot read this JPEG file: ". */
typedef th_status decoder(decoding *job, th_error *error);

decoder decode_jpeg, decode_png, decode_pnm, decode_webp;

/* Each of these opens a module of its own, and calls the decoder that follows. */
decoder decode_avif, decode_bmp, decode_gif, decode_heif, decode_tiff;
SIBLING_EXPORT decoder avif_decoder, bmp_decoder, gif_decoder, heif_decoder, tiff_decoder;

#define TRUNCATED "it ends early"

#endif
