#include "data/pipeline.h"

#include "base/random.h"
#include "ir/shapes.h"
#include "plugin/services.h"

typedef struct sample_in_work {
    th_sample sample; /* first, so that a th_sample * is a sample_in_work * */
    scratch *memory;
    const pipeline *line;
    uint64_t random_key; /* the sample's, from which each transform's comes */
} sample_in_work;

void scratch_free(scratch *memory)
{
    for (size_t i = 0; i < memory->blocks.count; i++)
        free(memory->blocks.items[i].memory);
    free(memory->blocks.items);
    *memory = (scratch){0};
}

static void *allocate(th_sample *sample, uint64_t bytes)
{
    scratch *memory = ((sample_in_work *)sample)->memory;
    if (memory->used == memory->blocks.count)
        *list_add(&memory->blocks) = (scratch_block){0};
    scratch_block *block = &memory->blocks.items[memory->used++];
    if (!block->memory || block->bytes < bytes) {
        th_error ignored;
        free(block->memory);
        block->bytes = bytes;
        memory_large(bytes, "a sample", &block->memory, &ignored);
    }
    return block->memory;
}

static th_status create_transform(const component *part, void **instance, th_error *error)
{
    const th_transform_context context = {
        .size = sizeof context, .host = &host_services, .options = &part->options->reader};
    th_status status = part->plugin->transform.create(&context, instance, error);
    if (status != TH_OK)
        return th_fail(error, status, "%s: %s: %s", origin_text(part->options->origin).text,
                       part->plugin->name, error->message);
    return TH_OK;
}

static th_status create_decoder(pipeline *line, const split_config *config, th_error *error)
{
    const options *keys = config->dataset.options;
    const plugin *decoder = config->decoder;
    options *given = options_new(keys->owner, decoder->name, keys->origin, NULL, decoder->options);
    options_give(given, "channels", line->channels == 1 ? "1" : "3", keys->origin);
    options_give(given, "exif", options_text(keys, "exif"), keys->origin);
    options_complete(given);
    TH_TRY(settings_report(keys->owner, error));
    TH_TRY(create_transform(&(component){decoder, given}, &line->decoder_instance, error));
    line->decoder = decoder;
    return TH_OK;
}

th_status pipeline_open(pipeline *line, const split_config *config, int64_t channels,
                        th_error *error)
{
    *line = (pipeline){.transforms = &config->transforms, .channels = channels};
    if (config->decoder)
        TH_TRY(create_decoder(line, config, error));
    for (size_t i = 0; i < config->transforms.count; i++) {
        void *instance = NULL;
        TH_TRY(create_transform(&config->transforms.items[i], &instance, error));
        *list_add(&line->instances) = instance;
    }
    return TH_OK;
}

void pipeline_close(pipeline *line)
{
    for (size_t i = 0; i < line->instances.count; i++)
        line->transforms->items[i].plugin->transform.destroy(line->instances.items[i]);
    if (line->decoder)
        line->decoder->transform.destroy(line->decoder_instance);
    free(line->instances.items);
    *line = (pipeline){0};
}

th_status pipeline_check_array(const th_array *array, th_error *error)
{
    const th_shape *shape = &array->shape;
    if (shape->type == TH_UINT8 && shape->rank == 1 && shape->dims[0] == 0) /* an empty file */
        return TH_OK;
    if (shape->type < TH_FLOAT32 || shape->type > TH_UINT8 || array->form > TH_FORM_ENCODED ||
        !array->data || shape->rank >= TH_MAX_RANK)
        return th_fail(error, TH_FAILED, "its plugin gives an array that this host does not know");
    if (shape_check(shape, error) != TH_OK)
        return TH_DAMAGED;
    if (array->form == TH_FORM_IMAGE && (shape->rank != 3 || shape->type == TH_INT64))
        return th_fail(error, TH_FAILED, "an image must be [H, W, C] of bytes or floats");
    if (array->form == TH_FORM_IMAGE && shape->dims[0] * shape->dims[1] > TH_MAX_PIXELS)
        return th_fail(error, TH_DAMAGED, "the image %s has more than %s pixels",
                       shape_text(shape).text, text_number(TH_MAX_PIXELS).text);
    return TH_OK;
}

/* Grey to colour, or colour to grey with Pillow's weights, which are ITU-R 601's. */
static void convert_pixels(const th_array *image, int64_t pixels, void *into)
{
    bool to_colour = image->shape.dims[2] == 1;
    if (image->shape.type == TH_UINT8) {
        const uint8_t *from = image->data;
        uint8_t *to = into;
        for (int64_t i = 0; to_colour && i < pixels; i++)
            to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = from[i];
        for (int64_t i = 0; !to_colour && i < pixels; i++, from += 3)
            to[i] = (uint8_t)((19595 * from[0] + 38470 * from[1] + 7471 * from[2] + 32768) >> 16);
    } else {
        const float *from = image->data;
        float *to = into;
        for (int64_t i = 0; to_colour && i < pixels; i++)
            to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = from[i];
        for (int64_t i = 0; !to_colour && i < pixels; i++, from += 3)
            to[i] = 0.299F * from[0] + 0.587F * from[1] + 0.114F * from[2];
    }
}

