/* The one tag of EXIF that changes what a photo shows. */
#ifndef DECODE_EXIF_H
#define DECODE_EXIF_H

#include "formats.h"

/* The tag's value, or -1 where the block lacks it or is no EXIF. It may start with "Exif\0\0". */
int64_t exif_tag(span block);

/* The same, from its copy in an XMP packet. */
int64_t xmp_tag(span packet);

/* The flags of enum orientation that turn an image upright. XMP counts where EXIF has no tag. */
unsigned orientation_of(int64_t of_exif, int64_t of_xmp);

#endif
