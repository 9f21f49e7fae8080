#ifndef INTERNAL_IMAGE_NAMES_H
#define INTERNAL_IMAGE_NAMES_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* Whether the file at this relative path is named as an image that we decode, and is not hidden. */
static inline bool is_image_name(const char *path)
{
    static const char *const suffixes[] = {".jpg",  ".jpeg",  ".jpe",  ".jfif", ".jif", ".pjpeg",
                                           ".mpo",  ".png",   ".apng", ".webp", ".pbm", ".pgm",
                                           ".ppm",  ".pnm",   ".bmp",  ".gif",  ".tif", ".tiff",
                                           ".avif", ".avifs", ".heic", ".heif", ".hif", NULL};
    const char *suffix = strrchr(path, '.');
    for (const char *const *known = suffixes; suffix && *known; known++)
        if (strcasecmp(suffix, *known) == 0)
            return *path != '.' && !strstr(path, "/.");
    return false;
}

#endif
