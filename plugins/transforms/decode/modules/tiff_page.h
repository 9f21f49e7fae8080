/* The pixels of a TIFF file's page. */
#ifndef DECODE_TIFF_PAGE_H
#define DECODE_TIFF_PAGE_H

#include <tiffio.h>

#include "../formats.h"

/* In one piece of memory: the largest image, as RGBA of 16 bits. */
#define TIFF_MOST_BYTES (8 * TH_MAX_PIXELS)

/* Where the library fails, the message is left to its handler of errors. */
th_status tiff_page_read(TIFF *library, decoding *job, th_error *error);

#endif
