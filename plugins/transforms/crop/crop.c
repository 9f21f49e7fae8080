/* torchvision's RandomCrop and CenterCrop. */
#include <inttypes.h>
#include <math.h>

#include "image/draws.h"
#include "padding.h"

typedef struct random_crop {
    const th_host *host;
    th_extent size;
    padding margins;
    bool pads_if_needed;
} random_crop;

#define CROP_SIZE SIZE_OPTION("the side of a square, or [height, width]")

typedef struct center_crop {
    th_extent size;
    bool rounds_down;
} center_crop;

static const th_option *const center_options[] = {
    CROP_SIZE,
    TH_OPTION("rounding", TH_OPTION_CHOICE, "of half a pixel: as torchvision, or as transformers",
              .fallback = "even", .choices = "even|down"),
    NULL,
};

static const th_option *const random_options[] = {
    CROP_SIZE,
    TH_OPTION("padding", TH_OPTION_INTEGER,
              "on all sides, [left and right, top and bottom], or [left, top, right, bottom]",
              .fallback = "0", .range = "[0, 67108864]", .min_items = 1, .max_items = 4),
    TH_OPTION("pad_if_needed", TH_OPTION_BOOL, "pad an image further that is still too small",
              .fallback = "false"),
    FILL_OPTION("constant padding"),
    TH_OPTION("padding_mode", TH_OPTION_CHOICE, "what the padding holds", .fallback = "constant",
              .choices = PADDING_MODES),
    NULL,
};

static th_status center_create(const th_transform_context *context, void **transform,
                               th_error *error)
{
    center_crop self = {.rounds_down = th_option_integer(context->options, "rounding")};
    TH_TRY(extent_read(context->options, &self.size, error));
    return instance_keep(&self, sizeof self, transform, error);
}

/* Python rounds a half to the even side; padding puts the odd pixel at the end. */
static int64_t center_start(int64_t length, int64_t wanted, bool rounds_down)
{
    int64_t spare = length - wanted;
    return spare < 0 || rounds_down ? spare / 2 : llrint((double)spare / 2);
}

static th_status center_apply(const void *transform, th_sample *sample, th_error *error)
{
    const center_crop *self = transform;
    TH_TRY(image_check(&sample->input, error));
    th_extent from = image_extent(&sample->input);
    th_region part = {center_start(from.height, self->size.height, self->rounds_down),
                      center_start(from.width, self->size.width, self->rounds_down), self->size};
    return padding_crop(&(padding){0}, part, sample, error);
}

static th_status padding_read(const th_options *given, padding *margins, th_error *error)
{
    uint32_t count = given->count(given, "padding");
    if (count == 3)
        return th_fail(error, TH_INVALID, "padding has 3 values; give 1, 2 or 4");
    int64_t sides[4];
    for (uint32_t side = 0; side < TH_COUNT(sides); side++)
        sides[side] = given->integer(given, "padding", side % count);
    *margins = (padding){.mode = (padding_mode)th_option_integer(given, "padding_mode"),
                         .before = {sides[1], sides[0]},
                         .after = {sides[3], sides[2]},
                         .constant = fill_read(given)};
    return TH_OK;
}

static th_status random_create(const th_transform_context *context, void **transform,
                               th_error *error)
{
    const th_options *given = context->options;
    random_crop self = {.host = context->host,
                        .pads_if_needed = th_option_integer(given, "pad_if_needed")};
    TH_TRY(extent_read(given, &self.size, error));
    TH_TRY(padding_read(given, &self.margins, error));
    return instance_keep(&self, sizeof self, transform, error);
}

/* What is too short gets all that it lacks on both sides. */
static int64_t random_start(draws *random, int64_t length, int64_t wanted)
{
    int64_t spare = length - wanted;
    return draw_index(random, llabs(spare) + 1) + (spare < 0 ? spare : 0);
}

static th_status random_apply(const void *transform, th_sample *sample, th_error *error)
{
    const random_crop *self = transform;
    TH_TRY(image_check(&sample->input, error));
    th_extent from = padding_extent(&self->margins, image_extent(&sample->input));
    if (!self->pads_if_needed && (from.height < self->size.height || from.width < self->size.width))
        return th_fail(error, TH_INVALID,
                       "cannot cut %" PRId64 "x%" PRId64 " from %" PRId64 "x%" PRId64
                       " pixels; `resize` first, or give pad_if_needed=true",
                       self->size.height, self->size.width, from.height, from.width);
    draws random = draws_begin(self->host, sample->random_key);
    th_region part = {.size = self->size};
    part.top = random_start(&random, from.height, self->size.height);
    part.left = random_start(&random, from.width, self->size.width);
    return padding_crop(&self->margins, part, sample, error);
}

static void random_fixed_form(const th_options *options, char *text, uint64_t bytes)
{
    th_extent size;
    th_error ignored; /* `create` will say it */
    if (extent_read(options, &size, &ignored) != TH_OK)
        return;
    if (size.height == size.width)
        snprintf(text, bytes, "center_crop(%d)", (int)size.height);
    else
        snprintf(text, bytes, "center_crop([%d, %d])", (int)size.height, (int)size.width);
}

static const th_transform center_table = FIXED_TRANSFORM(center_create, center_apply);
static const th_transform random_table =
    RANDOM_TRANSFORM(random_create, random_apply, .fixed_form = random_fixed_form);

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "random_crop", .options = random_options,
                    .table = &random_table, .summary = "pad an image and cut out a random part"),
          TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "center_crop", .options = center_options,
                    .table = &center_table, .summary = "cut out the middle of an image"))
