/* BMP through gdk-pixbuf. That library allocates whatever a header asks for and accepts a file that
 * ends early, so it gets a header that has been checked, and just the pixels after it. */
#include <endian.h>
#include <gdk-pixbuf/gdk-pixbuf.h>

#include "../formats.h"

/* Places in the file. */
enum {
    PIXELS_AT = 10,
    HEADER_AT = 14,
    WIDTH_AT = 18,
    HEIGHT_AT = 22,
    BITS_AT = 28,
    COMPRESSION_AT = 30,
    PACKED_BYTES_AT = 34,
    COLOURS_AT = 46,
    MASKS_AT = 54,
    OS2_HEIGHT_AT = 20,
    OS2_BITS_AT = 24,
};

enum {
    OS2_HEADER_BYTES = 12,
    PLAIN_HEADER_BYTES = 40,
    MOST_HEADER_BYTES = 124,
    MASKS_BYTES = 12,
    RLE8 = 1,
    RLE4 = 2,
    BIT_FIELDS = 3,
};

typedef struct bitmap {
    uint8_t front[HEADER_AT + MOST_HEADER_BYTES + MASKS_BYTES + 4 * 256]; /* up to the pixels */
    uint32_t front_bytes, palette_at;
    th_extent size;
    uint32_t bits, compression;
    span pixels;
} bitmap;

static uint32_t number_at(const bitmap *image, size_t at, size_t bytes)
{
    uint32_t number = 0;
    memcpy(&number, image->front + at, bytes);
    return le32toh(number);
}

static void set_number(bitmap *image, size_t at, uint32_t number)
{
    memcpy(image->front + at, &(uint32_t){htole32(number)}, sizeof number);
}

static bool has_runs(const bitmap *image)
{
    return image->compression == RLE8 || image->compression == RLE4;
}

static th_status read_header(span file, bitmap *image, th_error *error)
{
    memcpy(image->front, file.data, SMALLER(file.bytes, sizeof image->front));
    uint32_t header_bytes = number_at(image, HEADER_AT, 4), colours = 0;
    bool is_os2 = header_bytes == OS2_HEADER_BYTES;
    if (!is_os2 && (header_bytes < PLAIN_HEADER_BYTES || header_bytes > MOST_HEADER_BYTES))
        return th_fail(error, TH_DAMAGED, "its header is of an unknown kind");
    image->size =
        is_os2 ? (th_extent){number_at(image, OS2_HEIGHT_AT, 2), number_at(image, WIDTH_AT, 2)}
               : (th_extent){llabs((int32_t)number_at(image, HEIGHT_AT, 4)),
                             (int32_t)number_at(image, WIDTH_AT, 4)};
    image->bits = number_at(image, is_os2 ? OS2_BITS_AT : BITS_AT, 2);
    image->compression = is_os2 ? 0 : number_at(image, COMPRESSION_AT, 4);
    if (image->compression > BIT_FIELDS)
        return th_fail(error, TH_DAMAGED, "its compression %u is not supported",
                       image->compression);
    if (image->bits <= 8) {
        uint32_t stated = is_os2 ? 0 : number_at(image, COLOURS_AT, 4);
        colours = stated ? SMALLER(stated, 1U << image->bits) : 1U << image->bits;
    }
    if (!is_os2)
        set_number(image, COLOURS_AT, colours);
    bool masks_follow = image->compression == BIT_FIELDS && header_bytes == PLAIN_HEADER_BYTES;
    image->palette_at = HEADER_AT + header_bytes + (masks_follow ? MASKS_BYTES : 0);
    image->front_bytes = image->palette_at + colours * (is_os2 ? 3 : 4);
    return TH_OK;
}

static th_status find_pixels(span file, bitmap *image, th_error *error)
{
    uint64_t start = number_at(image, PIXELS_AT, 4);
    if (start <= image->palette_at) /* some programs do not count the palette, or anything */
        start = image->front_bytes;
    set_number(image, PIXELS_AT, image->front_bytes);
    if (start >= file.bytes)
        return th_fail(error, TH_DAMAGED, TRUNCATED);
    TH_TRY(extent_check(image->size, TH_DAMAGED, error));
    uint64_t row = (image->size.width * image->bits + 7) / 8, stride = (row + 3) / 4 * 4;
    uint64_t bytes = has_runs(image) ? number_at(image, PACKED_BYTES_AT, 4)
                                     : (image->size.height - 1) * stride + row;
    image->pixels = (span){file.data + start, bytes ? bytes : file.bytes - start};
    const uint8_t *end = file.data + file.bytes;
    bool is_closed = end[-2] == 0 && end[-1] == 1; /* the code that ends the runs */
    if (bytes > file.bytes - start || (bytes == 0 && has_runs(image) && !is_closed))
        return th_fail(error, TH_DAMAGED, TRUNCATED);
    return TH_OK;
}

