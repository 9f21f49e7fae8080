/* torchvision.transforms.Normalize: (x - mean) / std for each channel, in single precision. */
#include <inttypes.h>

#include "image/image.h"

enum {
    MAX_CHANNELS = 3,
};

typedef struct normalize {
    uint32_t channels; /* 1 suits any image */
    float mean[MAX_CHANNELS];
    float deviation[MAX_CHANNELS];
    float of_byte[MAX_CHANNELS][UINT8_MAX + 1]; /* every result that a byte can have */
} normalize;

static const th_option *const options[] = {
    TH_OPTION("mean", TH_OPTION_REAL, "what to subtract: one value, or one for each channel",
              .range = "[-1e18, 1e18]", .min_items = 1, .max_items = MAX_CHANNELS,
              .flags = TH_OPTION_REQUIRED),
    TH_OPTION("std", TH_OPTION_REAL, "what to divide by: one value, or one for each channel",
              .range = "[1e-18, 1e18]", .min_items = 1, .max_items = MAX_CHANNELS,
              .flags = TH_OPTION_REQUIRED),
    NULL,
};

static float normalize_value(const normalize *self, uint32_t channel, float value)
{
    return (value - self->mean[channel]) / self->deviation[channel];
}

static th_status create(const th_transform_context *context, void **transform, th_error *error)
{
    const th_options *given = context->options;
    uint32_t means = given->count(given, "mean"), deviations = given->count(given, "std");
    if (means != deviations && means != 1 && deviations != 1)
        return th_fail(error, TH_INVALID,
                       "mean has %" PRIu32 " values and std has %" PRIu32
                       "; give one value, or one for each channel",
                       means, deviations);
    normalize self = {.channels = LARGER(means, deviations)};
    for (uint32_t channel = 0; channel < MAX_CHANNELS; channel++) {
        self.mean[channel] = (float)given->real(given, "mean", channel < means ? channel : 0);
        self.deviation[channel] =
            (float)given->real(given, "std", channel < deviations ? channel : 0);
        for (int byte = 0; byte <= UINT8_MAX; byte++)
            self.of_byte[channel][byte] = normalize_value(&self, channel, (float)byte / UINT8_MAX);
    }
    return instance_keep(&self, sizeof self, transform, error);
}

/* Inlined with a constant `channels`, so that the inner loops unroll. */
static inline void normalize_image(const normalize *self, uint32_t channels, const th_array *image,
                                   float *restrict out)
{
    int64_t count = th_shape_count(&image->shape);
    if (image->shape.type == TH_UINT8) {
        const uint8_t *in = image->data;
        for (int64_t at = 0; at < count; at += channels)
            for (uint32_t channel = 0; channel < channels; channel++)
                out[at + channel] = self->of_byte[channel][in[at + channel]];
    } else {
        const float *in = image->data;
        for (int64_t at = 0; at < count; at += channels)
            for (uint32_t channel = 0; channel < channels; channel++)
                out[at + channel] = normalize_value(self, channel, in[at + channel]);
    }
}

static th_status apply(const void *transform, th_sample *sample, th_error *error)
{
    const normalize *self = transform;
    const th_array image = sample->input;
    TH_TRY(image_check(&image, error));
    int64_t channels = image.shape.dims[2];
    if (self->channels != 1 && self->channels != channels)
        return th_fail(error, TH_INVALID,
                       "has values for %" PRIu32 " channels, but the image has %" PRId64
                       "; give one value or one for each channel, or set `channels`",
                       self->channels, channels);
    void *out;
    TH_TRY(image_replace(sample, TH_FLOAT32, image_extent(&image), channels, &out, error));

    if (self->channels == 1)
        normalize_image(self, 1, &image, out);
    else if (self->channels == MAX_CHANNELS)
        normalize_image(self, MAX_CHANNELS, &image, out);
    else
        normalize_image(self, 2, &image, out);
    return TH_OK;
}

static const th_transform table = FLAGGED_TRANSFORM(TH_TRANSFORM_BY_VALUE, create, apply);

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "normalize", .options = options,
                    .table = &table, .summary = "subtract a mean and divide by a deviation"))