static th_status convert_channels(th_sample *sample, int64_t channels, th_error *error)
{
    th_array converted = sample->input;
    int64_t *dims = converted.shape.dims;
    if (converted.form != TH_FORM_IMAGE || dims[2] == channels)
        return TH_OK;
    if (dims[2] != 1 && dims[2] != 3)
        return th_fail(error, TH_DAMAGED, "the image %s has neither 1 nor 3 channels",
                       shape_text(&converted.shape).text);
    dims[2] = channels;
    void *pixels = allocate(sample, (uint64_t)th_shape_bytes(&converted.shape));
    if (!pixels)
        return th_fail(error, TH_NO_MEMORY, "no memory for the image");
    convert_pixels(&sample->input, dims[0] * dims[1], pixels);
    converted.data = pixels;
    sample->input = converted;
    return TH_OK;
}

static th_region wanted_part(const th_sample *sample, th_extent size)
{
    const sample_in_work *work = (const sample_in_work *)sample;
    const pipeline *line = work->line;
    const th_transform *first =
        line->instances.count ? &line->transforms->items[0].plugin->transform : NULL;
    if (!first || !first->part_read)
        return (th_region){.size = size};
    return first->part_read(line->instances.items[0], random_bits(work->random_key, 0), size);
}

static th_status decode(const pipeline *line, th_sample *sample, th_error *error)
{
    if (th_shape_count(&sample->input.shape) == 0)
        return th_fail(error, TH_DAMAGED, "it is empty");
    if (sample->input.form != TH_FORM_ENCODED)
        return TH_OK;
    if (!line->decoder)
        return th_fail(error, TH_FAILED, "its data set's plugin lacks the flag TH_DATASET_ENCODED");
    sample->wanted_part = wanted_part;
    TH_TRY(line->decoder->transform.apply(line->decoder_instance, sample, error));
    sample->wanted_part = NULL;
    return pipeline_check_array(&sample->input, error);
}

th_status pipeline_apply(const pipeline *line, uint64_t random_key, scratch *memory,
                         th_array *input, th_error *error)
{
    const th_sample sample = {.size = sizeof sample, .input = *input, .allocate = allocate};
    sample_in_work work = {sample, memory, line, random_key};
    memory->used = 0;
    TH_TRY(decode(line, &work.sample, error));
    TH_TRY(convert_channels(&work.sample, line->channels, error));
    for (size_t i = 0; i < line->instances.count; i++) {
        const plugin *each = line->transforms->items[i].plugin;
        work.sample.random_key = random_bits(random_key, i);
        th_status status = each->transform.apply(line->instances.items[i], &work.sample, error);
        if (status == TH_OK)
            status = pipeline_check_array(&work.sample.input, error);
        if (status != TH_OK)
            return th_fail(error, status, "%s: %s", each->name, error->message);
    }
    *input = work.sample.input;
    return TH_OK;
}

th_shape pipeline_final_shape(const th_array *result)
{
    th_shape shape = result->shape;
    if (result->form == TH_FORM_IMAGE)
        return (th_shape){TH_FLOAT32, 3, {shape.dims[2], shape.dims[0], shape.dims[1]}};
    if (shape.type == TH_UINT8)
        shape.type = TH_FLOAT32;
    return shape;
}

/* Inlined with a constant `channels`, so that the compiler can use vectors. */
static inline void write_planes(const th_array *result, int64_t pixels, int64_t channels,
                                float *restrict into)
{
    const uint8_t *restrict bytes = result->data;
    const float *restrict floats = result->data;
    float divisor = result->form == TH_FORM_IMAGE ? 255 : 1;
    for (int64_t channel = 0; channel < channels; channel++, into += pixels) {
        if (result->shape.type == TH_UINT8)
            for (int64_t i = 0; i < pixels; i++)
                into[i] = (float)bytes[i * channels + channel] / divisor;
        else
            for (int64_t i = 0; i < pixels; i++)
                into[i] = floats[i * channels + channel];
    }
}

void pipeline_write_final(const th_array *result, void *into)
{
    int64_t channels = result->form == TH_FORM_IMAGE ? result->shape.dims[2] : 1;
    int64_t pixels = th_shape_count(&result->shape) / channels;
    if (channels == 1 && result->shape.type != TH_UINT8)
        memcpy(into, result->data, (size_t)th_shape_bytes(&result->shape));
    else if (channels == 1)
        write_planes(result, pixels, 1, into);
    else if (channels == 3)
        write_planes(result, pixels, 3, into);
    else
        write_planes(result, pixels, channels, into);
}
