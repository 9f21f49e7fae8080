#include "data/pipeline.h"

#include "base/random.h"
#include "ir/shapes.h"
#include "plugin/services.h"

#include <internal/image_layout.h>

typedef struct sample_in_work {
    th_sample sample; /* first, so that a th_sample * is a sample_in_work * */
    const pipeline_pass *pass;
} sample_in_work;

void scratch_free(scratch *memory)
{
    for (size_t i = 0; i < memory->blocks.count; i++)
        free(memory->blocks.items[i].memory);
    free(memory->blocks.items);
    *memory = (scratch){0};
}

th_status scratch_take(scratch *memory, uint64_t bytes, void **taken, th_error *error)
{
    if (memory->used == memory->blocks.count)
        *list_add(&memory->blocks) = (scratch_block){0};
    scratch_block *block = &memory->blocks.items[memory->used++];
    if (!block->memory || block->bytes < bytes) {
        free(block->memory);
        *block = (scratch_block){.bytes = bytes};
        TH_TRY(memory_large(bytes, "a sample", &block->memory, error));
    }
    *taken = block->memory;
    return TH_OK;
}

static void *allocate(th_sample *sample, uint64_t bytes)
{
    void *taken = NULL;
    th_error ignored;
    scratch_take(((sample_in_work *)sample)->pass->memory, bytes, &taken, &ignored);
    return taken;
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

static th_status create_decoder(const split_config *config, const char *key, const char *text,
                                void **instance, th_error *error)
{
    const options *keys = config->dataset.options;
    const plugin *decoder = config->decoder;
    options *given = options_new(keys->owner, decoder->name, keys->origin, NULL, decoder->options);
    options_give(given, key, text, keys->origin);
    options_give(given, "exif", options_text(keys, "exif"), keys->origin);
    options_complete(given);
    TH_TRY(settings_report(keys->owner, error));
    return create_transform(&(component){decoder, given}, instance, error);
}

static th_status create_decoders(pipeline *line, const split_config *config, th_error *error)
{
    TH_TRY(create_decoder(config, "channels", line->channels == 1 ? "1" : "3",
                          &line->decoder_instance, error));
    line->decoder = config->decoder;
    if (config->target_kind != TH_TARGET_MASK && config->target_kind != TH_TARGET_ANY)
        return TH_OK;
    return create_decoder(config, "mask", "true", &line->mask_decoder, error);
}

th_status pipeline_open(pipeline *line, const split_config *config, int64_t channels,
                        th_error *error)
{
    *line = (pipeline){
        .keys = config->dataset.options, .transforms = &config->transforms, .channels = channels};
    if (config->decoder)
        TH_TRY(create_decoders(line, config, error));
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
    if (line->decoder && line->mask_decoder)
        line->decoder->transform.destroy(line->mask_decoder);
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
    if (array->form != TH_FORM_IMAGE)
        return TH_OK;
    if (!image_is_well_formed(array))
        return th_fail(error, TH_FAILED, "an image must be [H, W, C] of bytes or floats");
    const th_extent size = image_extent(array);
    if (size.height * size.width > TH_MAX_PIXELS)
        return th_fail(error, TH_DAMAGED, "the image %s has more than %s pixels",
                       shape_text(shape).text, text_number(TH_MAX_PIXELS).text);
    return TH_OK;
}

static th_region wanted_part(const th_sample *sample, th_extent size)
{
    const pipeline_pass *pass = ((const sample_in_work *)sample)->pass;
    const pipeline *line = pass->line;
    const th_transform *first =
        line->instances.count ? &line->transforms->items[0].plugin->transform : NULL;
    if (!first || !first->part_read)
        return (th_region){.size = size};
    return first->part_read(line->instances.items[0], random_bits(pass->random_key, 0), size);
}

static sample_in_work begin_work(const pipeline_pass *pass, const th_array *input)
{
    return (sample_in_work){{.size = sizeof(th_sample), .input = *input, .allocate = allocate},
                            pass};
}

static th_status decode(const pipeline *line, const void *instance, th_sample *sample,
                        th_error *error)
{
    if (th_shape_count(&sample->input.shape) == 0)
        return th_fail(error, TH_DAMAGED, "it is empty");
    if (sample->input.form != TH_FORM_ENCODED)
        return TH_OK;
    if (!line->decoder)
        return th_fail(error, TH_FAILED, "its data set's plugin lacks the flag TH_DATASET_ENCODED");
    TH_TRY(line->decoder->transform.apply(instance, sample, error));
    return pipeline_check_array(&sample->input, error);
}

th_status pipeline_decode(const pipeline_pass *pass, th_array *input, th_error *error)
{
    sample_in_work work = begin_work(pass, input);
    work.sample.wanted_part = wanted_part;
    TH_TRY(decode(pass->line, pass->line->decoder_instance, &work.sample, error));
    TH_TRY(image_set_channels(&work.sample, pass->line->channels, error));
    *input = work.sample.input;
    return TH_OK;
}

th_status pipeline_decode_mask(const pipeline_pass *pass, th_array *mask, th_error *error)
{
    sample_in_work work = begin_work(pass, mask);
    th_status status = decode(pass->line, pass->line->mask_decoder, &work.sample, error);
    *mask = work.sample.input;
    return status == TH_OK ? TH_OK : th_fail(error, status, "its mask: %s", error->message);
}

static bool is_mask_safe(const pipeline *line, const plugin *transform)
{
    if (transform->transform.flags & TH_TRANSFORM_MASK_SAFE)
        return true;
    const th_options *keys = &line->keys->reader;
    for (uint32_t i = 0; i < keys->count(keys, "mask_safe"); i++)
        if (text_equal(keys->text(keys, "mask_safe", i), transform->name))
            return true;
    return false;
}

/* Of a field that the transform has just had. */
static th_status check_field(const pipeline *line, const plugin *transform, const th_array *image,
                             const th_sample_field *field, th_error *error)
{
    TH_TRY(pipeline_check_array(&field->array, error));
    if (!field->is_mask)
        return TH_OK;
    if (!is_mask_safe(line, transform))
        return th_fail(error, TH_INVALID,
                       "it does not say that it keeps a mask on its image; if it moves no pixel, "
                       "set `mask_safe = %s`, and else see TH_TRANSFORM_MASK_SAFE",
                       transform->name);
    if (image->form == TH_FORM_IMAGE && !tensor_covers(&field->array.shape, image_extent(image)))
        return th_fail(error, TH_INVALID, "it makes the image %s, but leaves its mask %s",
                       shape_text(&image->shape).text, shape_text(&field->array.shape).text);
    return TH_OK;
}

static th_status apply_transform(const pipeline *line, size_t index, th_sample *sample,
                                 th_error *error)
{
    const plugin *transform = line->transforms->items[index].plugin;
    TH_TRY(transform->transform.apply(line->instances.items[index], sample, error));
    TH_TRY(pipeline_check_array(&sample->input, error));
    for (uint64_t i = 0; i < sample->field_count; i++)
        TH_TRY(check_field(line, transform, &sample->input, &sample->fields[i], error));
    return TH_OK;
}

/* The transforms from this one on are the same for each byte. */
static size_t first_by_value(const pipeline *line)
{
    const uint32_t needed = TH_TRANSFORM_BY_VALUE | TH_TRANSFORM_MASK_SAFE;
    size_t first = line->instances.count;
    while (first && (line->transforms->items[first - 1].plugin->transform.flags & needed) == needed)
        first--;
    return first;
}

static bool is_image_of_bytes(const pipeline *line, const th_array *array)
{
    return array->form == TH_FORM_IMAGE && array->shape.type == TH_UINT8 &&
           image_channels(array) == line->channels;
}

static th_status apply_transforms(sample_in_work *work, size_t first, size_t end, th_error *error)
{
    const pipeline *line = work->pass->line;
    for (size_t i = first; i < end; i++) {
        work->sample.random_key = random_bits(work->pass->random_key, i);
        th_status status = apply_transform(line, i, &work->sample, error);
        if (status != TH_OK)
            return th_fail(error, status, "%s: %s", line->transforms->items[i].plugin->name,
                           error->message);
    }
    return TH_OK;
}

th_status pipeline_transform(const pipeline_pass *pass, th_array *input, th_sample_field *fields,
                             size_t field_count, th_error *error)
{
    const pipeline *line = pass->line;
    const size_t tabulated = first_by_value(line);
    sample_in_work work = begin_work(pass, input);
    work.sample.fields = fields;
    work.sample.field_count = field_count;
    TH_TRY(apply_transforms(&work, 0, tabulated, error));
    if (pass->is_left_as_bytes && is_image_of_bytes(line, &work.sample.input))
        *pass->is_left_as_bytes = true;
    else
        TH_TRY(apply_transforms(&work, tabulated, line->instances.count, error));
    *input = work.sample.input;
    return TH_OK;
}

bool pipeline_tabulate(const pipeline *line, float *values)
{
    uint8_t ramp[BYTE_VALUES * 3];
    for (int64_t i = 0; i < BYTE_VALUES * line->channels; i++)
        ramp[i] = (uint8_t)(i / line->channels);
    const th_array image = {.shape = {TH_UINT8, 3, {1, BYTE_VALUES, line->channels}},
                            .form = TH_FORM_IMAGE,
                            .data = ramp};
    scratch memory = {0};
    const pipeline_pass pass = {.line = line, .memory = &memory};
    sample_in_work work = begin_work(&pass, &image);
    const th_array *result = &work.sample.input;
    th_error ignored;
    const bool is_done =
        apply_transforms(&work, first_by_value(line), line->instances.count, &ignored) == TH_OK &&
        result->form == TH_FORM_IMAGE &&
        !memcmp(result->shape.dims, image.shape.dims, 3 * sizeof *image.shape.dims);
    if (is_done)
        array_write_for_model(result, values);
    scratch_free(&memory);
    return is_done;
}

th_status pipeline_apply(const pipeline *line, uint64_t random_key, scratch *memory,
                         th_array *input, th_error *error)
{
    const pipeline_pass pass = {line, random_key, memory, NULL};
    memory->used = 0;
    TH_TRY(pipeline_decode(&pass, input, error));
    return pipeline_transform(&pass, input, NULL, 0, error);
}
