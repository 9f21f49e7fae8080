/* torchvision's RandomErasing. It leaves masks as they are. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "image/draws.h"
#include "image/fill.h"

enum {
    TRIES = 10,
};

typedef struct erasing {
    const th_host *host;
    double probability;
    interval scale, ratio;
    bool is_noise;
    fill value;
} erasing;

static const th_option *const options[] = {
    TH_OPTION("p", TH_OPTION_REAL, "the probability of erasing", .fallback = "0.5",
              .range = "[0, 1]"),
    TH_OPTION("scale", TH_OPTION_REAL, "[low, high] of the box's share of the area",
              .fallback = "0.02, 0.33", .range = "[0, 1]", .min_items = 2, .max_items = 2),
    TH_OPTION("ratio", TH_OPTION_REAL, "[low, high] of the box's height over its width",
              .fallback = "0.3, 3.3", .range = "[1e-6, 1e6]", .min_items = 2, .max_items = 2),
    TH_OPTION("value", TH_OPTION_TEXT,
              "in the box: one number, one for each channel, or random for normal noise",
              .fallback = "0", .min_items = 1, .max_items = MAX_FILLS),
    NULL,
};

static th_status read_value(const th_options *given, erasing *self, th_error *error)
{
    const uint32_t count = given->count(given, "value");
    self->is_noise = count == 1 && strcasecmp(th_option_text(given, "value"), "random") == 0;
    for (; !self->is_noise && self->value.count < count; self->value.count++) {
        const char *text = given->text(given, "value", self->value.count);
        char *end;
        const double number = self->value.values[self->value.count] = strtod(text, &end);
        if (end == text || *end || !(fabs(number) <= 1e18))
            return th_fail(error, TH_INVALID, "value: expected numbers, or `random`");
    }
    return TH_OK;
}

static th_status create(const th_transform_context *context, void **transform, th_error *error)
{
    erasing self = {.host = context->host, .probability = th_option_real(context->options, "p")};
    TH_TRY(interval_read(context->options, "scale", &self.scale, error));
    TH_TRY(interval_read(context->options, "ratio", &self.ratio, error));
    TH_TRY(read_value(context->options, &self, error));
    return instance_keep(&self, sizeof self, transform, error);
}

/* It is empty where no try fits. */
static th_region draw_box(const erasing *self, draws *random, th_extent image)
{
    const interval log_ratio = {log(self->ratio.low), log(self->ratio.high)};
    for (int tried = 0; tried < TRIES; tried++) {
        const double area = (double)(image.height * image.width) * draw_real(random, self->scale);
        const double ratio = exp(draw_real(random, log_ratio));
        const th_extent size = {llrint(sqrt(area * ratio)), llrint(sqrt(area / ratio))};
        if (size.height >= image.height || size.width >= image.width)
            continue;
        const int64_t top = draw_index(random, image.height - size.height + 1);
        return (th_region){top, draw_index(random, image.width - size.width + 1), size};
    }
    return (th_region){0};
}

static void draw_noise(draws *random, int64_t count, float *values)
{
    for (int64_t at = 0; at < count; at++) {
        const double radius = sqrt(-2 * log(1 - draw_real(random, (interval){0, 1})));
        values[at] = (float)(radius * cos(draw_real(random, (interval){0, 2 * M_PI})));
    }
}

static th_status apply(const void *transform, th_sample *sample, th_error *error)
{
    const erasing *self = transform;
    const th_array old = sample->input;
    TH_TRY(image_check(&old, error));
    TH_TRY(fill_check(&self->value, "value", &old.shape, error));
    if (self->is_noise && old.shape.type == TH_UINT8)
        return th_fail(error, TH_INVALID, "value=random needs floats; put this after `normalize`");
    draws random = draws_begin(self->host, sample->random_key);
    if (draw_real(&random, (interval){0, 1}) >= self->probability)
        return TH_OK;
    const th_extent size = image_extent(&old);
    const th_region box = draw_box(self, &random, size);
    void *pixels;
    TH_TRY(image_renew(sample, size, &pixels, error));
    memcpy(pixels, old.data, th_shape_bytes(&old.shape));
    for (int64_t y = box.top; y < box.top + box.size.height; y++) {
        void *row = (char *)pixels + (y * size.width + box.left) * image_pixel_bytes(&old);
        if (self->is_noise)
            draw_noise(&random, box.size.width * old.shape.dims[2], row);
        else
            fill_pixels(&self->value, &old.shape, box.size.width, row);
    }
    return TH_OK;
}

static const th_transform table = RANDOM_TRANSFORM(create, apply);

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "random_erasing", .options = options,
                    .table = &table, .summary = "blank a random box of an image"))
