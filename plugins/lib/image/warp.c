#include "warp.h"

#include <math.h>
#include <string.h>

warp_style warp_style_read(const th_options *options)
{
    return (warp_style){th_option_integer(options, "interpolation") != 0, fill_read(options)};
}

/* As Pillow, which so makes quarter turns exact. */
static double to_15_places(double number)
{
    return round(number * 1e15) / 1e15;
}

affine affine_rotation(double degrees, th_extent size)
{
    const double turned = fmod(degrees, 360), angle = -(turned + 360 * (turned < 0)) * (M_PI / 180);
    const double c = to_15_places(cos(angle)), s = to_15_places(sin(angle));
    const double x = (double)size.width / 2, y = (double)size.height / 2;
    return (affine){{c, s, c * -x + s * -y + x}, {-s, c, -s * -x + c * -y + y}};
}

/* One coordinate of a pixel's middle in the old image. */
static double coordinate(const double row[3], int64_t x, int64_t y)
{
    return row[0] * ((double)x + 0.5) + row[1] * ((double)y + 0.5) + row[2];
}

/* Pillow finds the neighbours of bytes with 16 bits after the point. */
static int64_t fixed_point(double number)
{
    return (int64_t)floor(number * 65536 + 0.5);
}

/* sources: [H, W], each the place of the nearest old pixel, or -1. */
static void find_nearest(const affine *map, th_extent size, bool is_fixed, int32_t *sources)
{
    const int64_t xx = fixed_point(map->x[0]), xy = fixed_point(map->x[1]);
    const int64_t yx = fixed_point(map->y[0]), yy = fixed_point(map->y[1]);
    const int64_t left = fixed_point(coordinate(map->x, 0, 0));
    const int64_t top = fixed_point(coordinate(map->y, 0, 0));
    for (int64_t y = 0; y < size.height; y++)
        for (int64_t x = 0; x < size.width; x++) {
            const int64_t column = is_fixed ? (left + xx * x + xy * y) >> 16
                                            : (int64_t)floor(coordinate(map->x, x, y));
            const int64_t row =
                is_fixed ? (top + yx * x + yy * y) >> 16 : (int64_t)floor(coordinate(map->y, x, y));
            const bool is_inside =
                column >= 0 && column < size.width && row >= 0 && row < size.height;
            *sources++ = is_inside ? (int32_t)(row * size.width + column) : -1;
        }
}

/* It leaves the items that have no source as they are. */
INLINED void gather(const char *old, const int32_t *sources, int64_t count, int64_t bytes,
                    char *out)
{
    for (int64_t at = 0; at < count; at++)
        if (sources[at] >= 0)
            memcpy(out + at * bytes, old + sources[at] * bytes, bytes);
}

/* The four pixels around a point start at `top` and `left`, which may be -1. */
typedef struct between {
    int64_t top, left;
    double down, right;
} between;

static between find_between(double x, double y)
{
    const double top = floor(y - 0.5), left = floor(x - 0.5);
    return (between){(int64_t)top, (int64_t)left, y - 0.5 - top, x - 0.5 - left};
}

/* Pillow repeats the edge, and cuts the fraction off. */
static void blend_bytes(const th_array *old, between at, uint8_t *out)
{
    const int64_t height = old->shape.dims[0], width = old->shape.dims[1];
    const int64_t channels = old->shape.dims[2];
    const int64_t left = LARGER(at.left, 0) * channels;
    const int64_t right = SMALLER(at.left + 1, width - 1) * channels;
    const uint8_t *upper = (const uint8_t *)old->data + LARGER(at.top, 0) * width * channels;
    const uint8_t *lower =
        (const uint8_t *)old->data + SMALLER(at.top + 1, height - 1) * width * channels;
    for (int64_t channel = 0; channel < channels; channel++, upper++, lower++) {
        const double above = upper[left] + (upper[right] - upper[left]) * at.right;
        const double below = lower[left] + (lower[right] - lower[left]) * at.right;
        out[channel] = (uint8_t)(above + (below - above) * at.down);
    }
}

/* torchvision pads with zeros, and then blends that with the fill by how much lay inside. */
static void blend_floats(const th_array *old, between at, float *out)
{
    const int64_t *dims = old->shape.dims;
    for (int64_t channel = 0; channel < dims[2]; channel++) {
        double sum = 0, inside = 0;
        for (int64_t y = LARGER(at.top, 0); y < SMALLER(at.top + 2, dims[0]); y++)
            for (int64_t x = LARGER(at.left, 0); x < SMALLER(at.left + 2, dims[1]); x++) {
                const double weight =
                    (y > at.top ? at.down : 1 - at.down) * (x > at.left ? at.right : 1 - at.right);
                sum += weight * ((const float *)old->data)[(y * dims[1] + x) * dims[2] + channel];
                inside += weight;
            }
        out[channel] = (float)(sum * inside + (1 - inside) * out[channel]);
    }
}

/* `out` holds the fill. */
static void interpolate(const th_array *old, const affine *map, char *out)
{
    const th_extent size = image_extent(old);
    for (int64_t y = 0; y < size.height; y++)
        for (int64_t x = 0; x < size.width; x++, out += image_pixel_bytes(old)) {
            const double column = coordinate(map->x, x, y), row = coordinate(map->y, x, y);
            if (old->shape.type != TH_UINT8)
                blend_floats(old, find_between(column, row), (void *)out);
            else if (column >= 0 && column < (double)size.width && row >= 0 &&
                     row < (double)size.height)
                blend_bytes(old, find_between(column, row), (uint8_t *)out);
        }
}

static th_status warp_mask(th_sample *sample, th_sample_field *mask, const int32_t *sources,
                           int64_t pixels, th_error *error)
{
    const th_shape *shape = &mask->array.shape;
    const int64_t count = th_shape_count(shape), bytes = th_shape_bytes(shape) / count;
    void *values = sample->allocate(sample, count * bytes);
    if (!values)
        return th_fail(error, TH_NO_MEMORY, "no memory for a mask");
    for (int64_t at = 0; at < count; at++)
        if (shape->type == TH_INT64)
            ((int64_t *)values)[at] = (int64_t)mask->fill;
        else
            ((float *)values)[at] = (float)mask->fill;
    for (int64_t at = 0; at < count * bytes; at += pixels * bytes)
        gather((const char *)mask->array.data + at, sources, pixels, bytes, (char *)values + at);
    mask->array.data = values;
    return TH_OK;
}

th_status image_warp(th_sample *sample, affine map, const warp_style *style, th_error *error)
{
    const th_array old = sample->input;
    const th_extent size = image_extent(&old);
    const int64_t pixels = size.height * size.width;
    TH_TRY(fill_check(&style->beyond, "fill", &old.shape, error));
    int32_t *sources = sample->allocate(sample, pixels * sizeof *sources);
    if (!sources)
        return th_fail(error, TH_NO_MEMORY, "no memory for moving the pixels");
    find_nearest(&map, size, old.shape.type == TH_UINT8, sources);
    void *out;
    TH_TRY(image_renew(sample, size, &out, error));
    fill_pixels(&style->beyond, &old.shape, pixels, out);
    if (style->is_bilinear)
        interpolate(&old, &map, out);
    else if (image_pixel_bytes(&old) == 3)
        gather(old.data, sources, pixels, 3, out);
    else
        gather(old.data, sources, pixels, image_pixel_bytes(&old), out);
    for (uint64_t i = 0; i < sample->field_count; i++)
        if (sample->fields[i].is_mask)
            TH_TRY(warp_mask(sample, &sample->fields[i], sources, pixels, error));
    return TH_OK;
}