/* levels: [3, 256]. The library widens a short field by repeating its bits; Pillow scales it. */
static void fill_levels(const bitmap *image, uint8_t (*levels)[256])
{
    for (int channel = 0; channel < 3; channel++) {
        int bits = image->bits == 16 ? 5 : 8;
        uint32_t mask = number_at(image, MASKS_AT + 4 * channel, 4);
        if (image->compression == BIT_FIELDS && mask)
            bits = SMALLER(__builtin_popcount(mask), 8);
        for (int value = 0; value <= UINT8_MAX; value++)
            levels[channel][value] = (value >> (8 - bits)) * UINT8_MAX / ((1 << bits) - 1);
    }
}

/* What the runs pass over is transparent in `decoded`, and gets the palette's first colour. */
static th_status copy_pixels(const bitmap *image, GdkPixbuf *decoded, uint8_t *out, th_error *error)
{
    if (!decoded || gdk_pixbuf_get_height(decoded) != image->size.height ||
        gdk_pixbuf_get_width(decoded) != image->size.width)
        return th_fail(error, TH_DAMAGED, "its header is malformed");
    uint8_t levels[3][256];
    fill_levels(image, levels);
    const uint8_t *first = image->front + image->palette_at,
                  blank[] = {first[2], first[1], first[0]};
    int64_t step = gdk_pixbuf_get_n_channels(decoded), stride = gdk_pixbuf_get_rowstride(decoded);
    bool may_skip = has_runs(image) && gdk_pixbuf_get_has_alpha(decoded);
    for (int64_t row = 0; row < image->size.height; row++) {
        const uint8_t *in = gdk_pixbuf_read_pixels(decoded) + row * stride;
        for (int64_t left = image->size.width; left > 0; left--, in += step)
            for (int channel = 0; channel < 3; channel++)
                *out++ = may_skip && !in[3] ? blank[channel] : levels[channel][in[channel]];
    }
    return TH_OK;
}

static th_status load(GdkPixbufLoader *library, const bitmap *image, th_error *error)
{
    static const uint8_t padding[3]; /* of the last row, which a file may lack */
    GError *cause = NULL;
    bool loaded =
        gdk_pixbuf_loader_write(library, image->front, image->front_bytes, &cause) &&
        gdk_pixbuf_loader_write(library, image->pixels.data, image->pixels.bytes, &cause) &&
        gdk_pixbuf_loader_write(library, padding, sizeof padding, &cause) &&
        gdk_pixbuf_loader_close(library, &cause);
    if (loaded)
        return TH_OK;
    bool lacks_memory =
        g_error_matches(cause, GDK_PIXBUF_ERROR, GDK_PIXBUF_ERROR_INSUFFICIENT_MEMORY);
    th_error_set(error, "%s", cause ? cause->message : "it is malformed");
    g_clear_error(&cause);
    return lacks_memory ? TH_NO_MEMORY : TH_DAMAGED;
}

th_status bmp_decoder(decoding *job, th_error *error)
{
    bitmap image = {0};
    TH_TRY(read_header(job->file, &image, error));
    TH_TRY(find_pixels(job->file, &image, error));
    void *pixels;
    TH_TRY(image_replace(job->sample, TH_UINT8, image.size, 3, &pixels, error));
    GError *cause = NULL;
    GdkPixbufLoader *library = gdk_pixbuf_loader_new_with_type("bmp", &cause);
    if (!library) {
        th_error_set(error, "%s; install libgdk-pixbuf-2.0-0 with its loader of BMP",
                     cause->message);
        g_error_free(cause);
        return TH_UNSUPPORTED;
    }
    th_status status = load(library, &image, error);
    if (status == TH_OK)
        status = copy_pixels(&image, gdk_pixbuf_loader_get_pixbuf(library), pixels, error);
    g_object_unref(library);
    return status;
}
