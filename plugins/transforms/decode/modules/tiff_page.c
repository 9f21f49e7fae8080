/* libtiff unpacks the strips or tiles. Its own conversion to RGB knows fewer layouts than Pillow's
 * and rounds otherwise, so it gets only the colours that Pillow leaves to it too. */
#include "tiff_page.h"

#include <internal/colours.h>

enum {
    MOST_EXTRA_SAMPLES = 3,
    MOST_PADDING = 4, /* the tiles' area, as a multiple of the largest image's */
};

typedef struct tiff_page {
    TIFF *library;
    th_extent size;
    uint16_t photometric, bits, format, samples;
    int colours; /* the first samples of a pixel; 0 where the library converts them */
    bool is_planar, is_premultiplied, wants_numbers;
    const uint16_t *palette[3];
    int64_t channels; /* of `pixels`, which hold samples until convert_colours */
    uint8_t *pixels;
    bool is_clipped;
} tiff_page;

/* A field of 16 bits, or the format's default for it, or 0. */
static uint16_t short_field(TIFF *library, uint32_t tag)
{
    uint16_t value = 0;
    TIFFGetFieldDefaulted(library, tag, &value);
    return value;
}

static uint32_t long_field(TIFF *library, uint32_t tag)
{
    uint32_t value = 0;
    TIFFGetFieldDefaulted(library, tag, &value);
    return value;
}

