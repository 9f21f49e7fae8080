/* An image file's bytes become its pixels, as Pillow's convert("RGB") or convert("L") gives them.
 * A mask's become its numbers, as np.array gives them of the unconverted image. */
#include <stdatomic.h>
#include <string.h>

#include "sniff.h"

typedef struct decode {
    const th_host *host;
    int64_t channels;
    bool reads_exif;
    bool reads_masks;
} decode;

static const th_option *const options[] = {
    TH_OPTION("channels", TH_OPTION_INTEGER, "1 for grey, 3 for RGB", .fallback = "3",
              .range = "[1, 3]"),
    TH_OPTION("exif", TH_OPTION_BOOL, "turn photos upright", .fallback = "true"),
    TH_OPTION("mask", TH_OPTION_BOOL, "give the numbers that the file holds, and not its colours",
              .fallback = "false"),
    NULL,
};

static th_status create(const th_transform_context *context, void **transform, th_error *error)
{
    decode self = {context->host, th_option_integer(context->options, "channels"),
                   th_option_integer(context->options, "exif"),
                   th_option_integer(context->options, "mask")};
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

/* The others are lossy, or their libraries give only colours. */
static th_status check_mask_format(image_format format, th_error *error)
{
    if (format.decode == decode_png || format.decode == decode_gif || format.decode == decode_tiff)
        return TH_OK;
    return th_fail(error, TH_DAMAGED,
                   "this is a %s file, but a mask must be PNG, GIF or TIFF, which keep its numbers",
                   format.name);
}

/* From an image of one, two (see `wants_numbers`) or equal channels to a tensor [H, W]. */
static th_status keep_numbers(th_sample *sample, th_error *error)
{
    const th_extent size = image_extent(&sample->input);
    const int64_t channels = image_channels(&sample->input), pixels = size.height * size.width;
    const uint8_t *in = sample->input.data;
    sample->input = (th_array){{TH_UINT8, 2, {size.height, size.width}}, .data = in};
    if (channels == 1)
        return TH_OK;
    int64_t *numbers = sample->allocate(sample, pixels * sizeof *numbers);
    if (!numbers)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    for (int64_t at = 0; at < pixels; at++, in += channels) {
        if (channels > 2 && (in[0] != in[1] || in[0] != in[2]))
            return th_fail(error, TH_DAMAGED,
                           "it holds colours, such as (%d, %d, %d), and not the classes' numbers; "
                           "save it in grey, or with a palette whose indices are the classes",
                           in[0], in[1], in[2]);
        numbers[at] = channels == 2 ? in[0] << 8 | in[1] : in[0];
    }
    sample->input.shape.type = TH_INT64;
    sample->input.data = numbers;
    return TH_OK;
}

static th_status finish_mask(decoding *job, th_error *error)
{
    if (job->is_clipped)
        return th_fail(error, TH_DAMAGED,
                       "this TIFF file holds other values than 0 to 255; store it as a PNG file of "
                       "16 bits, or as an array");
    TH_TRY(image_reorient(job->sample, job->orientation, error));
    return keep_numbers(job->sample, error);
}

static th_status apply(const void *transform, th_sample *sample, th_error *error)
{
    const decode *self = transform;
    if (sample->input.form != TH_FORM_ENCODED)
        return TH_OK;
    decoding job = {.file = {sample->input.data, th_shape_bytes(&sample->input.shape)},
                    .sample = sample,
                    .wants_grey = self->channels == 1,
                    .wants_numbers = self->reads_masks,
                    .reads_exif = self->reads_exif};
    image_format format;
    TH_TRY(sniff_format(job.file, &format, error));
    if (self->reads_masks)
        TH_TRY(check_mask_format(format, error));
    th_status status = format.decode(&job, error);
    if (status != TH_OK)
        return th_fail(error, status, "cannot read this %s file: %s", format.name, error->message);
    if (self->reads_masks)
        return finish_mask(&job, error);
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
