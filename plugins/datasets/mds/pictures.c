#include "pictures.h"

#include <internal/colours.h>
#include <stdatomic.h>

static void rgb_of_hsv(const uint8_t *pixel, uint8_t *rgb)
{
    double sixths = pixel[0] * 6.0 / UINT8_MAX;
    float within = (float)(sixths - (int)sixths), saturation = (float)(pixel[1] / 255.0);
    /* How far red lies below the value in each sixth of the hues. Green and blue lag behind. */
    const double falls[] = {0,          saturation * within,         saturation,
                            saturation, saturation * (1.0 - within), 0};
    for (int channel = 0; channel < 3; channel++)
        rgb[channel] = (uint8_t)round(pixel[2] * (1 - falls[((int)sixths + 6 - 2 * channel) % 6]));
}

static void rgb_of_premultiplied(const uint8_t *pixel, uint8_t *rgb)
{
    for (int channel = 0; channel < 3; channel++)
        rgb[channel] = unmultiplied(pixel[channel], pixel[3]);
}

/* The value of one pixel of a row, of which 255 is white. */
typedef double grey_reader(const uint8_t *row, int64_t column);

static double read_bit(const uint8_t *row, int64_t column)
{
    return row[column / 8] & 0x80 >> column % 8 ? UINT8_MAX : 0;
}

static double read_premultiplied(const uint8_t *row, int64_t column)
{
    return unmultiplied(row[2 * column], row[2 * column + 1]);
}

static double read_short(const uint8_t *row, int64_t column)
{
    return (double)little_endian(row + 2 * column, 2);
}

static double read_big_endian_short(const uint8_t *row, int64_t column)
{
    return row[2 * column] << 8 | row[2 * column + 1];
}

static double read_integer(const uint8_t *row, int64_t column)
{
    return (int32_t)little_endian(row + 4 * column, 4);
}

static double read_real(const uint8_t *row, int64_t column)
{
    float real;
    memcpy(&real, &(uint32_t){little_endian(row + 4 * column, 4)}, sizeof real);
    return real;
}

/* The encoding drops the palette, so no index has a colour. */
static double read_index(const uint8_t *row, int64_t column)
{
    (void)row, (void)column;
    return NAN;
}

/* With neither function, the pixels are taken as they are. */
static const struct mode {
    const char *name;
    int64_t bits; /* of a pixel; each row starts with a new byte */
    grey_reader *grey;
    colour_converter *colour;
} modes[] = {
    {"L", .bits = 8},
    {"LA", .bits = 16},
    {"RGB", .bits = 24},
    {"RGBA", .bits = 32},
    {"RGBX", .bits = 32},
    {"1", 1, .grey = read_bit},
    {"P", 8, .grey = read_index},
    {"PA", 16, .grey = read_index},
    {"La", 16, .grey = read_premultiplied},
    {"I;16", 16, .grey = read_short},
    {"I;16L", 16, .grey = read_short},
    {"I;16N", 16, .grey = read_short},
    {"I;16B", 16, .grey = read_big_endian_short},
    {"I", 32, .grey = read_integer},
    {"F", 32, .grey = read_real},
    {"RGBa", 32, .colour = rgb_of_premultiplied},
    {"CMYK", 32, .colour = rgb_of_cmyk},
    {"YCbCr", 24, .colour = rgb_of_ycbcr},
    {"HSV", 24, .colour = rgb_of_hsv},
    {"LAB", 24, .colour = rgb_of_lab},
};

/* False where a value did not fit a byte. */
static bool convert_row(const struct mode *mode, const uint8_t *row, int64_t width, uint8_t *out)
{
    bool is_whole = true;
    for (int64_t column = 0; mode->colour && column < width; column++)
        mode->colour(row + column * mode->bits / 8, out + 3 * column);
    for (int64_t column = 0; mode->grey && column < width; column++) {
        double value = mode->grey(row, column);
        out[column] = clip_to_byte(value);
        is_whole &= out[column] == value;
    }
    return is_whole;
}