/* Has libjpeg convert what it compressed. 0 where only the library can read them. */
static int count_ycbcr_colours(tiff_page *page)
{
    uint16_t compression = short_field(page->library, TIFFTAG_COMPRESSION), across, down;
    if (page->samples == 1) {
        page->photometric = PHOTOMETRIC_MINISBLACK;
        return 1;
    }
    if (compression == COMPRESSION_JPEG && !page->is_planar) {
        TIFFSetField(page->library, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        page->photometric = PHOTOMETRIC_RGB;
        return 3;
    }
    TIFFGetFieldDefaulted(page->library, TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    return compression == COMPRESSION_NONE && across == 1 && down == 1 ? 3 : 0;
}

static int count_colours(tiff_page *page)
{
    switch (page->photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_PALETTE:
        return 1;
    case PHOTOMETRIC_RGB:
    case PHOTOMETRIC_CIELAB:
        return 3;
    case PHOTOMETRIC_SEPARATED:
        return 4;
    case PHOTOMETRIC_YCBCR:
        return count_ycbcr_colours(page);
    default:
        return 0;
    }
}

/* Whether the samples span black to white. Else they are numbers, of which 255 is white. */
static bool has_levels(const tiff_page *page)
{
    bool is_signed = page->format == SAMPLEFORMAT_INT && page->bits != 8;
    return page->bits >= 1 && page->bits <= 16 && !is_signed && page->format != SAMPLEFORMAT_IEEEFP;
}

static th_status read_layout(tiff_page *page, th_error *error)
{
    int extra = page->samples - page->colours;
    if (extra < 0 || extra > (page->colours == 1 ? 1 : MOST_EXTRA_SAMPLES))
        return th_fail(
            error, TH_DAMAGED,
            "it has %d bands, which are neither grey nor colour; store such images as arrays",
            page->samples);
    bool is_grey = page->photometric <= PHOTOMETRIC_MINISBLACK;
    bool has_numbers = page->bits == 32 || (page->bits == 16 && page->format == SAMPLEFORMAT_INT);
    if (page->format > SAMPLEFORMAT_VOID || !(has_levels(page) || (is_grey && has_numbers)))
        return th_fail(
            error, TH_DAMAGED,
            "its kind of %d-bit samples is not supported; scale them to 8 or 16 unsigned bits",
            page->bits);
    const uint16_t **map = page->palette;
    if (page->photometric == PHOTOMETRIC_PALETTE && !page->wants_numbers &&
        !TIFFGetField(page->library, TIFFTAG_COLORMAP, &map[0], &map[1], &map[2]))
        return th_fail(error, TH_DAMAGED, "it lacks its palette");
    uint16_t count, *kinds;
    page->is_premultiplied = extra > 0 && (is_grey || page->photometric == PHOTOMETRIC_RGB) &&
                             TIFFGetField(page->library, TIFFTAG_EXTRASAMPLES, &count, &kinds) &&
                             count > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    page->channels = page->is_premultiplied ? 4 : map[0] ? 3 : page->colours;
    return TH_OK;
}

/* The library puts 16 and 32 bits in the machine's order; other widths run on from the left. */
static uint32_t sample_at(const uint8_t *row, int64_t index, int bits)
{
    if (bits == 8)
        return row[index];
    if (bits == 16)
        return ((const uint16_t *)row)[index];
    if (bits == 32)
        return ((const uint32_t *)row)[index];
    uint32_t value = 0;
    int64_t end = (index + 1) * bits;
    for (int64_t byte = index * bits / 8; byte * 8 < end; byte++)
        value = value << 8 | row[byte];
    return value >> (-end & 7) & ((1U << bits) - 1);
}

static uint8_t level_of(tiff_page *page, uint32_t sample)
{
    bool is_scaled = has_levels(page) && !page->wants_numbers;
    if (is_scaled && page->bits < 8)
        return (uint8_t)(sample * (double)UINT8_MAX / ((1 << page->bits) - 1));
    if (is_scaled)
        return sample >> (page->bits - 8);
    float real;
    memcpy(&real, &sample, sizeof real);
    int32_t whole = page->bits == 16 ? (int16_t)sample : (int32_t)sample;
    double number = page->format == SAMPLEFORMAT_IEEEFP ? real : (double)whole;
    page->is_clipped |= clip_to_byte(number) != number;
    return clip_to_byte(number);
}

/* Takes `count` of a row's samples, which lie `step` apart from `first` on, to one channel. */
static void place_samples(tiff_page *page, const uint8_t *row, int64_t first, int64_t step,
                          int64_t count, uint8_t *out)
{
    for (int64_t at = 0; at < count; at++, out += page->channels) {
        uint32_t sample = sample_at(row, first + at * step, page->bits);
        if (!page->palette[0])
            *out = level_of(page, sample);
        for (int channel = 0; page->palette[0] && channel < 3; channel++)
            out[channel] = page->palette[channel][sample] >> 8;
    }
}

/* Reads the strip or tile that starts at `place`, in each plane that counts. */
static th_status read_block(tiff_page *page, th_region place, uint8_t *block, th_error *error)
{
    TIFF *library = page->library;
    bool is_tiled = TIFFIsTiled(library);
    int64_t stride = is_tiled ? TIFFTileRowSize(library) : TIFFScanlineSize(library);
    int64_t step = page->is_planar ? 1 : page->samples;
    if (stride * 8 < place.size.width * step * page->bits)
        return th_fail(error, TH_DAMAGED, "its rows are malformed");
    for (int sample = 0; sample < page->colours + page->is_premultiplied; sample++) {
        if (sample == 0 || page->is_planar) {
            tmsize_t bytes =
                is_tiled ? TIFFReadTile(library, block, place.left, place.top, 0, sample)
                         : TIFFReadEncodedStrip(
                               library, TIFFComputeStrip(library, place.top, sample), block, -1);
            if (bytes < place.size.height * stride)
                return TH_DAMAGED;
        }
        for (int64_t row = 0; row < place.size.height; row++) {
            int64_t pixel = (place.top + row) * page->size.width + place.left;
            place_samples(page, block + row * stride, page->is_planar ? 0 : sample, step,
                          place.size.width, page->pixels + pixel * page->channels + sample);
        }
    }
    return TH_OK;
}

static th_status read_blocks(tiff_page *page, th_extent step, int64_t block_bytes, th_error *error)
{
    uint8_t *block = calloc(1, block_bytes); /* some codecs leave a part unset */
    if (!block)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    th_status status = TH_OK;
    for (int64_t top = 0; top < page->size.height && status == TH_OK; top += step.height)
        for (int64_t left = 0; left < page->size.width && status == TH_OK; left += step.width) {
            th_extent size = {SMALLER(step.height, page->size.height - top),
                              SMALLER(step.width, page->size.width - left)};
            status = read_block(page, (th_region){top, left, size}, block, error);
        }
    free(block);
    return status;
}

static th_status measure_blocks(const tiff_page *page, th_extent *size, int64_t *bytes,
                                th_error *error)
{
    TIFF *library = page->library;
    bool is_tiled = TIFFIsTiled(library);
    *size = is_tiled
                ? (th_extent){long_field(library, TIFFTAG_TILELENGTH),
                              long_field(library, TIFFTAG_TILEWIDTH)}
                : (th_extent){SMALLER(long_field(library, TIFFTAG_ROWSPERSTRIP), page->size.height),
                              page->size.width};
    TH_TRY(extent_check(*size, TH_DAMAGED, error));
    *bytes = is_tiled ? TIFFTileSize(library) : TIFFStripSize(library);
    int64_t area = (page->size.height + size->height - 1) * (page->size.width + size->width - 1);
    if (*bytes < 1 || *bytes > TIFF_MOST_BYTES || area > MOST_PADDING * TH_MAX_PIXELS)
        return th_fail(error, TH_DAMAGED, "its strips or tiles are too large");
    return TH_OK;
}

static void convert_colours(const tiff_page *page, bool wants_grey)
{
    uint8_t *end = page->pixels + page->size.height * page->size.width * page->channels;
    bool is_inverted = page->photometric == PHOTOMETRIC_MINISWHITE && has_levels(page);
    int white = page->wants_numbers && page->bits < 8 ? (1 << page->bits) - 1 : UINT8_MAX;
    for (uint8_t *pixel = page->pixels; pixel < end; pixel += page->channels) {
        for (int channel = 0; page->is_premultiplied && channel < page->colours; channel++) {
            uint8_t alpha = pixel[page->colours];
            pixel[channel] = alpha ? unmultiplied(pixel[channel], alpha) : 0;
        }
        if (is_inverted)
            *pixel = white - *pixel;
        if (page->photometric == PHOTOMETRIC_SEPARATED)
            rgb_of_cmyk(pixel, pixel);
        else if (page->photometric == PHOTOMETRIC_CIELAB)
            rgb_of_lab(pixel, pixel);
        else if (page->photometric == PHOTOMETRIC_YCBCR && !wants_grey)
            rgb_of_ycbcr(pixel, pixel);
        else if (page->photometric == PHOTOMETRIC_YCBCR ||
                 (page->is_premultiplied && page->colours == 1))
            pixel[1] = pixel[2] = pixel[0];
    }
}

/* Asking for the file's own orientation keeps the library from mirroring it. */
static th_status read_converted(const tiff_page *page, th_sample *sample, th_error *error)
{
    void *pixels;
    TH_TRY(image_replace(sample, TH_UINT8, page->size, 4, &pixels, error));
    memset(pixels, 0, th_shape_bytes(&sample->input.shape));
    int is_read =
        TIFFReadRGBAImageOriented(page->library, page->size.width, page->size.height, pixels,
                                  short_field(page->library, TIFFTAG_ORIENTATION), true);
    return is_read ? TH_OK : TH_DAMAGED;
}

th_status tiff_page_read(TIFF *library, decoding *job, th_error *error)
{
    tiff_page page = {
        .library = library,
        .wants_numbers = job->wants_numbers,
        .size = {long_field(library, TIFFTAG_IMAGELENGTH), long_field(library, TIFFTAG_IMAGEWIDTH)},
        .photometric = short_field(library, TIFFTAG_PHOTOMETRIC),
        .bits = short_field(library, TIFFTAG_BITSPERSAMPLE),
        .format = short_field(library, TIFFTAG_SAMPLEFORMAT),
        .samples = short_field(library, TIFFTAG_SAMPLESPERPIXEL),
        .is_planar = short_field(library, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE};
    TH_TRY(extent_check(page.size, TH_DAMAGED, error));
    page.colours = count_colours(&page);
    th_extent block;
    int64_t block_bytes;
    TH_TRY(measure_blocks(&page, &block, &block_bytes, error));
    if (page.colours == 0)
        return read_converted(&page, job->sample, error);
    TH_TRY(read_layout(&page, error));
    TH_TRY(image_replace(job->sample, TH_UINT8, page.size, page.channels, (void **)&page.pixels,
                         error));
    TH_TRY(read_blocks(&page, block, block_bytes, error));
    convert_colours(&page, job->wants_grey);
    job->is_clipped = page.is_clipped;
    return TH_OK;
}
