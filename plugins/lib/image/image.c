#include "image.h"

#include <inttypes.h>
#include <string.h>

#include "masks.h"

th_status extent_read(const th_options *options, th_extent *size, th_error *error)
{
    uint32_t last = options->count(options, "size") - 1;
    *size =
        (th_extent){options->integer(options, "size", 0), options->integer(options, "size", last)};
    return extent_check(*size, TH_INVALID, error);
}

th_status extent_check(th_extent size, th_status status, th_error *error)
{
    if (size.height < 1 || size.width < 1)
        return th_fail(error, status, "the image has no pixels");
    if (size.height > TH_MAX_PIXELS / size.width)
        return th_fail(error, status,
                       "%" PRId64 "x%" PRId64 " is more than the %" PRId64
                       " pixels that an image may have",
                       size.height, size.width, TH_MAX_PIXELS);
    return TH_OK;
}

th_status instance_keep(const void *settings, size_t bytes, void **transform, th_error *error)
{
    *transform = malloc(bytes);
    if (!*transform)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    memcpy(*transform, settings, bytes);
    return TH_OK;
}

th_status image_check(const th_array *image, th_error *error)
{
    if (image->form != TH_FORM_IMAGE || th_shape_count(&image->shape) == 0)
        return th_fail(error, TH_INVALID, "takes images, and this sample is not one");
    return TH_OK;
}

th_status image_replace(th_sample *sample, uint32_t type, th_extent size, int64_t channels,
                        void **pixels, th_error *error)
{
    th_shape shape = {type, 3, {size.height, size.width, channels}};
    *pixels = sample->allocate(sample, th_shape_bytes(&shape));
    if (!*pixels)
        return th_fail(error, TH_NO_MEMORY, "no memory for %" PRId64 "x%" PRId64 " pixels",
                       size.height, size.width);
    sample->input = (th_array){.shape = shape, .form = TH_FORM_IMAGE, .data = *pixels};
    return TH_OK;
}

th_status image_renew(th_sample *sample, th_extent size, void **pixels, th_error *error)
{
    const th_shape *old = &sample->input.shape;
    return image_replace(sample, old->type, size, old->dims[2], pixels, error);
}

/* Copies `count` pixels that lie `step` bytes apart. */
INLINED void gather_pixels(const char *restrict in, int64_t step, int64_t count, int64_t pixel,
                           char *restrict out)
{
    for (int64_t at = 0; at < count; at++)
        memcpy(out + at * pixel, in + at * step, pixel);
}

static void gather_row(const char *in, int64_t step, int64_t count, int64_t pixel, char *out)
{
    if (step == pixel)
        memcpy(out, in, count * pixel);
    else if (pixel == 1)
        gather_pixels(in, step, count, 1, out);
    else if (pixel == 3)
        gather_pixels(in, step, count, 3, out);
    else if (pixel == sizeof(float))
        gather_pixels(in, step, count, sizeof(float), out);
    else if (pixel == 3 * sizeof(float))
        gather_pixels(in, step, count, 3 * sizeof(float), out);
    else
        gather_pixels(in, step, count, pixel, out);
}

/* `last` is the last place where the axis is mirrored, and else 0. */
static int64_t mirrored_source(const void *last, int64_t at)
{
    return llabs(*(const int64_t *)last - at);
}

static th_status reorient_masks(th_sample *sample, th_extent old, unsigned orientation,
                                th_error *error)
{
    const int64_t last_row = orientation & MIRROR_ROWS ? old.height - 1 : 0;
    const int64_t last_column = orientation & MIRROR_COLUMNS ? old.width - 1 : 0;
    const axis_map rows = {mirrored_source, &last_row}, columns = {mirrored_source, &last_column};
    return orientation & TRANSPOSE ? masks_move(sample, columns, rows, true, error)
                                   : masks_move(sample, rows, columns, false, error);
}

th_status image_reorient(th_sample *sample, unsigned orientation, th_error *error)
{
    if (!orientation)
        return TH_OK;
    th_extent old = image_extent(&sample->input), size = old;
    int64_t pixel = image_pixel_bytes(&sample->input);
    th_extent step = {size.width * pixel, pixel}; /* in the old image, along each new axis */
    const char *first = sample->input.data;
    if (orientation & MIRROR_COLUMNS) {
        first += (size.width - 1) * step.width;
        step.width = -step.width;
    }
    if (orientation & MIRROR_ROWS) {
        first += (size.height - 1) * step.height;
        step.height = -step.height;
    }
    if (orientation & TRANSPOSE) {
        size = (th_extent){size.width, size.height};
        step = (th_extent){step.width, step.height};
    }
    th_region part =
        sample->wanted_part ? sample->wanted_part(sample, size) : (th_region){.size = size};
    void *out;
    TH_TRY(image_renew(sample, size, &out, error));
    for (int64_t row = part.top; row < part.top + part.size.height; row++)
        gather_row(first + row * step.height + part.left * step.width, step.width, part.size.width,
                   pixel, (char *)out + (row * size.width + part.left) * pixel);
    return reorient_masks(sample, old, orientation, error);
}
