/* torchvision's Resize and RandomResizedCrop, with antialiasing. Masks take the nearest
 * neighbour. */
#include <math.h>

#include "image/masks.h"
#include "random_part.h"
#include "resample.h"

typedef struct resize {
    bool keeps_aspect; /* then both of `size` are the short side */
    th_extent size;
    interpolation filter;
} resize;

typedef struct resized_crop {
    const th_host *host;
    th_extent size;
    interval scale, ratio;
    interpolation filter;
} resized_crop;

#define INTERPOLATION_OPTION                                                                       \
    TH_OPTION("interpolation", TH_OPTION_CHOICE, "between pixels", .fallback = "bilinear",         \
              .choices = INTERPOLATIONS)

static const th_option *const resize_options[] = {
    SIZE_OPTION("the short side, or [height, width]"),
    INTERPOLATION_OPTION,
    NULL,
};

static const th_option *const crop_options[] = {
    SIZE_OPTION("of the result: the side of a square, or [height, width]"),
    TH_OPTION("scale", TH_OPTION_REAL, "[low, high] of the part's share of the area",
              .fallback = "0.08, 1", .range = "[0, 1e6]", .min_items = 2, .max_items = 2),
    TH_OPTION("ratio", TH_OPTION_REAL, "[low, high] of the part's width over its height",
              .fallback = "0.75, 1.3333333333333333", .range = "[1e-6, 1e6]", .min_items = 2,
              .max_items = 2),
    INTERPOLATION_OPTION,
    NULL,
};

typedef struct stretch {
    int64_t first, length, new_length;
} stretch;

/* PyTorch's mode "nearest", which works in single precision. */
static int64_t nearest_source(const void *rule, int64_t at)
{
    const stretch *line = rule;
    if (line->new_length == line->length)
        return line->first + at;
    float scale = (float)line->length / (float)line->new_length;
    return line->first + SMALLER((int64_t)floorf((float)at * scale), line->length - 1);
}

static th_status scale_part(th_sample *sample, th_region part, th_extent size, interpolation filter,
                            th_error *error)
{
    const stretch rows = {part.top, part.size.height, size.height};
    const stretch columns = {part.left, part.size.width, size.width};
    TH_TRY(resample(sample, part, size, filter, error));
    return masks_move(sample, (axis_map){nearest_source, &rows},
                      (axis_map){nearest_source, &columns}, false, error);
}

static th_status resize_create(const th_transform_context *context, void **transform,
                               th_error *error)
{
    resize self = {.keeps_aspect = context->options->count(context->options, "size") == 1,
                   .filter = (interpolation)th_option_integer(context->options, "interpolation")};
    TH_TRY(extent_read(context->options, &self.size, error));
    return instance_keep(&self, sizeof self, transform, error);
}

static th_status resize_apply(const void *transform, th_sample *sample, th_error *error)
{
    const resize *self = transform;
    TH_TRY(image_check(&sample->input, error));
    th_extent from = image_extent(&sample->input), to = self->size;
    if (self->keeps_aspect && from.height > from.width)
        to.height = to.width * from.height / from.width;
    else if (self->keeps_aspect)
        to.width = to.height * from.width / from.height;
    TH_TRY(extent_check(to, TH_INVALID, error));
    return scale_part(sample, (th_region){.size = from}, to, self->filter, error);
}

static th_status crop_create(const th_transform_context *context, void **transform, th_error *error)
{
    resized_crop self = {.host = context->host,
                         .filter =
                             (interpolation)th_option_integer(context->options, "interpolation")};
    TH_TRY(extent_read(context->options, &self.size, error));
    TH_TRY(interval_read(context->options, "scale", &self.scale, error));
    TH_TRY(interval_read(context->options, "ratio", &self.ratio, error));
    return instance_keep(&self, sizeof self, transform, error);
}

static th_region crop_part(const void *transform, uint64_t random_key, th_extent size)
{
    const resized_crop *self = transform;
    draws random = draws_begin(self->host, random_key);
    return random_part(&random, size, self->scale, self->ratio);
}

static th_status crop_apply(const void *transform, th_sample *sample, th_error *error)
{
    const resized_crop *self = transform;
    TH_TRY(image_check(&sample->input, error));
    th_region part = crop_part(self, sample->random_key, image_extent(&sample->input));
    return scale_part(sample, part, self->size, self->filter, error);
}

/* The middle 87.5% of each side, by ImageNet's convention. */
static void crop_fixed_form(const th_options *options, char *text, uint64_t bytes)
{
    th_extent size;
    th_error ignored; /* `create` will say it */
    if (extent_read(options, &size, &ignored) != TH_OK)
        return;
    const int height = (int)size.height, width = (int)size.width;
    const char *filter = th_option_integer(options, "interpolation") == BICUBIC ? ", bicubic" : "";
    if (height == width)
        snprintf(text, bytes, "resize(%d%s), center_crop(%d)", height * 8 / 7, filter, height);
    else
        snprintf(text, bytes, "resize([%d, %d]%s), center_crop([%d, %d])", height * 8 / 7,
                 width * 8 / 7, filter, height, width);
}

static const th_transform resize_table = FIXED_TRANSFORM(resize_create, resize_apply);
static const th_transform crop_table = RANDOM_TRANSFORM(
    crop_create, crop_apply, .part_read = crop_part, .fixed_form = crop_fixed_form);

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "resize", .options = resize_options,
                    .table = &resize_table, .summary = "scale an image, with antialiasing"),
          TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "random_resized_crop",
                    .options = crop_options, .table = &crop_table,
                    .summary = "cut out a part of random area and shape, and scale it"))
