#include "exif.h"

#include <string.h>

enum {
    TIFF_HEADER_BYTES = 8,
    ENTRY_BYTES = 12, /* a tag, a type, a count and a value */
    TAG_ORIENTATION = 0x0112,
    TYPE_SHORT = 3,
    TYPE_LONG = 4,
    TYPE_SIGNED_SHORT = 8,
    TYPE_SIGNED_LONG = 9,
};

static const unsigned orientations[] = {
    [2] = MIRROR_COLUMNS,
    [3] = MIRROR_COLUMNS | MIRROR_ROWS,
    [4] = MIRROR_ROWS,
    [5] = TRANSPOSE,
    [6] = MIRROR_ROWS | TRANSPOSE,
    [7] = MIRROR_COLUMNS | MIRROR_ROWS | TRANSPOSE,
    [8] = MIRROR_COLUMNS | TRANSPOSE,
};

/* In the byte order that the header names; 0 beyond the end. */
static uint32_t number_at(span tiff, uint64_t offset, unsigned bytes)
{
    if (offset + bytes > tiff.bytes)
        return 0;
    bool big_endian = tiff.data[0] == 'M';
    uint32_t number = 0;
    for (unsigned at = 0; at < bytes; at++)
        number = number << 8 | tiff.data[offset + (big_endian ? at : bytes - 1 - at)];
    return number;
}

int64_t exif_tag(span block)
{
    static const char prefix[] = "Exif\0";
    span tiff = block;
    while (tiff.bytes >= sizeof prefix && memcmp(tiff.data, prefix, sizeof prefix) == 0)
        tiff = (span){tiff.data + sizeof prefix, tiff.bytes - sizeof prefix};
    if (tiff.bytes < TIFF_HEADER_BYTES ||
        (memcmp(tiff.data, "II*\0", 4) != 0 && memcmp(tiff.data, "MM\0*", 4) != 0))
        return -1;

    uint64_t directory = number_at(tiff, 4, 4);
    uint64_t first = directory + 2, end = first + ENTRY_BYTES * number_at(tiff, directory, 2);
    for (uint64_t entry = first; entry < end && entry < tiff.bytes; entry += ENTRY_BYTES) {
        uint32_t type = number_at(tiff, entry + 2, 2);
        if (number_at(tiff, entry, 2) != TAG_ORIENTATION)
            continue;
        if (type == TYPE_SHORT || type == TYPE_SIGNED_SHORT)
            return number_at(tiff, entry + 8, 2);
        return type == TYPE_LONG || type == TYPE_SIGNED_LONG ? number_at(tiff, entry + 8, 4) : 0;
    }
    return -1;
}

int64_t xmp_tag(span packet)
{
    static const char *const openings[] = {"tiff:Orientation=\"", "tiff:Orientation>"};
    for (size_t form = 0; form < TH_COUNT(openings) && packet.bytes > 0; form++) {
        size_t bytes = strlen(openings[form]);
        const uint8_t *found = memmem(packet.data, packet.bytes - 1, openings[form], bytes);
        if (found && found[bytes] >= '0' && found[bytes] <= '9')
            return found[bytes] - '0';
    }
    return -1;
}

unsigned orientation_of(int64_t of_exif, int64_t of_xmp)
{
    uint64_t tag = of_exif >= 0 ? of_exif : of_xmp;
    return tag < TH_COUNT(orientations) ? orientations[tag] : 0;
}
