#include "padding.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "image/masks.h"

typedef struct axis {
    padding_mode mode;
    int64_t before, length, padded_length;
    int64_t first; /* of the part that is cut out */
} axis;

/* Which of `length` places stands at `at`, which may be outside them. */
static int64_t fold(padding_mode mode, int64_t at, int64_t length)
{
    if (at >= 0 && at < length)
        return at;
    if (mode == PADDING_CONSTANT)
        return FILLED;
    if (mode == PADDING_EDGE || length == 1)
        return at < 0 ? 0 : length - 1;
    int64_t repeats_edge = mode == PADDING_SYMMETRIC;
    int64_t period = 2 * (length - 1 + repeats_edge);
    at = (at % period + period) % period;
    return at < length ? at : period - repeats_edge - at;
}

static int64_t axis_source(const axis *line, int64_t at)
{
    at = fold(line->mode, at, line->padded_length);
    return at == FILLED ? FILLED : fold(line->mode, at - line->before, line->length);
}

static int64_t part_source(const void *rule, int64_t at)
{
    const axis *line = rule;
    return axis_source(line, line->first + at);
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return LARGER(low, SMALLER(value, high));
}

th_extent padding_extent(const padding *margins, th_extent image)
{
    return (th_extent){margins->before.height + image.height + margins->after.height,
                       margins->before.width + image.width + margins->after.width};
}

/* A row of the sample's image that holds only the fill, or NULL for want of memory. */
static const char *fill_row(const padding *margins, th_sample *sample)
{
    const th_shape *shape = &sample->input.shape;
    void *row = sample->allocate(sample, shape->dims[1] * image_pixel_bytes(&sample->input));
    if (row)
        fill_pixels(&margins->constant, shape, shape->dims[1], row);
    return row;
}

/* Makes the columns from `first` up to `end` of the padded row, all of them in its margins. */
static void copy_margin(const axis *columns, int64_t first, int64_t end, int64_t pixel,
                        const char *row, const char *filled, char *out)
{
    if (columns->mode == PADDING_CONSTANT)
        memcpy(out, filled, (end - first) * pixel);
    else
        for (int64_t at = first; at < end; at++, out += pixel)
            memcpy(out, row + axis_source(columns, at) * pixel, pixel);
}

static void copy_row(const axis *columns, th_region part, int64_t pixel, const char *row,
                     const char *filled, char *out)
{
    int64_t left = part.left, right = left + part.size.width;
    int64_t first = clamp(columns->before, left, right);
    int64_t end = clamp(columns->before + columns->length, left, right);
    copy_margin(columns, left, first, pixel, row, filled, out);
    if (first < end)
        memcpy(out + (first - left) * pixel, row + (first - columns->before) * pixel,
               (end - first) * pixel);
    copy_margin(columns, end, right, pixel, row, filled, out + (end - left) * pixel);
}

th_status padding_crop(const padding *margins, th_region part, th_sample *sample, th_error *error)
{
    const th_array old = sample->input;
    th_extent size = image_extent(&old), padded = padding_extent(margins, size);
    axis rows = {margins->mode, margins->before.height, size.height, padded.height, part.top};
    axis columns = {margins->mode, margins->before.width, size.width, padded.width, part.left};
    int64_t pixel = image_pixel_bytes(&old), row_bytes = part.size.width * pixel;
    void *pixels;
    TH_TRY(fill_check(&margins->constant, "fill", &old.shape, error));
    TH_TRY(image_renew(sample, part.size, &pixels, error));
    const char *filled = fill_row(margins, sample);
    if (!filled)
        return th_fail(error, TH_NO_MEMORY, "out of memory");

    char *out = pixels;
    for (int64_t row = part.top; row < part.top + part.size.height; row++, out += row_bytes) {
        int64_t source = axis_source(&rows, row);
        if (source == FILLED)
            memcpy(out, filled, row_bytes);
        else
            copy_row(&columns, part, pixel, (const char *)old.data + source * size.width * pixel,
                     filled, out);
    }
    return masks_move(sample, (axis_map){part_source, &rows}, (axis_map){part_source, &columns},
                      false, error);
}
