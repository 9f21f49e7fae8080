/* A transform: blanks a square of an image, at a random place. */
#include <stdlib.h>
#include <string.h>
#include <trainhost/plugin.h>

typedef struct cutout {
    const th_host *host;
    int64_t side;
} cutout;

static const th_option *const options[] = {
    TH_OPTION("side", TH_OPTION_INTEGER, "in pixels", .fallback = "8", .range = "[1, 65536]"),
    NULL,
};

static th_status create(const th_transform_context *context, void **transform, th_error *error)
{
    cutout *self = *transform = malloc(sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (cutout){context->host, th_option_integer(context->options, "side")};
    return TH_OK;
}

/* Several threads call this at once. All chance comes from the sample's key. */
static th_status apply(const void *transform, th_sample *sample, th_error *error)
{
    const cutout *self = transform;
    const th_shape *shape = &sample->input.shape; /* [H, W, C], of bytes or floats */
    int64_t height = shape->dims[0], width = shape->dims[1], side = self->side;
    if (sample->input.form != TH_FORM_IMAGE || height < side || width < side)
        return th_fail(error, TH_INVALID, "it needs an image that is at least as large as `side`");

    int64_t bytes = th_shape_bytes(shape), pixel = bytes / (height * width);
    char *result = sample->allocate(sample, bytes);
    if (!result)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    memcpy(result, sample->input.data, bytes);
    int64_t top = self->host->random(sample->random_key, 0) % (height - side + 1);
    int64_t left = self->host->random(sample->random_key, 1) % (width - side + 1);
    for (int64_t row = top; row < top + side; row++)
        memset(result + (row * width + left) * pixel, 0, side * pixel);
    sample->input.data = result;
    return TH_OK;
}

/* It moves no pixel, so a sample's mask stays right. A run says so with `mask_safe = cutout`; with
 * TH_TARGET_SDK 2, the flag TH_TRANSFORM_MASK_SAFE spares it that. */
static const th_transform transform = {.size = sizeof transform,
                                       .flags = TH_TRANSFORM_RANDOM,
                                       .create = create,
                                       .destroy = free,
                                       .apply = apply};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "cutout", .options = options,
                    .table = &transform, .summary = "blank a square at a random place"))
