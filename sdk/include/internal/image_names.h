#ifndef INTERNAL_IMAGE_NAMES_H
#define INTERNAL_IMAGE_NAMES_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* Whether torchvision's ImageFolder takes the file at this relative path, and it is not hidden.
 * That includes formats that we cannot decode, so that they fail by name and are not lost. */
static inline bool is_image_name(const char *path)
{
    static const char *const suffixes[] = {".jpg", ".jpeg", ".png",  ".ppm",  ".bmp",
                                           ".pgm", ".tif",  ".tiff", ".webp", NULL};
    const char *suffix = strrchr(path, '.');
    for (const char *const *known = suffixes; suffix && *known; known++)
        if (strcasecmp(suffix, *known) == 0)
            return *path != '.' && !strstr(path, "/.");
    return false;
}

#endif
