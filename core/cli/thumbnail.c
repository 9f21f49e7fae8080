#include "thumbnail.h"

#include "png.h"

#include <internal/image_layout.h>

#define LONGEST_SIDE 160

/* What the transforms make of a pixel of this shade in a plain image; that undoes `normalize`. */
static void probe(const pipeline *line, const th_shape *shape, uint8_t byte, float results[3])
{
    th_array image = {.shape = {TH_UINT8, 3, {shape->dims[1], shape->dims[2], line->channels}},
                      .form = TH_FORM_IMAGE};
    const size_t bytes = (size_t)th_shape_bytes(&image.shape);
    void *plain = memset(memory_new(bytes), byte, bytes);
    image.data = plain;
    scratch memory = {0};
    th_error ignored;
    const bool has_floats = pipeline_apply(line, 0, &memory, &image, &ignored) == TH_OK &&
                            image.form == TH_FORM_IMAGE && image.shape.type == TH_FLOAT32;
    const int64_t *dims = image.shape.dims, middle = dims[0] / 2 * dims[1] + dims[1] / 2;
    for (int64_t channel = 0; channel < 3; channel++)
        results[channel] = has_floats
                               ? ((const float *)image.data)[middle * dims[2] + channel % dims[2]]
                               : (float)byte / UINT8_MAX;
    scratch_free(&memory);
    free(plain);
}

static void find_levels(thumbnailer *self, const split *data, const th_shape *shape)
{
    float black[3], white[3];
    probe(&data->transforms, shape, 0, black);
    probe(&data->transforms, shape, UINT8_MAX, white);
    for (int channel = 0; channel < 3; channel++)
        self->shown[channel] = (levels){black[channel], white[channel]};
    self->knows_levels = true;
}

/* The pixels of a side of `length` that make up pixel `at` of a side of `reduced`. */
typedef struct stretch {
    int64_t first, end;
} stretch;

static stretch stretch_of(int64_t at, int64_t reduced, int64_t length)
{
    return (stretch){at * length / reduced, (at + 1) * length / reduced};
}

static float mean_of(const float *plane, int64_t width, stretch rows, stretch columns)
{
    double sum = 0;
    for (int64_t y = rows.first; y < rows.end; y++)
        for (int64_t x = columns.first; x < columns.end; x++)
            sum += plane[y * width + x];
    return (float)(sum / (double)((rows.end - rows.first) * (columns.end - columns.first)));
}

void thumbnail_draw(thumbnailer *self, const split *data, const th_array *image,
                    const int64_t *mask, buffer *into)
{
    if (!self->knows_levels)
        find_levels(self, data, &image->shape);
    const int64_t planes = image->shape.dims[0], channels = mask ? 3 : planes;
    const int64_t height = image->shape.dims[1], width = image->shape.dims[2];
    const int64_t longest = MAX(MAX(height, width), LONGEST_SIDE);
    const th_extent size = {divide_up(height * LONGEST_SIDE, longest),
                            divide_up(width * LONGEST_SIDE, longest)};
    uint8_t *pixels = memory_new((size_t)(size.height * size.width * channels));
    for (int64_t channel = 0; channel < channels; channel++) {
        const float *plane = (const float *)image->data + channel % planes * height * width;
        const levels shown = levels_widen(self->shown[channel % planes], plane, height * width);
        for (int64_t at = 0; at < size.height * size.width; at++) {
            const stretch rows = stretch_of(at / size.width, size.height, height);
            const stretch columns = stretch_of(at % size.width, size.width, width);
            uint8_t *out = &pixels[at * channels + channel];
            *out = shade(shown, mean_of(plane, width, rows, columns));
            if (mask)
                *out = shade_under_mask(
                    *out, class_shade(data, mask[rows.first * width + columns.first], channel));
        }
    }
    png_encode(into, pixels, size.height, size.width, channels, NULL);
    free(pixels);
}
