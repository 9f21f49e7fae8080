#include "pretrained/preprocessing.h"

#include "plugin/architectures.h"
#include "plugin/defaults.h"

#include <inttypes.h>
#include <math.h>

#define MOST_SIDE 65536
#define CONVNEXT_WARPS_FROM 384

enum { /* Pillow's */
    RESAMPLE_BILINEAR = 2,
    RESAMPLE_BICUBIC = 3
};

static double number_or(const json_t *member, double usual)
{
    return json_is_number(member) ? json_number_value(member) : usual;
}

static int64_t side(double pixels)
{
    return pixels >= 1 && pixels <= MOST_SIDE ? (int64_t)pixels : 0;
}

/* One number, or one for each channel. */
static void read_channels(const json_t *member, double usual, double values[NORMALIZED_CHANNELS])
{
    const size_t count = json_array_size(member);
    for (size_t c = 0; c < NORMALIZED_CHANNELS; c++)
        values[c] = number_or(count ? json_array_get(member, MIN(c, count - 1)) : member, usual);
}

static th_status read_timm(const json_t *own, preprocessing *steps, th_error *error)
{
    double channels, height, width, share = 0.875;
    const char *filter = "bilinear", *mode = "center";
    if (json_unpack((json_t *)own, "{s[FFF] s?F s?s s?s}", "input_size", &channels, &height, &width,
                    "crop_pct", &share, "interpolation", &filter, "crop_mode", &mode))
        return th_fail(error, TH_INVALID, "its \"" TIMM_INPUT_KEY "\" is not as timm writes it");
    steps->is_bicubic = text_equal(filter, "bicubic");
    const bool squashes = text_equal(mode, "squash");
    if (!(steps->is_bicubic || text_equal(filter, "bilinear")) ||
        !(squashes || (text_equal(mode, "center") && height == width)))
        return th_fail(error, TH_INVALID,
                       "there are no transforms for its interpolation \"%s\" and crop_mode \"%s\"",
                       text_excerpt(filter).text, text_excerpt(mode).text);
    steps->channels = (int)side(channels);
    steps->resized = (th_extent){side(height / share), squashes ? side(width / share) : 0};
    steps->cropped = (th_extent){side(height), side(width)};
    read_channels(json_object_get(own, "mean"), 0, steps->normalized.mean);
    read_channels(json_object_get(own, "std"), 1, steps->normalized.std);
    return TH_OK;
}

/* A bare number is a square's side. */
static th_extent read_size(const json_t *size)
{
    const double both = number_or(size, 0);
    const double height = number_or(json_object_get(size, "shortest_edge"), both);
    return (th_extent){side(number_or(json_object_get(size, "height"), height)),
                       side(number_or(json_object_get(size, "width"), both))};
}

/* ConvNeXt's processor, which is ResNet's too, crops a square by `crop_pct`. */
static bool crops_by_share(const json_t *own)
{
    const char *kind = json_member_text(own, "image_processor_type");
    kind = kind ? kind : json_member_text(own, "feature_extractor_type");
    return kind && text_after(kind, "ConvNext");
}

static th_status read_transformers(const json_t *own, preprocessing *steps, th_error *error)
{
    const bool by_share = crops_by_share(own);
    const double filter = number_or(json_object_get(own, "resample"),
                                    by_share ? RESAMPLE_BICUBIC : RESAMPLE_BILINEAR);
    if ((filter != RESAMPLE_BILINEAR && filter != RESAMPLE_BICUBIC) ||
        json_is_false(json_object_get(own, "do_rescale")) ||
        fabs(255 * number_or(json_object_get(own, "rescale_factor"), 1.0 / 255) - 1) > 1e-6)
        return th_fail(error, TH_INVALID,
                       "there are no transforms for its `resample` and `rescale_factor`");
    steps->is_bicubic = filter == RESAMPLE_BICUBIC;
    steps->crop_rounds_down = true;
    if (!json_is_false(json_object_get(own, "do_resize")))
        steps->resized = read_size(json_object_get(own, "size"));
    const int64_t length = steps->resized.height;
    if (by_share && length >= CONVNEXT_WARPS_FROM) {
        steps->resized.width = length;
    } else if (by_share) {
        steps->resized = (th_extent){
            side((double)length / number_or(json_object_get(own, "crop_pct"), 0.875)), 0};
        steps->cropped = (th_extent){length, length};
    } else if (json_is_true(json_object_get(own, "do_center_crop"))) {
        steps->cropped = read_size(json_object_get(own, "crop_size"));
    }
    if (!json_is_false(json_object_get(own, "do_normalize"))) {
        read_channels(json_object_get(own, "image_mean"), 0.5, steps->normalized.mean);
        read_channels(json_object_get(own, "image_std"), 0.5, steps->normalized.std);
    }
    return TH_OK;
}

