/* An image file's bytes become its pixels, as Pillow's convert("RGB") or convert("L") gives them.
 */
#include <stdatomic.h>
#include <string.h>

#include "sniff.h"

typedef struct decode {
    const th_host *host;
    int64_t channels;
    bool reads_exif;
} decode;

static const th_option *const options[] = {
    TH_OPTION("channels", TH_OPTION_INTEGER, "1 for grey, 3 for RGB", .fallback = "3",
              .range = "[1, 3]"),
    TH_OPTION("exif", TH_OPTION_BOOL, "turn photos upright", .fallback = "true"),
    NULL,
};

static th_status create(const th_transform_context *context, void **transform, th_error *error)
{
    decode self = {context->host, th_option_integer(context->options, "channels"),
                   th_option_integer(context->options, "exif")};
    if (self.channels == 2)
        return th_fail(error, TH_INVALID, "channels must be 1 or 3");
    return instance_keep(&self, sizeof self, transform, error);
}

static th_status convert_channels(th_sample *sample, int64_t channels, th_error *error)
{
    int64_t stored = sample->input.shape.dims[2];
    if (stored == channels)
        return TH_OK;
    const uint8_t *in = sample->input.data;
    th_extent size = image_extent(&sample->input);
    void *pixels;
    TH_TRY(image_replace(sample, TH_UINT8, size, channels, &pixels, error));
    uint8_t *out = pixels;
    for (int64_t left = size.height * size.width; left > 0; left--, in += stored, out += channels)
        if (channels == 1)
            *out = grey_of_bytes(in);
        else if (stored == 1)
            memset(out, *in, 3);
        else
            memcpy(out, in, 3);
    return TH_OK;
}

static th_status apply(const void *transform, th_sample *sample, th_error *error)
{
    const decode *self = transform;
    if (sample->input.form != TH_FORM_ENCODED)
        return TH_OK;
    decoding job = {.file = {sample->input.data, th_shape_bytes(&sample->input.shape)},
                    .sample = sample,
                    .wants_grey = self->channels == 1,
                    .reads_exif = self->reads_exif};
    image_format format;
    TH_TRY(sniff_format(job.file, &format, error));
    th_status status = format.decode(&job, error);
    if (status != TH_OK)
        return th_fail(error, status, "cannot read this %s file: %s", format.name, error->message);
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (job.is_clipped && !atomic_flag_test_and_set(&has_warned))
        self->host->say(
            TH_LEVEL_WARNING,
            "a TIFF file's values are cut to whole numbers from 0 to 255, as Pillow cuts "
            "them; scale such images to 8 or 16 unsigned bits, or store them as arrays");
    TH_TRY(convert_channels(sample, self->channels, error));
    return image_reorient(sample, job.orientation, error);
}

static const th_transform table = FIXED_TRANSFORM(create, apply);

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TRANSFORM, .name = "decode", .options = options,
                    .table = &table, .summary = "read an image file; implied"))
