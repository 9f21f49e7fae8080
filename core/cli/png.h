/* Writes PNG files of 8-bit grey or RGB. */
#ifndef CORE_CLI_PNG_H
#define CORE_CLI_PNG_H

#include "base/text.h"

/* Appends a whole file. pixels: [height, width, channels], from 1 to TH_MAX_PIXELS of them, with 1
 * or 3 channels. `title` may be NULL. Any thread. */
void png_encode(buffer *into, const uint8_t *pixels, int64_t height, int64_t width,
                int64_t channels, const char *title);

#endif
