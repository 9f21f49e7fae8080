#include "png.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

enum {
    COLOUR_TYPE_GREY = 0,
    COLOUR_TYPE_RGB = 2,
    FILTER_SUB = 1,
};

static void put_number(uint8_t *into, uint32_t number)
{
    for (int i = 0; i < 4; i++)
        into[i] = (uint8_t)(number >> (24 - 8 * i));
}

static void add_chunk(buffer *into, const char type[4], const void *data, size_t bytes)
{
    uint8_t number[4];
    put_number(number, (uint32_t)bytes);
    buffer_add(into, number, sizeof number);
    size_t start = into->bytes;
    buffer_add(into, type, 4);
    buffer_add(into, data, bytes);
    put_number(number, crc32_gzip_refl(0, (uint8_t *)into->data + start, into->bytes - start));
    buffer_add(into, number, sizeof number);
}

/* Each value less its left neighbour, which makes smooth images small. into: [height, 1 + row]. */
static void filter_rows(const uint8_t *restrict pixels, int64_t height, int64_t row,
                        int64_t channels, uint8_t *restrict into)
{
    for (int64_t y = 0; y < height; y++, pixels += row, into += row) {
        *into++ = FILTER_SUB;
        memcpy(into, pixels, (size_t)channels);
        for (int64_t at = channels; at < row; at++)
            into[at] = (uint8_t)(pixels[at] - pixels[at - channels]);
    }
}

static void add_pixels(buffer *into, const uint8_t *pixels, int64_t height, int64_t row,
                       int64_t channels)
{
    size_t bytes = (size_t)(height * (1 + row));
    /* Deflate cannot fail with this: at worst it stores, for 5 bytes a block of 64 KiB. */
    size_t room = bytes + bytes / KIB + ISAL_DEF_MAX_HDR_SIZE;
    uint8_t *filtered = memory_resize(NULL, bytes);
    uint8_t *packed = memory_resize(NULL, room);
    struct isal_zstream *stream = memory_resize(NULL, sizeof *stream);
    filter_rows(pixels, height, row, channels, filtered);

    isal_deflate_stateless_init(stream);
    stream->level = 1;
    stream->gzip_flag = IGZIP_ZLIB;
    stream->end_of_stream = 1;
    stream->next_in = filtered;
    stream->avail_in = (uint32_t)bytes;
    stream->next_out = packed;
    stream->avail_out = (uint32_t)room;
    isal_deflate_stateless(stream);
    add_chunk(into, "IDAT", packed, stream->total_out);

    free(stream);
    free(packed);
    free(filtered);
}

static void add_title(buffer *into, const char *title)
{
    buffer text = {0};
    buffer_add(&text, "Title", sizeof "Title");
    buffer_add(&text, title, strlen(title));
    add_chunk(into, "tEXt", text.data, text.bytes);
    free(text.data);
}

void png_encode(buffer *into, const uint8_t *pixels, int64_t height, int64_t width,
                int64_t channels, const char *title)
{
    uint8_t header[13] = {[8] = 8, [9] = channels == 1 ? COLOUR_TYPE_GREY : COLOUR_TYPE_RGB};
    put_number(header, (uint32_t)width);
    put_number(header + 4, (uint32_t)height);
    buffer_add(into, "\x89PNG\r\n\x1A\n", 8);
    add_chunk(into, "IHDR", header, sizeof header);
    if (title)
        add_title(into, title);
    add_pixels(into, pixels, height, width * channels, channels);
    add_chunk(into, "IEND", "", 0);
}
