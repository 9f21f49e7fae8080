/* torchvision's RandAugment and TrivialAugmentWide. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "adjust.h"
#include "image/draws.h"
#include "image/warp.h"

/* Those before POSTERIZE go either way. */
typedef enum operation {
    IDENTITY,
    SHEAR_X,
    SHEAR_Y,
    TRANSLATE_X,
    TRANSLATE_Y,
    ROTATE,
    BRIGHTNESS,
    COLOUR,
    CONTRAST,
    SHARPNESS,
    POSTERIZE,
    SOLARIZE,
    AUTOCONTRAST,
    EQUALIZE,
    OPERATIONS,
} operation;

/* What the highest magnitude stands for. */
typedef struct strengths {
    double shear, degrees, factor, lost_bits;
    double pixels, share_of_side; /* of a translation; one of them is 0 */
} strengths;

typedef struct policy {
    const th_host *host;
    strengths most;
    int64_t operations, bins;
    int64_t magnitude; /* -1 to draw it */
    warp_style style;
} policy;

#define BINS_OPTION                                                                                \
    TH_OPTION("num_magnitude_bins", TH_OPTION_INTEGER, "how many magnitudes there are",            \
              .fallback = "31", .range = "[2, 10000]")

static const th_option *const rand_options[] = {
    TH_OPTION("num_ops", TH_OPTION_INTEGER, "the operations on each image", .fallback = "2",
              .range = "[0, 100]"),
    TH_OPTION("magnitude", TH_OPTION_INTEGER, "of each, from 0 to num_magnitude_bins - 1",
              .fallback = "9", .range = "[0, 9999]"),
    BINS_OPTION,
    WARP_OPTIONS,
    NULL,
};

static const th_option *const trivial_options[] = {BINS_OPTION, WARP_OPTIONS, NULL};

static th_status keep_policy(policy self, const th_transform_context *context, void **transform,
                             th_error *error)
{
    self.host = context->host;
    self.bins = th_option_integer(context->options, "num_magnitude_bins");
    self.style = warp_style_read(context->options);
    if (self.magnitude >= self.bins)
        return th_fail(error, TH_INVALID, "magnitude must be below num_magnitude_bins, %" PRId64,
                       self.bins);
    return instance_keep(&self, sizeof self, transform, error);
}

static th_status rand_create(const th_transform_context *context, void **transform, th_error *error)
{
    const policy self = {.most = {0.3, 30, 0.9, 4, .share_of_side = 150.0 / 331},
                         .operations = th_option_integer(context->options, "num_ops"),
                         .magnitude = th_option_integer(context->options, "magnitude")};
    return keep_policy(self, context, transform, error);
}

static th_status trivial_create(const th_transform_context *context, void **transform,
                                th_error *error)
{
    const policy self = {
        .most = {0.99, 135, 0.99, 6, .pixels = 32}, .operations = 1, .magnitude = -1};
    return keep_policy(self, context, transform, error);
}

/* torch.linspace, in its single precision: the second half is counted from the end. */
static double spaced(double first, double last, int64_t bin, int64_t bins)
{
    const float step = ((float)last - (float)first) / (float)(bins - 1);
    return bin < bins / 2 ? fmaf(step, (float)bin, (float)first)
                          : fmaf(-step, (float)(bins - 1 - bin), (float)last);
}

static double amount_of(const policy *self, operation chosen, int64_t bin, th_extent size)
{
    const strengths *most = &self->most;
    if (chosen == POSTERIZE)
        return 8 - rintf((float)bin / (float)((double)(self->bins - 1) / most->lost_bits));
    if (chosen == SOLARIZE)
        return spaced(UINT8_MAX, 0, bin, self->bins);
    const double side = (double)(chosen == TRANSLATE_X ? size.width : size.height);
    const double last = chosen <= SHEAR_Y       ? most->shear
                        : chosen <= TRANSLATE_Y ? most->pixels + most->share_of_side * side
                        : chosen == ROTATE      ? most->degrees
                                                : most->factor;
    return spaced(0, last, bin, self->bins);
}

static affine map_of(operation chosen, double amount, th_extent size)
{
    if (chosen == ROTATE)
        return affine_rotation(amount, size);
    /* torchvision goes by way of an angle in degrees, which rounds. */
    const double shear = tan(atan(amount) * (180 / M_PI) * (M_PI / 180)), shift = -trunc(amount);
    return (affine){{1, chosen == SHEAR_X ? shear : 0, chosen == TRANSLATE_X ? shift : 0},
                    {chosen == SHEAR_Y ? shear : 0, 1, chosen == TRANSLATE_Y ? shift : 0}};
}

static th_status change_colours(operation chosen, double amount, th_sample *sample, th_error *error)
{
    const th_array old = sample->input;
    const th_extent size = image_extent(&old);
    const int64_t pixels = size.height * size.width, channels = old.shape.dims[2];
    void *values;
    TH_TRY(image_renew(sample, size, &values, error));
    memcpy(values, old.data, th_shape_bytes(&old.shape));
    if (chosen == SHARPNESS)
        sharpen_bytes(1 + amount, size, channels, old.data, values);
    else if (chosen < SHARPNESS)
        adjust_bytes(chosen == BRIGHTNESS ? ADJUST_BRIGHTNESS
                     : chosen == COLOUR   ? ADJUST_SATURATION
                                          : ADJUST_CONTRAST,
                     1 + amount, pixels, channels, values);
    else
        remap_bytes((remapping)(chosen - POSTERIZE), amount, pixels, channels, values);
    return TH_OK;
}

static th_status apply(const void *transform, th_sample *sample, th_error *error)
{
    const policy *self = transform;
    const th_shape shape = sample->input.shape;
    TH_TRY(image_check(&sample->input, error));
    if (shape.type != TH_UINT8 || (shape.dims[2] != 1 && shape.dims[2] != 3))
        return th_fail(error, TH_INVALID,
                       "takes bytes in 1 or 3 channels, so it must come before `normalize`");
    TH_TRY(fill_check(&self->style.beyond, "fill", &shape, error));
    const th_extent size = image_extent(&sample->input);
    draws random = draws_begin(self->host, sample->random_key);
    for (int64_t done = 0; done < self->operations; done++) {
        const operation chosen = (operation)draw_index(&random, OPERATIONS);
        const int64_t bin = self->magnitude < 0 ? draw_index(&random, self->bins) : self->magnitude;
        const double sign = chosen < POSTERIZE && draw_index(&random, 2) ? -1 : 1;
        const double amount = sign * amount_of(self, chosen, bin, size);
        if (chosen > ROTATE)
            TH_TRY(change_colours(chosen, amount, sample, error));
        else if (chosen != IDENTITY)
            TH_TRY(image_warp(sample, map_of(chosen, amount, size), &self->style, error));
    }
    return TH_OK;
}

static const th_transform rand_table = RANDOM_TRANSFORM(rand_create, apply);
static const th_transform trivial_table = RANDOM_TRANSFORM(trivial_create, apply);

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "rand_augment", .options = rand_options,
                    .table = &rand_table,
                    .summary = "a few of 14 changes of shape and colour, at one strength"),
          TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "trivial_augment",
                    .options = trivial_options, .table = &trivial_table,
                    .summary = "one of 14 changes of shape and colour, at a random strength"))