th_status preprocessing_read(const json_t *config, const json_t *preprocessor, preprocessing *steps,
                             th_error *error)
{
    *steps = (preprocessing){.channels =
                                 (int)side(number_or(json_object_get(config, "num_channels"), 3)),
                             .normalized = {.std = {1, 1, 1}}};
    if (json_object_get(config, TIMM_INPUT_KEY))
        return read_timm(json_object_get(config, TIMM_INPUT_KEY), steps, error);
    if (preprocessor)
        return read_transformers(preprocessor, steps, error);
    return th_fail(error, TH_INVALID, "it does not say how images are prepared for the model");
}

static phrase size_text(th_extent size)
{
    phrase text;
    if (size.width)
        snprintf(text.text, sizeof text.text, "[%" PRId64 ", %" PRId64 "]", size.height,
                 size.width);
    else
        snprintf(text.text, sizeof text.text, "%" PRId64, size.height);
    return text;
}

char *preprocessing_transforms(const preprocessing *steps)
{
    buffer text = {0};
    if (steps->resized.height)
        buffer_print(&text, RESIZE_TRANSFORM "(%s%s)", size_text(steps->resized).text,
                     steps->is_bicubic ? ", bicubic" : "");
    if (steps->cropped.height) {
        buffer_join(&text, ", ", CROP_TRANSFORM);
        buffer_print(&text, "(%s%s)", size_text(steps->cropped).text,
                     steps->crop_rounds_down ? ", down" : "");
    }
    if (!normalization_equal(&steps->normalized, &(normalization){.std = {1, 1, 1}}))
        buffer_join(&text, ", ", normalization_text(&steps->normalized).text);
    return buffer_take(&text);
}

preprocessing preprocessing_of(const components *transforms, const th_shape *shape)
{
    const th_extent whole = {shape->dims[1], shape->dims[2]};
    preprocessing steps = {.channels = (int)shape->dims[0],
                           .resized = whole,
                           .cropped = whole,
                           .normalized = normalization_of(transforms)};
    for (const component *each = transforms->items; each < transforms->items + transforms->count;
         each++) {
        if (!text_equal(each->plugin->name, RESIZE_TRANSFORM))
            continue;
        const th_options *own = &each->options->reader;
        steps.resized = (th_extent){own->integer(own, "size", 0), own->integer(own, "size", 1)};
        steps.is_bicubic = text_equal(th_option_text(own, "interpolation"), "bicubic");
    }
    return steps;
}

static json_t *channels_json(const preprocessing *steps, const double *values)
{
    json_t *list = json_array();
    for (int c = 0; c < MIN(steps->channels, NORMALIZED_CHANNELS); c++)
        json_array_append_new(list, json_real(values[c]));
    return list;
}

static json_t *size_json(th_extent size)
{
    return size.width ? json_pack("{sI sI}", "height", (json_int_t)size.height, "width",
                                  (json_int_t)size.width)
                      : json_pack("{sI}", "shortest_edge", (json_int_t)size.height);
}

/* BiT's processor has all the steps. */
json_t *preprocessing_for_transformers(const preprocessing *steps)
{
    return json_pack("{ss sb so si sb so so so}", "image_processor_type", "BitImageProcessor",
                     "do_convert_rgb", steps->channels == 3, "size", size_json(steps->resized),
                     "resample", steps->is_bicubic ? RESAMPLE_BICUBIC : RESAMPLE_BILINEAR,
                     "do_center_crop", true, "crop_size", size_json(steps->cropped), "image_mean",
                     channels_json(steps, steps->normalized.mean), "image_std",
                     channels_json(steps, steps->normalized.std));
}

void preprocessing_for_timm(const preprocessing *steps, json_t *config)
{
    json_t *own = json_object_get(config, TIMM_INPUT_KEY);
    json_object_del(json_object_get(config, TIMM_ARGUMENTS_KEY), "in_chans");
    json_object_del(own, "test_input_size");
    json_object_del(own, "test_crop_pct");
    /* timm rounds the resized side down, so the share errs on the low side. */
    const double share = (double)steps->cropped.height / ((double)steps->resized.height + 1e-6);
    json_object_update_new(
        own, json_pack("{s[iII] sf ss ss so so}", "input_size", steps->channels,
                       (json_int_t)steps->cropped.height, (json_int_t)steps->cropped.width,
                       "crop_pct", share, "crop_mode", steps->resized.width ? "squash" : "center",
                       "interpolation", steps->is_bicubic ? "bicubic" : "bilinear", "mean",
                       channels_json(steps, steps->normalized.mean), "std",
                       channels_json(steps, steps->normalized.std)));
}
