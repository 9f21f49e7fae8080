/* torchvision's ColorJitter, and TensorFlow's random_brightness. */
#include <inttypes.h>
#include <string.h>

#include "adjust.h"
#include "image/draws.h"

typedef struct change {
    adjustment kind;
    interval amounts;
} change;

/* Makes its changes in a random order, each by a random amount. */
typedef struct jitter {
    const th_host *host;
    int64_t count;
    change changes[ADJUST_HUE + 1];
} jitter;

#define FACTOR_OPTION(name)                                                                        \
    TH_OPTION(name, TH_OPTION_REAL, "x for a factor from 1 - x to 1 + x, or [low, high]",          \
              .fallback = "0", .range = "[0, 1e6]", .min_items = 1, .max_items = 2)

/* In the order of enum adjustment. */
static const th_option *const jitter_options[] = {
    FACTOR_OPTION("brightness"),
    FACTOR_OPTION("contrast"),
    FACTOR_OPTION("saturation"),
    TH_OPTION("hue", TH_OPTION_REAL, "x for a shift from -x to x of a full turn, or [low, high]",
              .fallback = "0", .range = "[-0.5, 0.5]", .min_items = 1, .max_items = 2),
    NULL,
};

static const th_option *const brightness_options[] = {
    TH_OPTION("max_delta", TH_OPTION_REAL, "the most that is added or subtracted; white is 1",
              .range = "[0, 1e6]", .flags = TH_OPTION_REQUIRED),
    NULL,
};

/* A change that would always be neutral is left out. */
static th_status add_change(jitter *self, adjustment kind, const th_options *given, th_error *error)
{
    const char *name = jitter_options[kind]->name;
    double neutral = kind == ADJUST_HUE ? 0 : 1, reach = th_option_real(given, name);
    interval amounts = {kind == ADJUST_HUE ? -reach : LARGER(1 - reach, 0), neutral + reach};
    if (given->count(given, name) == 2)
        TH_TRY(interval_read(given, name, &amounts, error));
    else if (reach < 0)
        return th_fail(error, TH_INVALID, "%s is negative; give its reach, or [low, high]", name);
    if (amounts.low != neutral || amounts.high != neutral)
        self->changes[self->count++] = (change){kind, amounts};
    return TH_OK;
}

static th_status jitter_create(const th_transform_context *context, void **transform,
                               th_error *error)
{
    jitter self = {.host = context->host};
    for (adjustment kind = ADJUST_BRIGHTNESS; kind <= ADJUST_HUE; kind++)
        TH_TRY(add_change(&self, kind, context->options, error));
    return instance_keep(&self, sizeof self, transform, error);
}

static th_status brightness_create(const th_transform_context *context, void **transform,
                                   th_error *error)
{
    double reach = th_option_real(context->options, "max_delta");
    jitter self = {context->host, 1, {{ADJUST_OFFSET, {-reach, reach}}}};
    return instance_keep(&self, sizeof self, transform, error);
}

static th_status apply(const void *transform, th_sample *sample, th_error *error)
{
    const th_array old = sample->input;
    TH_TRY(image_check(&old, error));
    th_extent size = image_extent(&old);
    int64_t pixels = size.height * size.width, channels = old.shape.dims[2];
    if (channels != 1 && channels != 3)
        return th_fail(error, TH_INVALID, "takes 1 or 3 channels, but the image has %" PRId64,
                       channels);
    void *values;
    TH_TRY(image_renew(sample, size, &values, error));
    memcpy(values, old.data, th_shape_bytes(&old.shape));

    jitter left = *(const jitter *)transform;
    draws random = draws_begin(left.host, sample->random_key);
    while (left.count > 0) {
        change *next = &left.changes[draw_index(&random, left.count)];
        double amount = draw_real(&random, next->amounts);
        if (old.shape.type == TH_UINT8)
            adjust_bytes(next->kind, amount, pixels, channels, values);
        else
            adjust_floats(next->kind, amount, pixels, channels, values);
        *next = left.changes[--left.count];
    }
    return TH_OK;
}

static const th_transform jitter_table =
    FLAGGED_TRANSFORM(TH_TRANSFORM_RANDOM | TH_TRANSFORM_CLAMPS, jitter_create, apply);
static const th_transform brightness_table = RANDOM_TRANSFORM(brightness_create, apply);

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "color_jitter", .options = jitter_options,
                    .table = &jitter_table,
                    .summary = "change brightness, contrast, saturation and hue at random"),
          TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "random_brightness",
                    .options = brightness_options, .table = &brightness_table,
                    .summary = "add a random value to a whole image"))