static void warn_of_loss(const th_host *host, const struct mode *mode)
{
    static atomic_bool has_warned[TH_COUNT(modes)];
    if (atomic_exchange(&has_warned[mode - modes], true))
        return;
    th_error warning;
    th_error_set(&warning, "MDS pictures of mode %s %s", mode->name,
                 mode->grey == read_index
                     ? "are all black, here as in the library `streaming`, for the encoding `pil` "
                       "drops their palette; write them again, as `png` or after convert(\"RGB\")"
                     : "are cut to whole numbers from 0 to 255, as Pillow cuts them; write them "
                       "again, as `png` of 8 or 16 bits or as `ndarray:float32`");
    host->say(TH_LEVEL_WARNING, warning.message);
}

static bool has_mode(const stored_picture *picture, const char *name)
{
    return strlen(name) == picture->mode_bytes &&
           memcmp(name, picture->mode, picture->mode_bytes) == 0;
}

/* Checks the size, and gives the bytes of a row. */
static th_status measure_rows(const stored_picture *picture, int64_t bits, int64_t *stride,
                              th_error *error)
{
    int64_t height = picture->height, width = picture->width;
    *stride = (width * bits + 7) / 8;
    if (height == 0 || width == 0 || height > TH_MAX_PIXELS / width)
        return th_fail(error, TH_DAMAGED, "is a picture of no pixels, or of more than %s",
                       grouped(TH_MAX_PIXELS).text);
    if ((uint64_t)(height * *stride) != picture->bytes)
        return th_fail(error, TH_DAMAGED, "has %s bytes of pixels, which do not fit its size",
                       grouped(picture->bytes).text);
    return TH_OK;
}

th_status picture_read_numbers(const stored_picture *picture, byte_buffer *memory,
                               stored_numbers *numbers, th_error *error)
{
    static const struct {
        const char *mode;
        char kind;
        uint32_t width;
    } plain[] = {{"L", 'u', 1}, {"P", 'u', 1}, {"I;16", 'u', 2}, {"I", 'i', 4}, {"F", 'f', 4}};
    int64_t height = picture->height, width = picture->width, stride;
    *numbers = (stored_numbers){'u', 1, {0, 2, {height, width}}, picture->data, picture->bytes};
    for (size_t index = 0; index < TH_COUNT(plain); index++)
        if (has_mode(picture, plain[index].mode)) {
            numbers->kind = plain[index].kind;
            numbers->width = plain[index].width;
            return TH_OK;
        }
    if (!has_mode(picture, "1"))
        return th_fail(error, TH_DAMAGED,
                       "is a picture of mode %.*s, but a mask's is P, L, 1, I, I;16 or F",
                       (int)smaller(picture->mode_bytes, 16), picture->mode);
    TH_TRY(measure_rows(picture, 1, &stride, error));
    TH_TRY(bytes_resize(memory, height * width, error));
    for (int64_t at = 0; at < height * width; at++)
        memory->data[at] = read_bit(picture->data + at / width * stride, at % width) > 0;
    numbers->data = memory->data;
    numbers->bytes = memory->bytes;
    return TH_OK;
}

th_status picture_convert(const stored_picture *picture, const th_host *host, byte_buffer *memory,
                          stored_numbers *pixels, th_error *error)
{
    const struct mode *mode = modes;
    while (!has_mode(picture, mode->name))
        if (++mode == modes + TH_COUNT(modes))
            return th_fail(error, TH_DAMAGED, "is a picture of an unknown mode");
    int64_t height = picture->height, width = picture->width;
    *pixels = (stored_numbers){
        'u', 1, {0, 3, {height, width, mode->bits / 8}}, picture->data, picture->bytes};
    if (!mode->grey && !mode->colour)
        return TH_OK;

    int64_t stride, channels = mode->grey ? 1 : 3;
    TH_TRY(measure_rows(picture, mode->bits, &stride, error));
    TH_TRY(bytes_resize(memory, height * width * channels, error));
    for (int64_t row = 0; row < height; row++)
        if (!convert_row(mode, picture->data + row * stride, width,
                         memory->data + row * width * channels))
            warn_of_loss(host, mode);
    *pixels =
        (stored_numbers){'u', 1, {0, 3, {height, width, channels}}, memory->data, memory->bytes};
    return TH_OK;
}
