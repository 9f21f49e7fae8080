/* torchvision's RandomRotation. */
#include "image/draws.h"
#include "image/warp.h"

typedef struct rotation {
    const th_host *host;
    interval degrees;
    warp_style style;
} rotation;

static const th_option *const options[] = {
    TH_OPTION("degrees", TH_OPTION_REAL,
              "x for an angle from -x to x, or [low, high]; anticlockwise", .range = "[-360, 360]",
              .min_items = 1, .max_items = 2, .flags = TH_OPTION_REQUIRED),
    WARP_OPTIONS,
    NULL,
};

static th_status create(const th_transform_context *context, void **transform, th_error *error)
{
    const th_options *given = context->options;
    const double reach = th_option_real(given, "degrees");
    rotation self = {context->host, {-reach, reach}, warp_style_read(given)};
    if (given->count(given, "degrees") == 2)
        TH_TRY(interval_read(given, "degrees", &self.degrees, error));
    else if (reach < 0)
        return th_fail(error, TH_INVALID, "degrees is negative; give its reach, or [low, high]");
    return instance_keep(&self, sizeof self, transform, error);
}

static th_status apply(const void *transform, th_sample *sample, th_error *error)
{
    const rotation *self = transform;
    TH_TRY(image_check(&sample->input, error));
    draws random = draws_begin(self->host, sample->random_key);
    const double degrees = draw_real(&random, self->degrees);
    return image_warp(sample, affine_rotation(degrees, image_extent(&sample->input)), &self->style,
                      error);
}

static const th_transform table = RANDOM_TRANSFORM(create, apply);

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "random_rotation", .options = options,
                    .table = &table, .summary = "turn an image by a random angle"))
